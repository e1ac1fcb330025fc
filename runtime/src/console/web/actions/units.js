// An operator's actions on units: which apply, what each risks, and the confirmation for those that lose order or data.

import { path } from "../lib/address.js";
import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, words } from "../lib/format.js";
import { may } from "../lib/session.js";
import { button, mono } from "../parts/basics.js";
import { REASON, openDialog } from "../parts/dialog.js";
import { clearSelection } from "../parts/table.js";
import { actOnEach, actOnMatching, menu } from "./bulk.js";
import { editUnit } from "./edit.js";

const WAITING = ["queued", "held", "retrying", "failed", "parked"];

/**
 * Those that are `risky` are confirmed first. `fromTail` keeps a unit from running as the one before it is taken out.
 * @type {Record<string, {on: string[], done: string, effect: string, risky?: true, danger?: true, fromTail?: true}>}
 */
const ACTIONS = {
  retry: { on: ["failed", "retrying"], done: "Retried", effect: "Each runs now, with fresh attempts." },
  release: { on: ["held"], done: "Released", effect: "Each runs when its turn comes." },
  requeue: {
    on: WAITING,
    done: "Requeued",
    effect: "A requeued unit goes to the tail of its queues. This gives up its order: later units run before it.",
    risky: true,
  },
  park: {
    on: WAITING.filter((status) => status !== "parked"),
    done: "Parked",
    effect: "A parked unit is set aside, and its queues move on. This gives up its order: later units run without it.",
    risky: true,
    fromTail: true,
  },
  cancel: {
    on: ["running"],
    done: "Cancelled",
    effect: "A cancelled unit backs out and fails, and then blocks its queues. At a destination it may still run.",
    risky: true,
    danger: true,
  },
  resend: {
    on: ["done", "delivered"],
    done: "Resent",
    effect: "A resent unit is delivered again, at the tail. A receiver that does not remember its TID gets it twice.",
    risky: true,
  },
  discard: {
    on: WAITING,
    done: "Discarded",
    effect:
      "A discarded unit never runs, and its queues move on. This cannot be undone; its arguments stay in history.",
    risky: true,
    danger: true,
    fromTail: true,
  },
  purge: {
    on: ["done", "delivered", "discarded"],
    done: "Purged",
    effect: "Purging erases a unit's arguments, results and log for good.",
    risky: true,
    danger: true,
  },
};

/** Such as `Parked`. @param {string} action */
export const pastTense = (action) => (action === "edit" ? "Edited" : (ACTIONS[action]?.done ?? words(action)));

/** @type {import("../parts/fields.js").Field} */
export const FORCE = {
  name: "force",
  kind: "flag",
  label: "Even if a delivery is in doubt",
  hint: "It was sent and no answer came, so it may have taken effect. This gives up exactly-once for it.",
};

/** @param {string} action @param {boolean} mayBeInDoubt */
const fieldsOf = (action, mayBeInDoubt) => [
  { ...REASON, required: action === "discard" },
  mayBeInDoubt && ACTIONS[action].on.includes("queued") && FORCE,
];

/** @param {Unit} unit @param {string} [destination] */
const deliveriesOf = (unit, destination) =>
  unit.deliveries?.filter((it) => !destination || it.destination === destination) ?? [];

/** A unit has the same counter in all its queues. @param {Unit} unit @param {string} [destination] */
const placeOf = (unit, destination) =>
  Object.values((deliveriesOf(unit, destination)[0] ?? unit).counters ?? {})[0] ?? 0;

/** @param {string} action @param {Unit} unit @param {string} [destination] */
function applies(action, unit, destination) {
  const deliveries = deliveriesOf(unit, destination);
  if (!unit.calls || unit.purged || (action === "resend" && !deliveries.length)) return false;
  if (action === "purge") return !destination && ACTIONS.purge.on.includes(unit.status);
  return (deliveries.length ? deliveries : [unit]).some(({ status }) => ACTIONS[action].on.includes(status));
}

/** @param {string} action @param {Unit[]} units @param {string} [destination] */
function act(action, units, destination) {
  const { done, effect, risky, danger, fromTail } = ACTIONS[action];
  const oldestFirst = units.toSorted((a, b) => placeOf(a, destination) - placeOf(b, destination));
  /** @param {object} values */
  const submit = (values) =>
    actOnEach(fromTail ? oldestFirst.toReversed() : oldestFirst, done, "unit", ({ tid }) =>
      post(path`/units/${tid}/${action}`, { ...values, destination }),
    );
  if (!risky) return submit({}).finally(clearSelection);
  const isInDoubt = units.some((unit) => deliveriesOf(unit, destination).some((delivery) => delivery.in_doubt));
  const subject = units.length === 1 && h("p", mono(units[0].tid), destination && ` to ${destination}`);
  return openDialog({
    title: `${words(action)} ${units.length === 1 ? "this unit" : count(units.length, "unit")}?`,
    intro: [subject, h("p", effect)],
    fields: fieldsOf(action, isInDoubt),
    confirm: words(action),
    danger,
    submit,
  });
}

/**
 * A button for each action that applies to any of the units.
 * @param {Unit[]} units
 * @param {{destination?: string, look?: string, only?: string[]}} [options] With a `destination`, only that delivery is touched.
 */
export function unitButtons(units, { destination, look = "", only = Object.keys(ACTIONS) } = {}) {
  if (!may("operate")) return [];
  return only.map((action) => {
    const { risky, danger } = ACTIONS[action];
    const chosen = units.filter((unit) => applies(action, unit, destination));
    const emphasis = danger ? "danger" : risky || look ? "" : "primary";
    return chosen.length > 0 && button(words(action), () => act(action, chosen, destination), `${look} ${emphasis}`);
  });
}

/** @param {Unit} unit @param {string} [look] */
export function editButton(unit, look) {
  return may("operate") && applies("discard", unit) && button("Edit", () => editUnit(unit.tid, FORCE), look);
}

/** @param {string} action @param {Record<string, unknown>} filter @param {string} [look] */
export function matchingUnitsButton(action, filter, look = "") {
  const { done, effect, danger } = ACTIONS[action];
  const wording = { label: words(action), done, effect, danger, noun: "unit", fields: fieldsOf(action, true) };
  const ask = () => actOnMatching(`/bulk/units/${action}`, filter, wording);
  return may("operate") && button(`${words(action)} all`, ask, danger ? `danger ${look}` : look);
}

/** Offers each action on all units that `filter` matches. @param {Record<string, unknown> & {status?: string}} filter */
export function matchingUnitsMenu(filter) {
  const offered = Object.entries(ACTIONS).filter(([, { on }]) => !filter.status || on.includes(filter.status));
  return (
    may("operate") &&
    menu(
      "All matching",
      offered.map(([action]) => matchingUnitsButton(action, filter)),
    )
  );
}
