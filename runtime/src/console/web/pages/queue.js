// One queue: why it stands and what mends that, and then its units in order.

import { queueButtons, unlockButton } from "../actions/queues.js";
import { editButton, unitButtons } from "../actions/units.js";
import { href, path, queuePath } from "../lib/address.js";
import { get, list, page } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { ago, badge, card, empty, heading, link, notice, toneOf, unitLink } from "../parts/basics.js";
import { age, unitTable } from "../parts/listings.js";
import { pager } from "../parts/table.js";
import { waitPicture } from "../parts/waits.js";

/** @type {Record<string, string>} */
const PREDICAMENTS = {
  failed: "has failed",
  retrying: "has backed out, and will be tried again",
  held: "is held",
  scheduled: "is not due yet",
  running: "is running",
  ready: "is about to run",
};

/** @param {Queue} queue @param {QueueLock} lock */
function covers({ lock: pattern, destination }, lock) {
  return lock.pattern === pattern && (lock.destination === destination || (destination && lock.destination === "*"));
}

/** @param {Queue} queue @param {Blocker} root */
async function explanation(queue, root) {
  const { destination } = queue;
  const [tone, where] = [toneOf(root.status), root.queue === queue.name ? "" : ` in ${root.queue}`];
  const detail = [root.error && h("pre.error", root.error), root.until && h("span.muted", "Due ", ago(root.until))];
  if (root.unit) {
    /** @type {Unit} */
    const unit = await get(path`/units/${root.unit}`);
    const only = ["retry", "release", "park", "discard"];
    const title = ["The unit ", unitLink(root.unit), `${where} ${PREDICAMENTS[root.status] ?? "waits"}`];
    return notice(tone, title, detail, [editButton(unit), unitButtons([unit], { destination, only })]);
  }
  if (root.status === "locked")
    return (
      where && notice(tone, `The first unit is also${where}, which is locked`, link(href("/locks"), "Show the locks"))
    );
  if (destination) {
    const title = [
      "The destination ",
      link(href(path`/destinations/${destination}`), destination),
      root.error ? " cannot be reached" : " is deregistered",
    ];
    return notice(tone, title, root.error ? detail : "Register it to send everything, or step to send one unit.");
  }
  if (root.status !== "unregistered") return notice(tone, "This queue waits", detail);
  return notice(tone, `${root.queue} has no scheduler`, [
    link(href("/registrations"), "Register it"),
    " to run everything, or step to run one unit.",
  ]);
}

/** @param {Queue} queue */
async function lockNotice(queue) {
  /** @type {QueueLock | undefined} */
  const lock = (await list("/locks")).find((lock) => covers(queue, lock));
  if (!lock) return null;
  const title = [
    `${lock.locked_by} locked ${lock.pattern} `,
    ago(lock.locked_at),
    lock.drain && ", to stop after the units of that time",
  ];
  return notice("paused", title, lock.reason, unlockButton(lock));
}

/** @param {string} name @param {string} [destination] */
export async function queuePage(name, destination) {
  const route = queuePath({ name, destination });
  /** @type {[Queue, Page<Unit>]} */
  const [queue, units] = await Promise.all([get(route), page(`${route}/units`)]);
  const root = queue.blocked_by;
  /** @type {[string, string][]} */
  const trail = destination
    ? [
        ["Outbound queues", href("/queues/outbound")],
        [destination, href(path`/destinations/${destination}`)],
      ]
    : [["Inbound queues", href("/queues/inbound")]];
  const history = link(href("/units", { queue: name, destination }), "History");
  const onward = queue.inbound_queues ? ` · goes on to ${queue.inbound_queues.join(", ")}` : "";
  // Where the unit's own Retry is offered, the queue's would do the same.
  const only = root?.unit ? ["step", "activate", "lock"] : ["retry", "step", "activate", "lock"];
  return [
    heading(name, {
      trail,
      beside: badge(queue.depth || queue.lock ? queue.status : "empty"),
      about:
        queue.depth > 0 &&
        `${count(queue.depth, "unit")} · the oldest has waited ${age(queue.head_submitted_at)}${onward}`,
      buttons: queueButtons([queue], { only }),
    }),
    root && (await explanation(queue, root)),
    queue.lock && (await lockNotice(queue)),
    root && root.queue !== name && card("What it waits on", waitPicture([queue])),
    card(
      "Units, in order",
      [
        unitTable(
          units.items,
          empty("check", "This queue is empty", "The units that have passed through it are under History."),
          destination,
        ),
        pager(units, "unit"),
      ],
      h("span.inline", history, link(href("/log", { queue: name, destination }), "Log")),
    ),
  ];
}
