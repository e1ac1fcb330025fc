// Modal forms: confirmations, settings and editors. They lie outside the page, so no refresh touches them.

import { messageOf } from "../lib/api.js";
import { draw, h } from "../lib/dom.js";
import { refresh } from "../lib/signals.js";
import { actions, notice } from "./basics.js";
import { fieldRows, initialText, valueOf } from "./fields.js";
import { clearSelection } from "./table.js";
import { toast } from "./toast.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Control, Field } from "./fields.js" */
/** What each field holds now, unchecked; for a flag `on` or nothing. @typedef {Record<string, string | undefined>} Texts */
/** @typedef {Record<string, any>} Values */
/**
 * @typedef {object} Dialog
 * @property {string} title
 * @property {Child} [intro]
 * @property {(Field | false)[] | ((texts: Texts) => (Field | false)[])} [fields]
 * @property {(texts: Texts) => Child} [preview] Drawn below the fields at each keystroke.
 * @property {string} [confirm] The label of the button that submits.
 * @property {boolean} [danger]
 * @property {boolean} [wide]
 * @property {(values: Values, changed: Values) => Promise<string | void>} [submit] Text that it returns is reported.
 */

/** @type {Field} */
export const REASON = { name: "reason", label: "Reason", hint: "Kept in the audit trail." };

export const closeDialogs = () => document.querySelectorAll("dialog").forEach((dialog) => dialog.close());

/** @param {HTMLFormElement} form @param {Field[]} fields @returns {[Values, Values]} All, and those that were changed. */
function read(form, fields) {
  /** @type {[Values, Values]} */
  const [values, changed] = [{}, {}];
  for (const field of fields) {
    const control = /** @type {Control} */ (form.elements.namedItem(field.name));
    values[field.name] = valueOf(field, control);
    const isSame =
      field.kind === "flag" ? control.checked === Boolean(field.value) : control.value === initialText(field);
    if (!isSame) changed[field.name] = values[field.name];
  }
  return [values, changed];
}

/** A failure is shown in the dialog, which keeps what was typed. @param {Dialog} dialog */
export function openDialog({ title, intro, fields = [], preview, confirm, danger, wide, submit }) {
  const element = document.body.appendChild(document.createElement("dialog"));
  Object.assign(element, { className: wide ? "wide" : "", ariaLabel: title, onclose: () => element.remove() });
  /** @type {Field[]} */
  let shown = [];
  let [failure, isBusy] = ["", false];

  /** @param {SubmitEvent & {currentTarget: HTMLFormElement}} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    try {
      const [values, changed] = read(event.currentTarget, shown);
      [failure, isBusy] = ["", true];
      show();
      const outcome = await submit?.(values, changed);
      if (outcome) toast(outcome);
      element.close();
      clearSelection();
    } catch (error) {
      [failure, isBusy] = [messageOf(error), false];
      if (element.open) show();
      else toast(failure, "bad");
    }
    refresh();
  }

  function show() {
    const form = element.querySelector("form");
    const texts = Object.fromEntries([...(form ? new FormData(form) : [])].map(([name, it]) => [name, String(it)]));
    shown = (Array.isArray(fields) ? fields : fields(texts)).filter((field) => field !== false);
    const look = danger ? "danger primary" : "primary";
    const buttons = actions(
      h("button.button", { type: "button", onclick: () => element.close() }, submit ? "Cancel" : "Close"),
      submit && h("button.button", { class: look, "aria-busy": isBusy && "true" }, confirm),
    );
    const body = h("div.dialog-body", intro && h("div.intro", intro), fieldRows(shown), preview?.(texts));
    const complaint = failure && h("div", { role: "alert" }, notice("bad", failure));
    draw(element, h("form", { onsubmit, oninput: show }, h("h2", title), body, h("footer", complaint, buttons)));
  }

  show();
  // The second drawing sees the first one's values.
  show();
  element.showModal();
}
