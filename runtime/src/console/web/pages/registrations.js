// The schedulers of inbound queues.

import {
  ALERT_FIELDS,
  PACE_FIELDS,
  deleteButton,
  filled,
  folded,
  schedulerBadge,
  switchButtons,
} from "../actions/schedulers.js";
import { href, path } from "../lib/address.js";
import { list, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { may } from "../lib/session.js";
import { actions, button, empty, heading, muted, sheet } from "../parts/basics.js";
import { openDialog } from "../parts/dialog.js";
import { table } from "../parts/table.js";

/** @import { Field } from "../parts/fields.js" */

/** @param {Registration} [registration] */
function configure(registration) {
  /** @type {Field[]} */
  const settings = [
    { name: "max_parallel", label: "Most units at once", kind: "number", placeholder: "No limit" },
    ...PACE_FIELDS,
    ...folded(may("own") ? [{ name: "run_as", label: "Run as", placeholder: "The submitter" }] : []),
    ...folded(ALERT_FIELDS),
  ];
  const hint = "The exact name wins, then the longest prefix. Settings left empty stay as these queues have them now.";
  openDialog({
    title: registration ? `Settings of ${registration.pattern}` : "New registration",
    fields: [
      !registration && { name: "pattern", label: "Name or pattern", placeholder: "ORDER_*", hint, required: true },
      ...filled(settings, registration),
    ],
    confirm: "Save",
    async submit(_, { pattern = registration?.pattern, ...json }) {
      await send("PATCH", path`/registrations/${pattern}`, { json });
      return `Saved ${pattern}.`;
    },
  });
}

/** @param {Registration} registration */
function buttons(registration) {
  const { pattern } = registration;
  const route = path`/registrations/${pattern}`;
  return actions(
    switchButtons(route, pattern, registration, "small"),
    button("Settings", () => configure(registration), "small"),
    deleteButton(
      route,
      pattern,
      "Its queues then follow the next pattern that matches them, or stop if there is none.",
      { look: "small" },
    ),
  );
}

export async function registrationsPage() {
  /** @type {Registration[]} */
  const registrations = await list("/registrations");
  return [
    heading("Registrations", {
      about: "Which inbound queues run, and at what pace.",
      buttons: may("operate") && button("New registration", () => configure(), "primary"),
    }),
    sheet(
      table(
        registrations,
        [
          {
            title: "Pattern",
            cell: ({ pattern }) => h("a.name.mono", { href: href("/queues/inbound", { name: pattern }) }, pattern),
          },
          { title: "Status", cell: schedulerBadge },
          { title: "Running", cell: (it) => [it.running, it.max_parallel && muted(` of ${it.max_parallel}`)] },
          { title: "Attempts", cell: (it) => it.attempts },
          { title: "Pause", cell: (it) => `${it.pause} to ${it.max_pause}` },
          { title: "Time slice", cell: (it) => it.time_slice },
          { title: "Runs as", cell: (it) => it.run_as ?? muted("submitter") },
          may("operate") && { title: "Actions", cell: buttons, look: "buttons" },
        ],
        {
          key: (it) => it.pattern,
          none: empty("sliders", "No registrations", "No inbound queue runs by itself. Register * to run them all."),
        },
      ),
    ),
  ];
}
