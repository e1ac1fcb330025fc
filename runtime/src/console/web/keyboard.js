// Shortcuts. None of them acts on a unit or a queue, and none works while typing.

import { go, href } from "./lib/address.js";
import { find, h } from "./lib/dom.js";
import { may } from "./lib/session.js";
import { refresh } from "./lib/signals.js";
import { facts } from "./parts/basics.js";
import { openDialog } from "./parts/dialog.js";
import { SECTIONS } from "./routes.js";

const reachable = () => SECTIONS.filter(({ key, need = "read" }) => key && may(need));

export function showShortcuts() {
  const all = [
    ["/", "Find a unit by TID"],
    ["f", "Filter the listing"],
    ["j k", "Next and previous row"],
    ["x", "Select the row"],
    ["p", "Pause or resume refreshing"],
    ["r", "Refresh now"],
    ...reachable().map(({ key, title }) => [`g ${key}`, `Go to ${title}`]),
  ];
  const list = facts(all.map(([keys, effect]) => [effect, keys.split(" ").map((key) => h("kbd", key))]));
  openDialog({ title: "Keyboard shortcuts", preview: () => h("div.shortcuts", list) });
}

/** @param {number} by */
function moveAmongRows(by) {
  const rows = [...document.querySelectorAll("main tbody tr, main .failures li")].filter((row) =>
    row.querySelector("a"),
  );
  const index = rows.findIndex((row) => row.contains(document.activeElement));
  /** @type {HTMLElement | null | undefined} */ (
    rows[Math.max(0, index + by)]?.querySelector("a:not(.tally)")
  )?.focus();
}

/** A menu closes on a click anywhere but on its own button. @param {Element | null} [clicked] */
function closeMenus(clicked) {
  for (const menu of document.querySelectorAll("details.menu[open]")) {
    if (clicked?.closest("summary")?.parentElement !== menu) menu.removeAttribute("open");
  }
}

/** @param {() => void} togglePause */
export function listenToKeys(togglePause) {
  /** @type {Record<string, (() => unknown) | undefined>} */
  const keys = {
    "/": () => find(".search input")?.focus(),
    "?": showShortcuts,
    f: () => find(".filters input")?.focus(),
    j: () => moveAmongRows(1),
    k: () => moveAmongRows(-1),
    x: () => find("tbody tr:focus-within .tick input")?.click(),
    p: togglePause,
    r: refresh,
  };
  let previous = "";
  addEventListener("click", ({ target }) => closeMenus(/** @type {Element} */ (target)));
  addEventListener("keydown", (event) => {
    if (find("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey || !may("look")) return;
    const typing = find("input:focus:not([type=checkbox]), select:focus, textarea:focus");
    if (event.key === "Escape") {
      typing?.blur();
      closeMenus();
    }
    if (typing) return;
    const section = previous === "g" && reachable().find(({ key }) => key === event.key);
    const act = section ? () => go(href(section.route)) : keys[event.key];
    previous = event.key;
    if (act) event.preventDefault();
    act?.();
  });
}
