// One unit: its error and the actions that mend it, its calls and results, where it came from, and its history.

import { textOfCalls } from "../actions/edit.js";
import { editButton, pastTense, unitButtons } from "../actions/units.js";
import { href, path } from "../lib/address.js";
import { get, nullIfMissing, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration } from "../lib/format.js";
import { may } from "../lib/session.js";
import {
  actions,
  ago,
  badge,
  button,
  card,
  copyButton,
  destinationLink,
  empty,
  errorText,
  facts,
  heading,
  inline,
  link,
  moment,
  mono,
  muted,
  notice,
  sheet,
  toneOf,
  unitLink,
} from "../parts/basics.js";
import { callBlock, diffBlock, jsonBlock, textBlock } from "../parts/code.js";
import { openDialog } from "../parts/dialog.js";
import { queuesOf } from "../parts/listings.js";
import { table } from "../parts/table.js";

/** @import { Child } from "../lib/dom.js" */

const MOST_CALLS_SHOWN = 50;

/** @param {Unit} unit */
function callCards({ calls = [], results, purged }) {
  if (purged) return notice("quiet", "Its arguments, results and log have been purged");
  const cards = calls.slice(0, MOST_CALLS_SHOWN).map((call, index) => {
    const result = results?.[index];
    const content = [
      callBlock(call),
      result !== undefined && result !== null && [h("h3.divider", "Result"), jsonBlock(result)],
    ];
    return card(calls.length > 1 ? `Arguments of call ${index + 1}` : "Arguments", content, mono(call.function));
  });
  return [
    cards,
    calls.length > MOST_CALLS_SHOWN &&
      notice("quiet", `${count(calls.length - MOST_CALLS_SHOWN, "more call")} not shown`),
  ];
}

/** @param {string} tid @param {string} destination */
async function showRemote(tid, destination) {
  /** @type {Unit} */
  const remote = await get(path`/units/${tid}/remote`, { destination });
  openDialog({
    title: `As ${destination} has it`,
    wide: true,
    intro: inline([badge(remote.status), errorText(remote.error)]),
    preview: () => jsonBlock(remote),
  });
}

/** @param {Unit} unit @param {Delivery[]} deliveries */
function deliveryTable(unit, deliveries) {
  /** @param {Delivery} delivery */
  const buttons = ({ destination, remote_tid }) =>
    actions(
      remote_tid && may("read") && button("Look there", () => showRemote(unit.tid, destination), "small"),
      deliveries.length > 1 && unitButtons([unit], { destination, look: "small" }),
    );
  return table(
    deliveries,
    [
      { title: "Destination", cell: ({ destination }) => (may("read") ? destinationLink(destination) : destination) },
      { title: "Status", cell: (delivery) => inline([badge(delivery.status), delivery.in_doubt && badge("in_doubt")]) },
      {
        title: "Outcome",
        cell: (it) => errorText(it.error) || (it.results && h("span.clamp.mono", JSON.stringify(it.results))),
        look: "wide",
      },
      { title: "Attempts", cell: (delivery) => delivery.attempt_count, look: "number" },
      { title: "Actions", cell: buttons, look: "buttons" },
    ],
    { key: (delivery) => delivery.destination, none: null },
  );
}

/** @param {string} key @param {string} at @param {string} tone @param {Child} title @param {Child} detail */
function event(key, at, tone, title, detail) {
  return { at, view: h("li", { key, class: tone }, h("div.event", h("span", title), moment(at)), detail) };
}

/** @param {Attempt} attempt @param {number} index */
function attemptEvent({ number, destination, started_at, ended_at, versions, error, log }, index) {
  const notes = [
    duration(Date.parse(ended_at) - Date.parse(started_at)),
    ...Object.entries(versions).map(([name, version]) => `${name} v${version}`),
  ];
  const title = `Attempt ${number}${destination ? ` at ${destination}` : ""} ${error ? "backed out" : "succeeded"}`;
  const detail = [
    error && h("pre.error", error),
    log.length > 0 && h("div.log", { role: "group", "aria-label": "Log" }, textBlock(log.join("\n"))),
  ];
  return event(
    `attempt ${index}`,
    started_at,
    error ? "bad" : "good",
    [h("strong", title), muted(` · ${notes.join(" · ")}`)],
    detail,
  );
}

/** Attempts and the audit trail, newest first. @param {Unit} unit */
function history({ attempts = [], actions: deeds = [], calls = [], submitted_at = "", principal }) {
  const deedEvents = deeds.map(({ action, at, principal, destination, reason, old_calls }, index) => {
    const after = deeds.find((later, position) => position > index && later.old_calls)?.old_calls ?? calls;
    const title = [h("strong", pastTense(action)), ` by ${principal}`, destination && ` for ${destination}`];
    return event(`action ${index}`, at, "paused", title, [
      reason && h("q", reason),
      old_calls && diffBlock(textOfCalls(old_calls), textOfCalls(after)),
    ]);
  });
  const submitted = event("submitted", submitted_at, "quiet", [h("strong", "Submitted"), ` by ${principal}`], null);
  const events = [submitted, ...deedEvents, ...attempts.map(attemptEvent)].sort((a, b) => a.at.localeCompare(b.at));
  return h(
    "ol.timeline",
    events.reverse().map(({ view }) => view),
  );
}

