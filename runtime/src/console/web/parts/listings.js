// The tables of units, queues and locks, which several pages show.

import { queueButtons, unlockButton } from "../actions/queues.js";
import { unitButtons } from "../actions/units.js";
import { h } from "../lib/dom.js";
import { duration, number } from "../lib/format.js";
import { may } from "../lib/session.js";
import { ago, badge, destinationLink, errorText, inline, mono, muted, queueLink, unitLink } from "./basics.js";
import { table } from "./table.js";

/** @import { Child } from "../lib/dom.js" */

/** @param {string | null} time */
export const age = (time) => time && duration(Math.max(1000, Date.now() - Date.parse(time)));

/** A caller may see its units, but not their queues. @param {Unit} unit @param {number} [most] */
export function queuesOf({ queues = [], destinations = [] }, most = Infinity) {
  if (queues.length === 0) return muted("unqueued");
  const hasOnePage = may("read") && destinations.length <= 1;
  const names = queues
    .slice(0, most)
    .map((name) => (hasOnePage ? queueLink(name, destinations[0]) : h("span.name", name)));
  return inline([...names, queues.length > most && muted(`+${queues.length - most}`)]);
}

/** @param {Unit} unit */
function functionsOf({ calls = [] }) {
  return [mono(calls[0]?.function), calls.length > 1 && muted(` +${calls.length - 1}`)];
}

/** @param {Unit[]} units @param {Child} none @param {string} [destination] Shows and acts on that delivery. */
export function unitTable(units, none, destination) {
  /** @param {Unit} unit */
  const leg = (unit) => unit.deliveries?.find((delivery) => delivery.destination === destination) ?? unit;
  return table(
    units,
    [
      { title: "TID", cell: (unit) => unitLink(unit.tid) },
      { title: "Status", cell: (unit) => badge(leg(unit).status) },
      { title: "Function", cell: functionsOf },
      { title: "Queues", cell: (unit) => queuesOf(unit, 2) },
      units.some((unit) => unit.destinations) && { title: "To", cell: (unit) => unit.destinations?.join(", ") },
      units.some((unit) => unit.origin) && {
        title: "From",
        cell: ({ origin }) => origin && `${origin.system}/${origin.tenant}`,
      },
      units.some((unit) => leg(unit).error) && {
        title: "Error",
        cell: (unit) => errorText(leg(unit).error),
        look: "wide",
      },
      { title: "Submitted", cell: (unit) => ago(unit.submitted_at), look: "number" },
    ],
    {
      key: (unit) => unit.tid,
      none,
      bulk: may("operate") && ((chosen) => unitButtons(chosen, { destination, look: "small" })),
    },
  );
}

/** Why a queue stands, in a line. @param {Queue} queue @returns {Child} */
export function cause({ name, destination, blocked_by: root, lock }) {
  if (!root) return lock && muted(`Drains, and then the lock ${lock} holds`);
  const elsewhere = root.queue !== name && [muted("Waits for "), queueLink(root.queue, destination), " "];
  if (root.error) return [elsewhere, errorText(root.error)];
  if (elsewhere) return [elsewhere, muted(`(${root.status})`)];
  if (root.status === "locked") return muted(`By the lock ${lock}`);
  if (root.status === "unregistered")
    return muted(destination ? "Its destination is deregistered" : "It has no scheduler");
  return root.until ? muted(["Due ", ago(root.until)]) : muted("Until its first unit is released");
}

/** @param {Queue[]} queues @param {Child} none @param {string} [sorted] Makes the columns sortable. */
export function queueTable(queues, none, sorted) {
  return table(
    queues,
    [
      { title: "Queue", cell: (queue) => queueLink(queue.name, queue.destination), sort: sorted && "name" },
      queues.some((queue) => queue.destination) && {
        title: "Destination",
        cell: ({ destination }) => destination && destinationLink(destination),
      },
      { title: "Status", cell: (queue) => badge(queue.status) },
      { title: "Why", cell: cause, look: "wide" },
      {
        title: "Depth",
        cell: (queue) => number(queue.depth),
        look: "number",
        sort: sorted && "depth",
        descending: true,
      },
      {
        title: "Oldest",
        cell: (queue) => age(queue.head_submitted_at),
        look: "number",
        sort: sorted && "age",
        descending: true,
      },
    ],
    {
      key: ({ name, destination }) => (destination ? `${destination}/${name}` : name),
      none,
      sorted,
      bulk: may("operate") && ((chosen) => queueButtons(chosen, { look: "small" })),
    },
  );
}

/** @param {QueueLock[]} locks @param {Child} none */
export function lockTable(locks, none) {
  return table(
    locks,
    [
      { title: "Pattern", cell: (lock) => inline([mono(lock.pattern), lock.drain && badge("drains_first")]) },
      { title: "Among", cell: ({ destination }) => (destination ? `Outbound to ${destination}` : "Inbound") },
      { title: "Reason", cell: (lock) => lock.reason, look: "wide" },
      { title: "By", cell: (lock) => lock.locked_by },
      { title: "Locked", cell: (lock) => ago(lock.locked_at), look: "number" },
      { title: "Actions", cell: unlockButton, look: "buttons" },
    ],
    { key: (lock) => `${lock.destination}/${lock.pattern}`, none },
  );
}
