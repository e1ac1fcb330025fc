// The small pieces that every page is made of.

import { href, path, queuePath } from "../lib/address.js";
import { messageOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dateAndTime, relative, words } from "../lib/format.js";
import { plain } from "../lib/json.js";
import { refresh } from "../lib/signals.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { IconName } from "./icons.js" */
/** @typedef {"good" | "busy" | "warn" | "bad" | "paused" | "quiet"} Tone */

/** @type {[Tone, string[]][]} */
const TONES = [
  ["good", ["done", "delivered", "active", "ok", "up"]],
  ["busy", ["running", "ready", "starting"]],
  ["warn", ["retrying", "waiting", "waiting_for_connection", "warning", "in_doubt", "old_head"]],
  ["bad", ["failed", "error", "unreachable", "suspended", "quota", "down"]],
  ["paused", ["held", "locked", "parked", "unregistered", "deregistered", "stopped"]],
];

/** @param {string} status @returns {Tone} */
export const toneOf = (status) => TONES.find(([, statuses]) => statuses.includes(status))?.[0] ?? "quiet";

/** @param {string} status @param {Tone} [tone] */
export const badge = (status, tone = toneOf(status)) => h("span.badge", { class: tone }, words(status));

/** @param {Child} text */
export const muted = (text) => h("span.muted", text);

/** @param {Child} text */
export const mono = (text) => h("span.mono", text);

/** Cut after two lines; the whole is in its tooltip. @param {string | null | undefined} text */
export const errorText = (text) => text && h("span.clamp.error-text", { title: text }, text);

/** @param {string | null | undefined} time */
export const ago = (time) => time && h("time", { datetime: time, title: dateAndTime(time) }, relative(time));

/** @param {string | null | undefined} time */
export const moment = (time) => time && h("time", { datetime: time, title: time }, dateAndTime(time));

/** @param {string} link @param {Child} text */
export const link = (link, text) => h("a", { href: link }, text);

/** @param {string} link @param {string} name */
export const nameLink = (link, name) => h("a.name", { href: link, title: name }, name);

/** @param {string} tid */
export const unitLink = (tid) => h("a.name.mono", { href: href(path`/units/${tid}`), title: tid }, tid);

/** @param {string} name @param {string} [destination] */
export const queueLink = (name, destination) => nameLink(href(queuePath({ name, destination })), name);

/** @param {string} name */
export const destinationLink = (name) => nameLink(href(path`/destinations/${name}`), name);

/** @param {Child[]} items */
export const inline = (items) => items.some(Boolean) && h("span.inline", items);

/** @param {Child[]} buttons */
export const actions = (...buttons) => h("div.actions", buttons);

/**
 * Runs `act`, once at a time. Text that it returns is reported, and so is its failure; then the page is loaded again.
 * @param {string} label
 * @param {() => unknown} act
 * @param {string} [look] Any of `primary`, `danger` and `small`.
 */
export function button(label, act, look = "") {
  /** @param {{currentTarget: HTMLElement}} event */
  async function onclick({ currentTarget: element }) {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      const outcome = await act();
      if (typeof outcome === "string") toast(outcome);
    } catch (error) {
      toast(messageOf(error), "bad");
    }
    element.ariaBusy = null;
    refresh();
  }
  return h("button.button", { type: "button", key: label, class: look, onclick }, label);
}

/** @param {IconName} name @param {string} label @param {() => unknown} onclick */
export function iconButton(name, label, onclick) {
  return h(
    "button.icon-button",
    { type: "button", key: label, title: label, "aria-label": label, onclick },
    icon(name),
  );
}

/** Browsers offer the clipboard only on HTTPS and on this machine. @param {string} what @param {string} text */
export function copyButton(what, text) {
  const copy = () => navigator.clipboard.writeText(text).then(() => toast(`Copied ${what}.`));
  return isSecureContext && iconButton("copy", `Copy ${what}`, copy);
}

/**
 * The head of a page.
 * @param {string} title
 * @param {{trail?: [string, string][], beside?: Child, about?: Child, buttons?: Child}} [parts]
 */
export function heading(title, { trail = [], beside, about, buttons } = {}) {
  const steps = trail.map(([text, to]) => link(to, text));
  return h(
    "header.heading",
    h(
      "div",
      steps.length > 0 && h("nav.trail", { "aria-label": "Breadcrumb" }, steps),
      h("div.title", h("h1", title), beside),
      about && h("p.about", about),
    ),
    actions(buttons),
  );
}

/** @param {string} title @param {Child} content @param {Child} [aside] */
export function card(title, content, aside) {
  return h("section.card", { key: title, "aria-label": title }, h("header", h("h2", title), aside), content);
}

/** A card without a head, for a page's one listing. @param {Child[]} content */
export const sheet = (...content) => h("section.card.sheet", content);

/** Leaves out what has no value. @param {[string, Child][]} pairs */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    known.map(([name, value]) => h("div", { key: name }, h("dt", name), h("dd", value))),
  );
}

/** What a form's fields hold, to read. @param {import("./fields.js").Field[]} fields */
export function settingFacts(fields) {
  /** @param {unknown} value */
  const text = (value) =>
    typeof value === "boolean" ? (value ? "Yes" : "No") : [value ?? []].flat().map(plain).join(", ");
  return facts(fields.map(({ label, value }) => [label, text(value) && h("span.clamp", text(value))]));
}

/** A row of headline figures. @param {[string, Child][]} pairs */
export const figures = (pairs) => h("div.card.figures", facts(pairs));

/** @param {IconName} picture @param {string} title @param {Child} advice @param {Child} [buttons] */
export function empty(picture, title, advice, buttons) {
  return h("div.empty", h("div.halo", icon(picture)), h("h3", title), h("p", advice), buttons && actions(buttons));
}

/** @param {Tone} tone @param {Child} title @param {Child} [detail] @param {Child} [buttons] */
export function notice(tone, title, detail, buttons) {
  const picture = icon(tone === "good" ? "check" : tone === "bad" || tone === "warn" ? "alert" : "info");
  const text = h("div.notice-text", h("strong", title), detail && h("div", detail));
  return h("div.notice", { class: tone }, picture, text, buttons && actions(buttons));
}

/** @param {[label: Child, link: string, isCurrent: boolean][]} choices */
export function tabs(choices) {
  return h(
    "nav.tabs",
    choices.map(([label, to, isCurrent]) => h("a", { href: to, "aria-current": isCurrent && "page" }, label)),
  );
}
