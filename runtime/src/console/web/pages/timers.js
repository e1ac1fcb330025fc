// Timers and sweeps, with their next run and last result.

import { deleteButton, filled } from "../actions/schedulers.js";
import { href, path } from "../lib/address.js";
import { list, post, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";

import { may } from "../lib/session.js";
import {
  actions,
  ago,
  badge,
  button,
  empty,
  errorText,
  heading,
  inline,
  moment,
  mono,
  muted,
  link,
  sheet,
} from "../parts/basics.js";
import { openDialog } from "../parts/dialog.js";
import { table } from "../parts/table.js";

/** @import { Field } from "../parts/fields.js" */

/** @type {Record<string, Field[]>} */
const SCHEDULES = {
  every: [{ name: "every", label: "Interval", placeholder: "15m", required: true }],
  cron: [
    { name: "cron", label: "Cron expression", placeholder: "0 6 * * MON-FRI", required: true, half: true },
    {
      name: "time_zone",
      label: "Time zone",
      placeholder: "UTC",
      options: Intl.supportedValuesOf("timeZone"),
      half: true,
    },
  ],
  at: [{ name: "at", label: "Time", placeholder: "2027-01-02T08:00:00Z", required: true }],
};

/** @type {Record<string, Field>} */
const TASKS = {
  unit: {
    name: "unit",
    label: "Unit",
    kind: "json",
    value: { queues: [], calls: [{ function: "module.function", args: {} }] },
    required: true,
  },
  sweep: {
    name: "sweep",
    label: "Failed units to retry",
    kind: "json",
    value: { queue: "*" },
    hint: "Any of queue, function, destination and max_failures.",
    required: true,
  },
};

/** @param {Timer} [timer] */
function configure(timer) {
  const first = { schedule: timer?.cron ? "cron" : timer?.at ? "at" : "every", task: timer?.sweep ? "sweep" : "unit" };
  openDialog({
    title: timer ? `Settings of ${timer.name}` : "New timer",
    fields: ({ schedule = first.schedule, task = first.task }) => [
      !timer && { name: "name", label: "Name", required: true },
      {
        name: "schedule",
        label: "When",
        kind: "choice",
        value: first.schedule,
        options: [
          ["every", "At an interval"],
          ["cron", "By a cron expression"],
          ["at", "Once"],
        ],
        half: true,
      },
      {
        name: "task",
        label: "What",
        kind: "choice",
        value: first.task,
        options: [
          ["unit", "Submit a unit"],
          ["sweep", "Retry failed units"],
        ],
        half: true,
      },
      ...filled([...SCHEDULES[schedule], TASKS[task]], timer),
    ],
    confirm: "Save",
    async submit({ name = timer?.name, schedule, task, ...values }) {
      if (!timer && (await list("/timers")).some((other) => other.name === name))
        throw new Error(`The timer ${name} exists already.`);
      const given = [...SCHEDULES[schedule], TASKS[task]].map(({ name }) => [name, values[name] ?? undefined]);
      await send("PUT", path`/timers/${name}`, { json: Object.fromEntries(given) });
      return `Saved ${name}.`;
    },
  });
}

/** @param {Timer} timer */
function buttons(timer) {
  const { name, stopped } = timer;
  const route = path`/timers/${name}`;
  /** @param {string} label @param {string} action @param {string} done */
  const act = (label, action, done) =>
    button(label, () => post(`${route}/${action}`).then(() => `${done} ${name}.`), "small");
  return actions(
    act("Fire now", "fire", "Fired"),
    stopped ? act("Start", "start", "Started") : act("Stop", "stop", "Stopped"),
    may("own") && [
      button("Settings", () => configure(timer), "small"),
      deleteButton(route, name, "Units that it has submitted stay.", { look: "small" }),
    ],
  );
}

/** @param {Timer} timer */
function lastResult({ last }) {
  if (!last) return muted("Has not fired yet");
  const { at, tid, status, retried, error } = last;
  const outcome = retried !== undefined && `Retried ${count(retried, "unit")}`;
  return [
    inline([muted(ago(at)), status && badge(status), tid && link(href(path`/units/${tid}`), "Show the unit"), outcome]),
    errorText(error),
  ];
}

/** @param {Timer} timer */
const scheduleOf = ({ cron, time_zone, every, at }) =>
  cron ? [mono(cron), muted(` ${time_zone ?? ""}`)] : every ? `Every ${every}` : moment(at);

/** @param {Timer} timer */
const taskOf = ({ unit, sweep }) =>
  sweep ? ["Sweep ", mono(sweep.queue ?? sweep.function ?? sweep.destination)] : mono(unit?.calls?.[0]?.function);

export async function timersPage() {
  /** @type {Timer[]} */
  const timers = await list("/timers");
  return [
    heading("Timers", {
      about: "Each tick fires exactly once.",
      buttons: may("own") && button("New timer", () => configure(), "primary"),
    }),
    sheet(
      table(
        timers,
        [
          { title: "Timer", cell: (timer) => [h("div", h("span.name", timer.name)), muted(taskOf(timer))] },
          { title: "When", cell: scheduleOf },
          {
            title: "Next run",
            cell: ({ stopped, next_at }) => (stopped ? badge("stopped") : (ago(next_at) ?? muted("never"))),
          },
          { title: "Last result", cell: lastResult, look: "wide" },
          may("operate") && { title: "Actions", cell: buttons, look: "buttons" },
        ],
        {
          key: ({ name }) => name,
          none: empty(
            "clock",
            "No timers",
            "A timer submits a unit on a schedule, or sweeps up failed units to retry them.",
          ),
        },
      ),
    ),
  ];
}