/** The way of the unit's document through its pipeline. @param {string} pipeline @param {string} tid */
async function trailCard(pipeline, tid) {
  /** @type {Trail | null} */
  const trail = await get(path`/pipelines/${pipeline}/documents/${tid}`).catch(nullIfMissing);
  if (!trail) return null;
  const steps = table(
    trail.steps,
    [
      {
        title: "Step",
        cell: (it) =>
          h(
            "a.name",
            { href: href(path`/units/${it.unit.tid}`) },
            it.pipeline === pipeline ? it.step : `${it.pipeline} / ${it.step}`,
          ),
      },
      { title: "Status", cell: (it) => inline([badge(it.unit.status), it.unit.tid === tid && muted("this unit")]) },
      { title: "Error", cell: (it) => errorText(it.unit.error), look: "wide" },
      { title: "Finished", cell: (it) => ago(it.unit.finished_at), look: "number" },
    ],
    { key: (it) => it.unit.tid, none: null },
  );
  return card("The document's trail", steps, link(href(path`/pipelines/${pipeline}`), pipeline));
}

/** @param {Unit} unit */
function details(unit) {
  const { origin, reply_to } = unit;
  return [
    card(
      "Details",
      facts([
        ["Queues", queuesOf(unit)],
        [
          "Goes on to",
          unit.inbound_queues && `${unit.inbound_queues.join(", ")}${unit.hold_inbound ? " (held there)" : ""}`,
        ],
        ["Step", unit.pipeline && `${unit.pipeline.name} / ${unit.pipeline.step}`],
        ["Submitted", moment(unit.submitted_at)],
        ["By", unit.principal],
        ["Enqueued by", unit.enqueued_by && unitLink(unit.enqueued_by)],
        ["Not before", moment(unit.not_before)],
        ["Next attempt", ago(unit.retry_at)],
        ["Finished", moment(unit.finished_at)],
        ["Attempts", unit.attempt_count],
        ["On failure", unit.on_failure],
        ["Replies to", reply_to && mono(reply_to.function)],
        ["Trace", unit.traceparent && mono(unit.traceparent)],
        ["TID", unit.confirmed ? "Confirmed" : ["Remembered ", confirmButton(unit.tid)]],
      ]),
    ),
    origin &&
      card(
        "Origin",
        facts([
          ["System", origin.system],
          ["Tenant", origin.tenant],
          ["Principal", origin.principal],
          ["Queue", origin.queue],
          ["TID there", mono(origin.tid)],
        ]),
      ),
  ];
}

/** @param {string} tid */
function confirmButton(tid) {
  const ask = () =>
    openDialog({
      title: "Confirm this TID?",
      intro: h("p", "It is then forgotten when its history expires. If it is sent again after that, it runs again."),
      confirm: "Confirm",
      submit: () => post(path`/units/${tid}/confirm`).then(() => "Confirmed."),
    });
  return may("submit") && button("Confirm", ask, "small");
}

/** @param {string} tid */
export async function unitPage(tid) {
  /** @type {[string, string][]} */
  const trail = [["Units", href("/units")]];
  /** @type {Unit | null} */
  const unit = await get(path`/units/${tid}`).catch(nullIfMissing);
  if (!unit) {
    const advice =
      "The whole TID must match, with its letter case. A unit from another system has a TID of its own here.";
    return [heading(tid, { trail }), sheet(empty("search", "No unit has this TID", advice))];
  }
  const beside = [badge(unit.status), copyButton("the TID", tid)];
  if (!unit.calls) {
    return [
      heading(tid, { trail, beside }),
      sheet(
        empty(
          "clock",
          "Its history has expired",
          "Only the TID and the status are kept, so that a repeat does not run.",
          confirmButton(tid),
        ),
      ),
    ];
  }
  const hasFailed = unit.status === "failed";
  return [
    heading(tid, { trail, beside, buttons: [editButton(unit), unitButtons([unit])] }),
    unit.error &&
      notice(
        toneOf(unit.status),
        hasFailed ? "This unit has failed, and waits for an operator" : "The last attempt backed out",
        h("pre.error", unit.error),
      ),
    unit.pipeline && may("read") && (await trailCard(unit.pipeline.name, tid)),
    unit.deliveries && card("Deliveries", deliveryTable(unit, unit.deliveries)),
    h(
      "div.columns",
      h(
        "div.stack",
        callCards(unit),
        card("History", history(unit), may("read") && link(href("/log", { tid }), "In the system log")),
      ),
      h("div.stack", details(unit)),
    ),
  ];
}
