// A picture of what waits on what: each root cause, and the queues that stand behind it.

import { href, path, queuePath } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { ago, badge, errorText, muted, toneOf } from "./basics.js";

/** @import { Child } from "../lib/dom.js" */

const MOST_WAITERS_SHOWN = 8;

/** @param {string} kind @param {string} name @param {string} link @param {string} status @param {Child} detail */
function box(kind, name, link, status, detail) {
  const head = h("span.box-head", h("small", kind), badge(status));
  return h("a.box", { href: link, class: toneOf(status) }, head, h("strong", name), detail);
}

/** @param {{name: string, destination?: string, status: string, depth?: number}} queue */
function queueBox(queue) {
  const kind = queue.destination ? `Queue to ${queue.destination}` : "Queue";
  return box(kind, queue.name, href(queuePath(queue)), queue.status, queue.depth && muted(count(queue.depth, "unit")));
}

/** What the root queue itself waits for. @param {Blocker} root @param {string} [destination] */
function causeBox({ status, unit, error, until }, destination) {
  const detail = errorText(error) || (until && muted(["Due ", ago(until)]));
  if (unit) return box("First unit", unit, href(path`/units/${unit}`), status, detail);
  if (status === "locked") return box("Lock", "An operator's lock", href("/locks"), status, detail);
  if (destination) return box("Destination", destination, href(path`/destinations/${destination}`), status, detail);
  if (status === "unregistered") return box("Registration", "No scheduler", href("/registrations"), status, detail);
  return box("Tenant", "Quota", href("/settings"), status, detail);
}

/** Queues with the same root share a row. @param {Queue[]} queues */
export function waitPicture(queues) {
  const blocked = queues.filter((queue) => queue.blocked_by);
  const groups = [...Map.groupBy(blocked, (queue) => `${queue.destination}/${queue.blocked_by?.queue}`)];
  const rows = groups
    .sort(([, a], [, b]) => b.length - a.length)
    .map(([key, group]) => {
      const [{ destination, blocked_by }] = group;
      const root = /** @type {Blocker} */ (blocked_by);
      const own = group.find((queue) => queue.name === root.queue) ?? {
        name: root.queue,
        destination,
        status: root.status,
      };
      const waiters = group.filter((queue) => queue !== own);
      const hidden = waiters.length - MOST_WAITERS_SHOWN;
      const items = [
        ...waiters.slice(0, MOST_WAITERS_SHOWN).map(queueBox),
        hidden > 0 && h("span.box", muted(count(hidden, "more queue"))),
      ];
      return h(
        "div.wait",
        { key },
        waiters.length > 0 && [
          h(
            "ul.waiters",
            items.map((item) => item && h("li", item)),
          ),
          h("span.edge.first-edge", "waits for"),
        ],
        h("div.root", queueBox(own)),
        h("span.edge", "stopped by"),
        causeBox(root, destination),
      );
    });
  return h("div.waits", rows);
}
