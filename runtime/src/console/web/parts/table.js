// Listings: a table that can be sorted, selected from and paged, and the filters above it.

import { go, here, hrefWith } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { count, number, words } from "../lib/format.js";
import { redraw } from "../lib/signals.js";
import { actions, empty, link, muted } from "./basics.js";

/** @import { Child } from "../lib/dom.js" */
/**
 * `look` is `number`, `wide`, `wide widest` or `buttons`. `sort` is the value of the parameter `sort` that orders by this column.
 * @template Row
 * @typedef {{title: string, cell: (row: Row) => Child, look?: string, sort?: string, descending?: boolean}} Column
 */

/** The keys of the ticked rows. @type {Set<string>} */
const ticked = new Set();
/** Cursors only lead forward, so this remembers the page before each. @type {Map<string, string | undefined>} */
const earlier = new Map();
const MOST_REMEMBERED = 1000;

export const clearSelection = () => ticked.clear();

/** @param {string[]} keys @param {string} label */
function tick(keys, label) {
  const checked = keys.every((key) => ticked.has(key));
  const onchange = () => {
    keys.forEach((key) => (checked ? ticked.delete(key) : ticked.add(key)));
    redraw();
  };
  return h("input", { type: "checkbox", "aria-label": label, checked, onchange });
}

/** @template Row @param {Column<Row>} column @param {string | undefined} sorted */
function columnHead({ title, look, sort, descending }, sorted) {
  const order = sort && sort === sorted && (descending ? "descending" : "ascending");
  const text = look === "buttons" ? h("span.unseen", title) : sort ? link(hrefWith({ sort }), title) : title;
  return h("th", { class: look, scope: "col", "aria-sort": order || null }, text);
}

/** A click on a row follows its first link. @param {MouseEvent & {target: Element, currentTarget: Element}} event */
function followRow({ target, currentTarget }) {
  if (target.closest("a, button, input, .tick") || getSelection()?.toString()) return;
  /** @type {HTMLElement | null} */ (currentTarget.querySelector(".first a"))?.click();
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(Column<Row> | false)[]} columns
 * @param {{key: (row: Row) => string, none: Child, sorted?: string, bulk?: false | ((rows: Row[]) => Child)}} options
 *   `none` stands in for a table without rows, and `bulk` gives the buttons for the ticked ones.
 * @returns {Child}
 */
export function table(rows, columns, { key, none, sorted, bulk }) {
  if (rows.length === 0) return none;
  const shown = columns.filter((column) => column !== false);
  /** @param {Row} row */
  const line = (row) =>
    h(
      "tr",
      { key: key(row), class: ticked.has(key(row)) && "ticked", onclick: followRow },
      bulk && h("td.tick", tick([key(row)], `Select ${key(row)}`)),
      shown.map(({ title, look = "", cell }, index) =>
        h("td", { class: index ? look : `first ${look}`, "data-title": title }, cell(row)),
      ),
    );
  return () => {
    const chosen = rows.filter((row) => ticked.has(key(row)));
    const head = h(
      "tr",
      bulk && h("th.tick", tick(rows.map(key), "Select all")),
      shown.map((it) => columnHead(it, sorted)),
    );
    const bar = bulk && chosen.length > 0 && [h("strong", `${number(chosen.length)} selected`), actions(bulk(chosen))];
    return [
      h("div.scroller", h("table", h("thead", head), h("tbody", rows.map(line)))),
      bar && h("div.selection", { role: "toolbar", "aria-label": "Selection" }, bar),
    ];
  };
}

/** Stands in for a filtered listing without rows. @param {Page<unknown>} page @param {string} noun */
export function noMatch({ next }, noun) {
  if (next) return empty("search", `No ${noun} found so far`, "There is more to search: go on with Next.");
  return empty("search", `No ${noun} matches`, "Change or clear the filters. Letter case counts.");
}

/** @param {Page<unknown>} page @param {string} noun */
export function pager({ items, next }, noun) {
  const { cursor } = here().query;
  if (earlier.size > MOST_REMEMBERED) earlier.clear();
  if (next) earlier.set(next, cursor);
  if (!cursor && !next) return items.length > 0 && h("footer.pager", muted(count(items.length, noun)));
  /** @param {string} label @param {unknown} exists @param {string | null} [to] */
  const step = (label, exists, to) => h("a.button.small", { href: Boolean(exists) && hrefWith({ cursor: to }) }, label);
  return h(
    "footer.pager",
    muted(`${count(items.length, noun)} on this page`),
    actions(
      step("First", cursor),
      step("Previous", cursor && earlier.has(cursor), earlier.get(cursor)),
      step("Next", next, next),
    ),
  );
}

/** @typedef {{name: string, label: string, options?: (string | [value: string, label: string])[]}} Filter */

/** @param {Filter} filter */
function filterControl({ name, label, options }) {
  const common = { key: name, name, "aria-label": label, value: here().query[name] ?? "" };
  if (!options) return h("input", { ...common, placeholder: label, spellcheck: "false", autocomplete: "off" });
  const pairs = options.map((option) => (typeof option === "string" ? [option, words(option)] : option));
  return h(
    "select",
    common,
    [["", label], ...pairs].map(([value, text]) => h("option", { value }, text)),
  );
}

/** Controls that write their values into the address. @param {(Filter | false)[]} controls @param {Child} [buttons] */
export function filters(controls, buttons) {
  const shown = controls.filter((control) => control !== false);
  /** @param {Event & {currentTarget: HTMLFormElement}} event */
  function apply(event) {
    event.preventDefault();
    const values = [...new FormData(event.currentTarget)].map(([name, value]) => [name, String(value)]);
    go(hrefWith(Object.fromEntries(values)));
  }
  const cleared = Object.fromEntries(shown.map(({ name }) => [name, null]));
  return h(
    "form.filters",
    { onchange: apply, onsubmit: apply },
    shown.map(filterControl),
    h("button", { hidden: true }),
    shown.some(({ name }) => here().query[name]) && link(hrefWith(cleared), "Clear"),
    actions(buttons),
  );
}
