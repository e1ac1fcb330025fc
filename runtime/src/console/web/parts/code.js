// Shows payloads: JSON in colour, other text as it is, and the difference between two texts.

import { compare } from "../lib/diff.js";
import { h } from "../lib/dom.js";
import { bytes, count } from "../lib/format.js";
import { pretty, textOfBase64 } from "../lib/json.js";
import { button, muted } from "./basics.js";

/** More characters than this are offered as a file, since drawing them would stall the page. */
const LONGEST_SHOWN = 50_000;
const CONTEXT_LINES = 3;
const MOST_DIFF_LINES = 1000;
const TOKEN = /("(?:[^"\\]|\\.)*"?:?|-?\d[\d.eE+-]*|true|false|null)/;

/** @param {string} name @param {BlobPart} content */
export function download(name, content) {
  const address = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href: address, download: name }).click();
  URL.revokeObjectURL(address);
}

/** @param {string} text */
function coloured(text) {
  return text.split(TOKEN).map((piece, index) => {
    if (index % 2 === 0) return piece;
    return h("span", { class: piece.endsWith('":') ? "key" : piece.startsWith('"') ? "string" : "literal" }, piece);
  });
}

/** @param {string} text @param {(text: string) => import("../lib/dom.js").Child} [style] */
export function textBlock(text, style = (shown) => shown) {
  const save = button("Download all", () => download("payload.txt", text), "small");
  return [
    h("pre.code", { tabindex: 0 }, style(text.slice(0, LONGEST_SHOWN))),
    text.length > LONGEST_SHOWN && h("div.card-note", muted("Only the start is shown."), save),
  ];
}

/** @param {unknown} value */
export const jsonBlock = (value) => textBlock(pretty(value), coloured);

/** A call's arguments as text; `undefined` for a binary body. @param {Call} call */
export const textOfCall = (call) => (call.body === undefined ? pretty(call.args ?? {}) : textOfBase64(call.body));

/** @param {Call} call */
export function callBlock(call) {
  if (call.body === undefined) return jsonBlock(call.args ?? {});
  const text = textOfBase64(call.body);
  if (text !== undefined) return textBlock(text);
  const content = Uint8Array.from(atob(call.body), (character) => character.charCodeAt(0));
  const save = button("Download", () => download("body.bin", content), "small");
  return h("div.card-note", muted(`A binary body of ${bytes(content.length)}.`), save);
}

/** The lines that differ, with a few around them. @param {string} before @param {string} after */
export function diffBlock(before, after) {
  if (before === after) return h("div.diff.same", "No changes.");
  const lines = compare(before, after);
  const isShown = lines.map((_, index) =>
    lines.slice(Math.max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1).some(({ change }) => change !== "same"),
  );
  const rows = lines.flatMap(({ change, text }, index) => {
    if (!isShown[index]) return index === 0 || isShown[index - 1] ? [h("div.gap", "⋯")] : [];
    return [h({ same: "div", removed: "del", added: "ins" }[change], text.slice(0, LONGEST_SHOWN))];
  });
  const rest = rows.length > MOST_DIFF_LINES && h("div.gap", `${count(rows.length - MOST_DIFF_LINES, "more line")}`);
  return h("div.diff", { role: "group", "aria-label": "Changes" }, rows.slice(0, MOST_DIFF_LINES), rest);
}
