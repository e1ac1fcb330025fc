// Short reports of what an action did.

import { find } from "../lib/dom.js";

const MOST_SHOWN = 3;

/** A failure stays longer. A click dismisses either. @param {string} text @param {"good" | "bad"} [tone] */
export function toast(text, tone = "good") {
  const element = Object.assign(document.createElement("div"), { className: `toast ${tone}`, textContent: text });
  element.onclick = () => element.remove();
  const shelf = find("#toasts");
  shelf?.append(element);
  if (shelf && shelf.children.length > MOST_SHOWN) shelf.firstElementChild?.remove();
  setTimeout(() => element.remove(), tone === "bad" ? 15_000 : 4000);
}
