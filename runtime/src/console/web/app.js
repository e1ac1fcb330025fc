// Starts the console, and keeps the page that the address names loaded and drawn.

import { listenToKeys } from "./keyboard.js";
import { here, href, path } from "./lib/address.js";
import { Problem, get, list, messageOf } from "./lib/api.js";
import { draw, find, h } from "./lib/dom.js";
import { keepsDigits } from "./lib/json.js";
import { joinOtherTabs, may, session, setToken, signOut, takeTokenFromAddress } from "./lib/session.js";
import { signals } from "./lib/signals.js";
import { signInPage } from "./pages/sign_in.js";
import { button, notice } from "./parts/basics.js";
import { closeDialogs } from "./parts/dialog.js";
import { clearSelection } from "./parts/table.js";
import { loadPage, sectionOf } from "./routes.js";
import { applyTheme, frame, shell, suspension, togglePause } from "./shell.js";

/** @import { Child } from "./lib/dom.js" */

const REFRESH_MS = 2000;
/** After a slow load the pause is so many times as long, so that open consoles cannot keep a busy server busy. */
const PAUSE_FOR_EACH_MS_OF_LOADING = 4;

/** @type {{place: string, content: Child, trouble: string}} */
const NOTHING = { place: "", content: null, trouble: "" };

const root = /** @type {HTMLElement} */ (find("#app"));
/** The page that is drawn: for which tenant and route, its content, and why it could not be brought up to date. */
let shown = NOTHING;
/** Only the newest load may show its outcome. */
let newestLoad = 0;
let timer = 0;

const place = () => `${here().query.tenant} ${here().route}`;

function complaint() {
  const { content, trouble } = shown;
  const isFiltered = location.hash !== href(here().route);
  const ways = [
    isFiltered && h("a.button", { href: href(here().route) }, "Clear the filters"),
    !content && h("a.button", { href: "#/" }, "To the front page"),
    !session.who && button("Sign out", signOut),
  ];
  const caveat = content && "What is shown below may be out of date.";
  return h("div.trouble", { role: "alert" }, notice("bad", trouble, caveat, ways));
}

function show() {
  if (!session.token) return draw(root, signInPage());
  const { content, trouble } = shown;
  // Until the next page has come, the buttons of the last one must not act in its place.
  const props = { key: shown.place, tabindex: -1, inert: shown.place !== place() };
  draw(root, shell(h("main", props, trouble && complaint(), suspension(), content)));
  document.title = [find("h1")?.textContent, session.who?.system, "Tidegate"].filter(Boolean).join(" · ");
}

/** Makes the address one that leads others to the same page. @param {Identity} who */
function completeAddress({ tenant }) {
  const { route, query } = here();
  const home = route === "/" && !may("read") ? "/units" : route;
  if (home !== route || (tenant !== "default" && !query.tenant))
    history.replaceState(null, "", href(home, { ...query, tenant }));
}

/** @param {() => boolean} isNewest @param {boolean} isRoutine */
async function fetchPage(isNewest, isRoutine) {
  const who = await get("/whoami");
  if (!isNewest()) return null;
  session.who = who;
  completeAddress(who);
  const { route } = here();
  if (!may(sectionOf(route)?.need ?? "read")) throw new Error(`The role ${who.role} may not see this page.`);
  const [content, usage, tenant, tenants] = await Promise.all([
    loadPage(route),
    may("read") && get("/usage"),
    may("administer") ? get(path`/tenants/${who.tenant}`) : undefined,
    // There may be thousands, so they are not asked for every few seconds.
    may("administer") ? (isRoutine && frame.tenants.length ? frame.tenants : list("/tenants")) : [],
  ]);
  if (isNewest()) Object.assign(frame, { failed: usage?.by_status?.failed ?? 0, tenant, tenants });
  return content;
}

async function load(isRoutine = false) {
  clearTimeout(timer);
  const [number, began, before] = [++newestLoad, performance.now(), shown.place];
  const isNewest = () => number === newestLoad;
  try {
    const content = session.token && (await fetchPage(isNewest, isRoutine));
    if (!isNewest()) return;
    shown = { place: place(), content, trouble: "" };
  } catch (error) {
    if (!isNewest()) return;
    shown = { place: place(), content: before === place() ? shown.content : null, trouble: messageOf(error) };
    if (error instanceof Problem && error.code === "unauthorized")
      setToken(null, "This token is unknown, or has been revoked.");
  }
  if (!session.token) {
    shown = NOTHING;
    closeDialogs();
  }
  show();
  if (before && shown.place !== before) {
    scrollTo(0, 0);
    if (!find("dialog[open]")) find("main")?.focus({ preventScroll: true });
  }
  timer = window.setTimeout(
    refreshByItself,
    Math.max(REFRESH_MS, (performance.now() - began) * PAUSE_FOR_EACH_MS_OF_LOADING),
  );
}

function refreshByItself() {
  if (session.token && !frame.isPaused && !document.hidden) void load(true);
}

function navigate() {
  takeTokenFromAddress();
  if (shown.place !== place()) closeDialogs();
  clearSelection();
  show();
  void load();
}

applyTheme();
if (keepsDigits) {
  signals.addEventListener("redraw", show);
  signals.addEventListener("refresh", () => load());
  addEventListener("hashchange", navigate);
  document.addEventListener("visibilitychange", refreshByItself);
  listenToKeys(togglePause);
  navigate();
  joinOtherTabs();
} else {
  root.textContent =
    "This browser would round 64-bit numbers, since it lacks JSON.rawJSON. The console needs a newer one.";
}
