// The listing of units, by status and by filter.

import { makeCall, submitCommit } from "../actions/submit.js";
import { matchingUnitsMenu } from "../actions/units.js";
import { here, hrefWith } from "../lib/address.js";
import { page } from "../lib/api.js";
import { words } from "../lib/format.js";
import { may } from "../lib/session.js";
import { button, empty, heading, sheet, tabs } from "../parts/basics.js";
import { unitTable } from "../parts/listings.js";
import { filters, noMatch, pager } from "../parts/table.js";

/** What it means that there are none. @type {Record<string, string>} */
const STATUSES = {
  failed: "A unit that fails blocks its queues, and waits here for an operator.",
  retrying: "A unit that asks for another attempt pauses here.",
  running: "Units show here while they run or are being delivered.",
  queued: "Units show here while they wait for their turn.",
  held: "A unit submitted with hold waits here until it is released.",
  parked: "Park a unit to set it aside and let its queues move on.",
  done: "Units that have run stay here for as long as the tenant keeps history.",
  delivered: "Units that another system has stored in its queues show here.",
  discarded: "Units that an operator has given up stay here as history.",
};

export async function unitsPage() {
  const { status, queue, function: called, destination, error, unqueued } = here().query;
  const narrowing = {
    queue,
    function: called,
    destination,
    error,
    unqueued: unqueued ? unqueued === "true" : undefined,
  };
  /** @type {Page<Unit>} */
  const units = await page("/units", { ...narrowing, status, unqueued, order: "newest" });
  const none =
    queue || called || destination || error || unqueued || units.next
      ? noMatch(units, "unit")
      : empty(
          "unit",
          status ? `No ${status} units` : "No units yet",
          STATUSES[status] ?? "Make a call here, or submit units through the API or the command line.",
        );
  const isFiltered = status || queue || called || destination;
  return [
    heading("Units", {
      about: "Each is one or more calls that commit or back out together.",
      buttons: may("submit") && [
        button("Submit a commit", submitCommit),
        button("Make a call", () => makeCall(), "primary"),
      ],
    }),
    tabs(
      [undefined, ...Object.keys(STATUSES)].map((it) => [words(it ?? "all"), hrefWith({ status: it }), it === status]),
    ),
    sheet(
      filters(
        [
          { name: "queue", label: "Queue, or ORDER_*" },
          { name: "function", label: "Function, or module.*" },
          { name: "destination", label: "Destination" },
          Boolean(error) && { name: "error", label: "Error" },
          {
            name: "unqueued",
            label: "Queued or not",
            options: [
              ["true", "Unqueued"],
              ["false", "In a queue"],
            ],
          },
        ],
        isFiltered && units.items.length > 0 && matchingUnitsMenu({ status, ...narrowing }),
      ),
      unitTable(units.items, none, destination),
      pager(units, "unit"),
    ),
  ];
}
