// An operator's actions on queues and locks.

import { path, queuePath } from "../lib/address.js";
import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, words } from "../lib/format.js";
import { may } from "../lib/session.js";
import { button } from "../parts/basics.js";
import { REASON, openDialog } from "../parts/dialog.js";
import { clearSelection } from "../parts/table.js";
import { actOnEach, actOnMatching, menu } from "./bulk.js";

/** @import { Field } from "../parts/fields.js" */

/** @type {Field[]} */
const LOCK_FIELDS = [REASON, { name: "drain", label: "Let the units that are waiting now run first", kind: "flag" }];
/** A step answers when its unit has run, or after this long. */
const STEP_WAIT = "2s";

/** @param {Queue} queue */
const isSteppable = ({ status, depth }) => depth > 0 && (status === "unregistered" || status === "held");

/** @type {Record<string, {applies: (queue: Queue) => boolean, done: string, effect: string}>} */
const ACTIONS = {
  retry: {
    applies: ({ status }) => status === "failed" || status === "retrying",
    done: "Retried",
    effect: "The first unit of each runs now, with fresh attempts.",
  },
  step: { applies: isSteppable, done: "Stepped", effect: "The next unit of each unregistered or held queue runs." },
  activate: {
    applies: isSteppable,
    done: "Activated",
    effect: "All units now in each unregistered or held queue run.",
  },
  lock: {
    applies: ({ lock }) => !lock,
    done: "Locked",
    effect: "A locked queue takes new units and runs none. A unit that is already running finishes.",
  },
  unlock: {
    applies: ({ lock, name }) => lock === name,
    done: "Unlocked",
    effect: "Each lock on a queue's own name is lifted.",
  },
};

/** @param {string} action @param {Queue[]} queues */
function act(action, queues) {
  const { done, effect } = ACTIONS[action];
  const query = ACTIONS[action].applies === isSteppable ? { wait: queues.length > 1 ? "0s" : STEP_WAIT } : {};
  /** @param {object} values */
  const submit = (values) =>
    actOnEach(queues, done, "queue", (queue) => post(`${queuePath(queue)}/${action}`, values, query));
  if (action !== "lock") return submit({}).finally(clearSelection);
  const title = `Lock ${queues.length === 1 ? queues[0].name : count(queues.length, "queue")}?`;
  return openDialog({ title, intro: h("p", effect), fields: LOCK_FIELDS, confirm: "Lock", submit });
}

/** A button for each action that applies to any of the queues. @param {Queue[]} queues @param {{look?: string, only?: string[]}} [options] */
export function queueButtons(queues, { look, only = Object.keys(ACTIONS) } = {}) {
  if (!may("operate")) return [];
  return only.map((action) => {
    const chosen = queues.filter(ACTIONS[action].applies);
    return chosen.length > 0 && button(words(action), () => act(action, chosen), look);
  });
}

/** @param {Record<string, unknown>} filter */
export function matchingQueuesMenu(filter) {
  const buttons = Object.entries(ACTIONS).map(([action, { done, effect }]) => {
    const wording = {
      label: words(action),
      done,
      effect,
      noun: "queue",
      fields: action === "lock" ? LOCK_FIELDS : [REASON],
    };
    return button(`${words(action)} all`, () => actOnMatching(`/bulk/queues/${action}`, filter, wording));
  });
  return may("operate") && menu("All matching", buttons);
}

/** @param {Pick<QueueLock, "pattern" | "destination">} lock */
export function unlockButton({ pattern, destination }) {
  const unlock = () => post(`${queuePath({ name: pattern, destination })}/unlock`).then(() => `Unlocked ${pattern}.`);
  return may("operate") && button("Unlock", unlock, "small");
}

/** @param {Destination[]} destinations */
export function lockPattern(destinations) {
  /** @type {[string, string][]} */
  const outbound = destinations.map(({ name }) => [path`outbound/${name}`, `Outbound queues of ${name}`]);
  openDialog({
    title: "Lock queues",
    intro: h("p", `${ACTIONS.lock.effect} The lock also holds for queues that do not exist yet.`),
    fields: [
      { name: "pattern", label: "Name or pattern", placeholder: "ORDER_*", required: true, half: true },
      {
        name: "side",
        label: "Among",
        kind: "choice",
        options: [["inbound", "Inbound queues"], ["outbound/*", "All outbound queues"], ...outbound],
        half: true,
      },
      ...LOCK_FIELDS,
    ],
    confirm: "Lock",
    submit: ({ pattern, side, ...rest }) =>
      post(`/queues/${side}${path`/${pattern}/lock`}`, rest).then(() => `Locked ${pattern}.`),
  });
}
