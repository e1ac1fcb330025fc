// A pipeline drawn as a flow of steps, each with its depth and its switches. A child pipeline lies inside its step.

import { href, path } from "../lib/address.js";
import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { may } from "../lib/session.js";
import { actions, badge, button, destinationLink, errorText, mono, nameLink, toneOf } from "./basics.js";

/** @param {string} pipeline @param {Step} step */
function switches(pipeline, { name, stopped, depth }) {
  /** @param {string} action @param {string} done */
  const act = (action, done) => () =>
    post(path`/pipelines/${pipeline}/steps/${name}/${action}`).then(() => `${done} ${name}.`);
  if (!stopped) return button("Stop", act("stop", "Stopped"), "small");
  return [
    button("Start", act("start", "Started"), "small"),
    depth > 0 && button("Step", act("step", "Stepped"), "small"),
  ];
}

/** @param {Step} step */
function targetOf({ kind, target }) {
  if (kind === "destination") return destinationLink(target);
  return kind === "pipeline" ? nameLink(href(path`/pipelines/${target}`), target) : mono(target);
}

/** @param {Step} step */
function counts({ kind, target, queues, depth, failed, parked, passed }) {
  const waiting =
    kind === "destination"
      ? href("/queues/outbound", { name: queues, destination: target })
      : href("/queues/inbound", { name: queues });
  /** @param {string} status @param {number} value */
  const stuck = (status, value) =>
    value > 0 &&
    h(
      "a",
      { href: href("/units", { status, queue: queues }), class: toneOf(status) },
      h("b", number(value)),
      ` ${status}`,
    );
  return h(
    "div.counts",
    h("a", { href: waiting }, h("b", number(depth)), " waiting"),
    h("span", h("b", number(passed)), " passed"),
    stuck("failed", failed),
    stuck("parked", parked),
  );
}

/** @param {string} pipeline @param {Step} step @returns {import("../lib/dom.js").Child} */
function stepBox(pipeline, step) {
  const { name, kind, status, last_error: error, steps } = step;
  const isTroubled = step.failed > 0 || status === "retrying";
  return h(
    "div.box.step",
    { role: "group", "aria-label": `Step ${name}`, class: toneOf(status) },
    h("div.box-head", h("strong", name), badge(status, status === "ready" ? "quiet" : undefined)),
    h("div.muted", `${kind} `, targetOf(step)),
    counts(step),
    step.outage && h("div.last-error", errorText(step.outage)),
    error &&
      h(
        "a.last-error",
        { href: href(path`/units/${error.tid}`), class: !isTroubled && "past" },
        errorText(`${isTroubled ? "" : "Last error: "}${error.message}`),
      ),
    may("operate") && actions(switches(pipeline, step)),
    steps && flow(step.target, steps),
  );
}

/** @param {string} pipeline @param {Step[]} steps */
export function flow(pipeline, steps) {
  return h(
    "ol.flow",
    steps.map((step) => h("li", { key: step.name }, stepBox(pipeline, step))),
  );
}
