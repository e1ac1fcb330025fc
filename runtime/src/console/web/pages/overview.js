// The front page: what needs attention first, and then how the tenant is doing.

import { testButton } from "../actions/destinations.js";
import { editButton, matchingUnitsButton, unitButtons } from "../actions/units.js";
import { href, path } from "../lib/address.js";
import { getFigures, list } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, count, duration, number, roughly } from "../lib/format.js";
import { may } from "../lib/session.js";
import { actions, ago, badge, card, figures, heading, link, mono, muted, notice, queueLink } from "../parts/basics.js";
import { chart, roundUp } from "../parts/chart.js";
import { age, lockTable, queueTable } from "../parts/listings.js";

const MOST_QUEUES_SHOWN = 8;
/** In seconds. Each has a half that is round too. */
const ROUND_AGES = [10, 30, 60, 120, 600, 1200, 3600, 7200, 21_600, 43_200, 86_400];

/** @param {FailureGroup} group */
function failure(group) {
  const { status, error, destination, tid, queue } = group;
  const filter = { status, function: group.function, destination, error };
  const [all, remedy] = [href("/units", filter), status === "failed" ? "retry" : "requeue"];
  const example = { tid, status, calls: [] };
  return h(
    "li",
    { key: `${status} ${tid}` },
    h(
      "a.tally",
      { href: all, class: status === "failed" ? "bad" : "paused", title: "Show these units" },
      roughly(group.count),
    ),
    h(
      "div.failure",
      h("a.clamp", { href: href(path`/units/${tid}`) }, error ?? "Set aside by an operator"),
      h(
        "div.inline.muted",
        badge(status),
        mono(group.function),
        destination && h("span", `to ${destination}`),
        queue && h("span", group.count > 1 ? "first in " : "in ", queueLink(queue, destination ?? undefined)),
        h("span", ago(group.since)),
      ),
    ),
    actions(
      group.count === 1 && [
        editButton(example, "small"),
        unitButtons([example], { look: "small", only: [remedy], destination: destination ?? undefined }),
      ],
      group.count > 1 && [
        h("a.button.small", { href: all }, "Show all"),
        error && matchingUnitsButton(remedy, filter, "small"),
      ],
    ),
  );
}

/** @param {Overview} overview */
function warnings({ destinations, quotas, sources }) {
  const outages = destinations.map(({ name, error, retry_at, backlog }) =>
    notice(
      "bad",
      [link(href(path`/destinations/${name}`), name), ` cannot be reached, with ${count(backlog, "unit")} waiting`],
      [error, retry_at && muted([" · next try ", ago(retry_at)])],
      testButton(name, "small"),
    ),
  );
  const shortages = quotas.map(({ name, used, limit, full }) => {
    const write = name === "max_bytes" ? bytes : number;
    const title = [
      link(href("/settings"), `The quota ${name}`),
      full ? " is full, so new work is refused" : " is nearly full",
    ];
    return notice(full ? "bad" : "warn", title, `${write(used)} of ${write(limit)}`);
  });
  const failingSources = sources.map(({ kind, name, error }) => {
    const page = kind === "timer" ? href("/timers") : href(path`/pipelines/${name}`);
    return notice("bad", [`The ${kind} `, link(page, name), " has failed"], error);
  });
  return [outages, shortages, failingSources];
}

/** @param {{step_seconds: number, points: Sample[]}} series */
function charts({ step_seconds, points }) {
  const times = points.map((point) => point.at);
  /** @param {Exclude<keyof Sample, "at">} name */
  const values = (name, divisor = 1) => points.map((point) => point[name] / divisor);
  /** @type {import("../parts/chart.js").Line[]} */
  const rates = [
    { label: "submitted", tone: "busy", values: values("submitted", step_seconds) },
    { label: "finished", tone: "good", values: values("finished", step_seconds) },
    { label: "backed out", tone: "bad", values: values("failed", step_seconds) },
  ];
  return h(
    "div.charts",
    chart("Units a second", times, rates, roughly),
    chart("Backlog", times, [{ label: "waiting", tone: "busy", values: values("backlog") }], roughly),
    chart(
      "Age of the oldest unit",
      times,
      [{ label: "waited", tone: "warn", values: values("oldest_age_seconds") }],
      (seconds) => (seconds ? duration(seconds * 1000) : "0"),
      (highest) => ROUND_AGES.find((round) => round >= highest) ?? roundUp(highest / 86_400) * 86_400,
    ),
  );
}

/** @param {Overview} overview */
function totals({ totals, complete }) {
  /** @param {string} status @param {number} value */
  const units = (status, value = totals.by_status[status] ?? 0) =>
    h(
      "a",
      { href: href("/units", { status }), class: status === "failed" && value > 0 && "error-text" },
      number(value),
    );
  return figures([
    ["Failed", units("failed")],
    ["Retrying", units("retrying")],
    ["Parked", units("parked")],
    ["Running", units("running", totals.running)],
    ["Backlog", number(totals.backlog)],
    ["Queues", link(href("/queues/inbound"), `${number(totals.queues)}${complete ? "" : "+"}`)],
    ["Oldest unit", age(totals.oldest_waiting_since) ?? "–"],
  ]);
}

/** A tenant without modules or destinations has nothing that could run. */
async function calm() {
  const [modules, destinations] = await Promise.all([list("/modules"), list("/destinations")]);
  if (modules.length + destinations.length > 0)
    return notice("good", "Nothing needs attention", "No unit has failed, and no queue is stuck.");
  return notice(
    "busy",
    "Nothing runs here yet",
    [
      "Upload a module and call one of its functions. ",
      h("code", "tidegate new NAME"),
      " starts a module of your own.",
    ],
    may("own") && h("a.button.primary", { href: href("/modules") }, "Go to modules"),
  );
}

export async function overviewPage() {
  /** @type {[Overview, {step_seconds: number, points: Sample[]}]} */
  const [overview, series] = await Promise.all([getFigures("/overview"), getFigures("/overview/series")]);
  const { failures, queues, locks, complete } = overview;
  const unlisted = overview.totals.failure_groups - failures.length;
  const caveat = [
    unlisted > 0 && `${count(unlisted, "more group")} not shown. `,
    !complete && "There are more than these counts say.",
  ];
  return [
    heading("Overview"),
    !overview.needs_attention && queues.length + failures.length === 0 && (await calm()),
    warnings(overview),
    failures.length > 0 && card("Failures by error", h("ul.failures", failures.map(failure)), muted(caveat)),
    totals(overview),
    charts(series),
    queues.length > 0 &&
      card(
        "Stuck queues",
        queueTable(queues.slice(0, MOST_QUEUES_SHOWN), null),
        link(href("/waits"), "What waits on what"),
      ),
    locks.length > 0 && card("Locks", lockTable(locks, null)),
  ];
}
