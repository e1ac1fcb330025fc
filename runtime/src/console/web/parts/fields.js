// The fields of forms: how each kind is drawn, and how its text becomes a value for the API.

import { messageOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { parse, plain, pretty } from "../lib/json.js";

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {"text" | "secret" | "number" | "flag" | "choice" | "lines" | "code" | "json" | "file" | "files"} [kind]
 * @property {unknown} [value]
 * @property {string} [hint]
 * @property {string} [placeholder]
 * @property {(string | [value: string, label: string])[]} [options] For a choice; for text, suggestions.
 * @property {boolean} [required]
 * @property {boolean} [autofocus]
 * @property {boolean} [half] Shares its row with another.
 * @property {boolean} [advanced] Folded away at first.
 */
/** @typedef {HTMLInputElement} Control */

/** The text that a field starts with. @param {Field} field */
export function initialText({ kind, value }) {
  if (value === null || value === undefined) return "";
  if (kind === "lines" && Array.isArray(value)) return value.join("\n");
  return kind === "json" ? pretty(value) : plain(value);
}

/** @param {Field} field */
function control(field) {
  const { name, kind = "text", required, autofocus, placeholder, options = [] } = field;
  const common = { name, id: `field-${name}`, required, autofocus, "aria-describedby": field.hint && `hint-${name}` };
  const value = initialText(field);
  const typed = { ...common, value, placeholder, spellcheck: "false", autocomplete: "off", autocapitalize: "off" };
  const choices = options.map((it) =>
    typeof it === "string" ? h("option", { value: it }, it) : h("option", { value: it[0] }, it[1]),
  );
  switch (kind) {
    case "flag":
      return h("input", { ...common, type: "checkbox", checked: Boolean(field.value) });
    case "choice":
      return h("select", { ...common, value: value || undefined }, choices);
    case "file":
    case "files":
      return h("input", { ...common, type: "file", multiple: kind === "files" });
    case "secret":
      return h("input", { ...typed, type: "password", autocomplete: "new-password" });
    case "number":
      return h("input", { ...typed, inputmode: "numeric" });
    case "text":
      return [h("input", { ...typed, list: `list-${name}` }), h("datalist", { id: `list-${name}` }, choices)];
    default: {
      const least = kind === "lines" || field.advanced ? 2 : 6;
      return h("textarea.mono", { ...typed, rows: Math.min(16, Math.max(least, value.split("\n", 16).length + 1)) });
    }
  }
}

/** @param {Field} field */
function row(field) {
  const { name, label, kind, hint, half } = field;
  return h(
    "div.field",
    { key: name, class: kind === "flag" ? "flag" : half && "half" },
    h("label", { for: `field-${name}` }, label),
    control(field),
    hint && h("small", { id: `hint-${name}` }, hint),
  );
}

/** @param {Field[]} fields */
export function fieldRows(fields) {
  const [first, advanced] = [fields.filter((field) => !field.advanced), fields.filter((field) => field.advanced)];
  return [
    first.length > 0 && h("div.fields", first.map(row)),
    advanced.length > 0 && h("details.more", h("summary", "More settings"), h("div.fields", advanced.map(row))),
  ];
}

/** An empty field is `null`. @param {Field} field @param {Control} control */
export function valueOf({ kind, label }, { value, checked, files }) {
  if (kind === "flag") return checked;
  if (kind === "file") return files?.[0] ?? null;
  if (kind === "files") return [...(files ?? [])];
  if (value.trim() === "") return null;
  if (kind === "lines")
    return value
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
  if (kind === "number" && !/^\d+$/.test(value.trim())) throw new Error(`${label} must be a whole number.`);
  if (kind !== "json" && kind !== "number") return kind === "code" ? value : value.trim();
  try {
    return parse(value);
  } catch (error) {
    throw new Error(`${label}: ${messageOf(error)}`, { cause: error });
  }
}
