// The listings of queues and of locks, and the picture of their waits.

import { lockPattern, matchingQueuesMenu } from "../actions/queues.js";
import { makeCall } from "../actions/submit.js";
import { here } from "../lib/address.js";
import { get, list, page } from "../lib/api.js";
import { may } from "../lib/session.js";
import { button, empty, heading, notice, sheet } from "../parts/basics.js";
import { lockTable, queueTable } from "../parts/listings.js";
import { filters, noMatch, pager } from "../parts/table.js";
import { waitPicture } from "../parts/waits.js";

const STATUSES = ["failed", "retrying", "waiting", "held", "scheduled", "locked", "unregistered", "ready", "running"];
const MOST_QUEUES_PICTURED = 100;

/** @param {string} side `inbound` or `outbound`. */
export async function queuesPage(side) {
  const { name, status, destination, sort = "name" } = here().query;
  const outbound = side === "outbound";
  const filter = { name: name?.endsWith("*") ? name : `${name ?? ""}*`, status, destination };
  /** @type {[Page<Queue>, Destination[]]} */
  const [queues, destinations] = await Promise.all([
    page(`/queues/${side}`, { ...filter, sort }),
    outbound ? list("/destinations") : [],
  ]);
  const none =
    name || status || destination
      ? noMatch(queues, "queue")
      : empty(
          outbound ? "outbound" : "inbound",
          `No ${side} queues`,
          `A queue is listed while it holds units. It needs no declaration: name one${outbound ? " and a destination" : ""} when you submit a unit.`,
          may("submit") && button("Make a call", () => makeCall()),
        );
  return [
    heading(outbound ? "Outbound queues" : "Inbound queues", {
      about: outbound ? "Units that go to a destination, in order." : "Units that run here, in order.",
    }),
    sheet(
      filters(
        [
          { name: "name", label: "Name starts with" },
          { name: "status", label: "Any status", options: STATUSES },
          outbound && {
            name: "destination",
            label: "Any destination",
            options: destinations.map(({ name }) => [name, name]),
          },
        ],
        queues.items.length > 0 && matchingQueuesMenu({ ...filter, outbound }),
      ),
      queueTable(queues.items, none, sort),
      pager(queues, "queue"),
    ),
  ];
}

export async function locksPage() {
  const add = may("operate") && button("Lock queues", async () => lockPattern(await list("/destinations")), "primary");
  const none = empty("lock", "No locks", "Lock a name or a pattern such as ORDER_* to stop those queues for a while.");
  return [
    heading("Locks", { about: "A lock stops queues until it is lifted, across restarts.", buttons: add }),
    sheet(lockTable(await list("/locks"), none)),
  ];
}

export async function waitsPage() {
  /** @type {Page<Queue>[]} */
  const pages = await Promise.all(
    ["inbound", "outbound"].flatMap((side) =>
      [{ status: "waiting" }, { status: "failed" }, { sort: "age" }].map((query) =>
        get(`/queues/${side}`, { ...query, limit: MOST_QUEUES_PICTURED }),
      ),
    ),
  );
  const byName = new Map(
    pages.flatMap(({ items }) => items).map((queue) => [`${queue.destination}/${queue.name}`, queue]),
  );
  const blocked = [...byName.values()].filter((queue) => queue.blocked_by);
  const isPartial = pages.some(({ next }) => next);
  return [
    heading("What waits on what", {
      about: "A unit in several queues runs when it heads them all, so one stop can hold up many.",
    }),
    isPartial &&
      notice(
        "quiet",
        "There are too many queues to draw them all",
        "These are the oldest, and the first that have failed or wait.",
      ),
    sheet(
      blocked.length
        ? waitPicture(blocked)
        : empty("check", "Nothing waits", "Stuck queues show here, each with what stops it."),
    ),
  ];
}
