// What surrounds every page: the navigation, the search by TID, and the switches for tenant, refreshing and theme.

import { showShortcuts } from "./keyboard.js";
import { go, here, href, path } from "./lib/address.js";
import { h } from "./lib/dom.js";
import { roughly } from "./lib/format.js";
import { may, session, signOut } from "./lib/session.js";
import { redraw, refresh } from "./lib/signals.js";
import { suspensionButton } from "./pages/tenants.js";
import { iconButton, notice } from "./parts/basics.js";
import { icon } from "./parts/icons.js";
import { GROUPS, sectionOf } from "./routes.js";

/** @import { Child } from "./lib/dom.js" */

/** @type {{isPaused: boolean, isMenuOpen: boolean, failed: number, tenant?: Tenant, tenants: Tenant[]}} */
export const frame = { isPaused: false, isMenuOpen: false, failed: 0, tenants: [] };

export function togglePause() {
  frame.isPaused = !frame.isPaused;
  redraw();
  if (!frame.isPaused) refresh();
}

function toggleMenu() {
  frame.isMenuOpen = !frame.isMenuOpen;
  redraw();
}

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
}

/** Going back to the system's choice forgets ours, so that the console follows the system again. */
function toggleTheme() {
  if (localStorage.getItem("theme")) localStorage.removeItem("theme");
  else localStorage.setItem("theme", matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark");
  applyTheme();
}

function navigation() {
  const current = sectionOf(here().route);
  return Object.entries(GROUPS).map(([title, sections]) => {
    const links = sections
      .filter(({ need = "read" }) => may(need))
      .map((section) => {
        const alarm =
          section.route === "/" &&
          frame.failed > 0 &&
          h("span.alarm", { title: "Failed units" }, roughly(frame.failed));
        return h(
          "a",
          { href: href(section.route), "aria-current": section === current && "page" },
          icon(section.icon),
          section.title,
          alarm,
        );
      });
    return links.length > 0 && [title && h("h2", title), links];
  });
}

/** @param {Identity} who */
function tenantSwitch({ tenant }) {
  if (frame.tenants.length < 2) return h("div.tenant", h("small", "Tenant"), h("strong", tenant));
  /** @param {{target: HTMLSelectElement}} event */
  const onchange = ({ target }) => go(href(sectionOf(here().route)?.route ?? "/", { tenant: target.value }));
  const options = frame.tenants.map(({ name }) => h("option", { key: name, value: name }, name));
  return h(
    "label.tenant",
    h("small", "Tenant"),
    h("select", { key: tenant, value: tenant, "aria-label": "Tenant", onchange }, options),
  );
}

/** @param {SubmitEvent & {currentTarget: HTMLFormElement}} event */
function search(event) {
  event.preventDefault();
  const tid = String(new FormData(event.currentTarget).get("tid")).trim();
  if (tid) go(href(path`/units/${tid}`));
  event.currentTarget.reset();
}

/** @param {Identity} who */
function sidebar(who) {
  return h(
    "aside.sidebar",
    { class: frame.isMenuOpen && "open" },
    h(
      "a.brand",
      { href: href("/") },
      h("img", { src: "console/icon.svg", alt: "", width: 28, height: 28 }),
      h("span", h("strong", "Tidegate"), h("small", who.system)),
    ),
    tenantSwitch(who),
    h("nav", { "aria-label": "Pages", onclick: () => frame.isMenuOpen && toggleMenu() }, navigation()),
    h("footer", h("span", h("strong", who.principal), h("small", who.role)), iconButton("leave", "Sign out", signOut)),
  );
}

/** Only the admin gets this far in a suspended tenant. Others are told by the server's refusal. */
export function suspension() {
  const { tenant } = frame;
  if (!tenant?.suspended) return null;
  const reason = tenant.suspended_because ?? "Its units do not run, and its tokens are refused.";
  return notice("warn", `The tenant ${tenant.name} is suspended`, reason, suspensionButton(tenant));
}

/** @param {Child} content */
export function shell(content) {
  const { isPaused, isMenuOpen } = frame;
  const title = isPaused ? "Resume refreshing" : "Pause refreshing";
  return [
    h("button.skip.button", { onclick: () => document.querySelector("main")?.focus() }, "Skip to the page"),
    session.who && sidebar(session.who),
    isMenuOpen && h("div.scrim", { onclick: toggleMenu }),
    h(
      "div.stage",
      h(
        "header.topbar",
        h("span.on-phone", iconButton("menu", "Menu", toggleMenu)),
        h(
          "form.search",
          { role: "search", onsubmit: search },
          icon("search"),
          h("input", {
            name: "tid",
            placeholder: "Find a unit by TID",
            "aria-label": "Find a unit by TID",
            autocomplete: "off",
            spellcheck: "false",
          }),
          h("kbd", "/"),
        ),
        h(
          "button.button.small.live",
          { class: isPaused ? "quiet" : "good", title, onclick: togglePause },
          isPaused ? "Paused" : "Live",
        ),
        iconButton("theme", "Switch between light and dark", toggleTheme),
        h("span.off-phone", iconButton("keyboard", "Keyboard shortcuts", showShortcuts)),
      ),
      content,
    ),
  ];
}
