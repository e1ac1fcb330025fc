// Acting on many things: on those that are ticked, or on all that a filter matches.

import { here } from "../lib/address.js";
import { Problem, messageOf, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { openDialog } from "../parts/dialog.js";

/** @import { Dialog } from "../parts/dialog.js" */

/** A report of what was done; thrown if some were refused. @param {string} done @param {string} noun @param {Tally} tally */
function report(done, noun, { matched, count: applied, refusals }) {
  if (applied === matched) return `${done} ${count(applied, noun)}.`;
  throw new Error(`${done} ${number(applied)} of ${count(matched, noun)}. ${refusals[0] ?? ""}`);
}

/**
 * One after the other, going on past those that are refused.
 * @template Thing
 * @param {Thing[]} things @param {string} done @param {string} noun @param {(thing: Thing) => Promise<unknown>} act
 */
export async function actOnEach(things, done, noun, act) {
  const { tenant } = here().query;
  /** @type {Tally} */
  const tally = { matched: things.length, count: 0, refusals: [] };
  for (const thing of things) {
    try {
      if (here().query.tenant !== tenant) throw new Error("You left the tenant before the rest were done.");
      await act(thing);
      tally.count++;
    } catch (error) {
      if (things.length === 1) throw error;
      tally.refusals.push(messageOf(error));
      if (!(error instanceof Problem) || error.code === "no_answer") break;
    }
  }
  return report(done, noun, tally);
}

/**
 * Counts with a dry run, and asks before it acts.
 * @param {string} route
 * @param {Record<string, unknown>} filter
 * @param {{label: string, done: string, noun: string, effect: string} & Pick<Dialog, "fields" | "danger">} wording
 */
export async function actOnMatching(route, filter, { label, done, noun, effect, fields, danger }) {
  /** @type {Tally} */
  const trial = await post(route, { ...filter, dry_run: true });
  if (trial.count === 0)
    throw new Error(`Nothing was changed: this applies to none of them. ${trial.refusals[0] ?? ""}`);
  const given = Object.entries(filter).filter(([, value]) => value);
  const skipped = trial.matched - trial.count;
  openDialog({
    title: `${label} ${count(trial.count, noun)}?`,
    intro: [
      h("p", effect),
      h(
        "p.inline",
        "All that match",
        given.map(([name, value]) => h("code", `${name}: ${value}`)),
      ),
      skipped > 0 && h("p", `${count(skipped, "other")} would be left out. ${trial.refusals[0] ?? ""}`),
    ],
    fields,
    danger,
    confirm: label,
    async submit(values) {
      /** @type {Tally} */
      const tally = await post(route, { ...filter, ...values });
      return `${done} ${tally.count < tally.matched ? `${number(tally.count)} of ` : ""}${count(tally.matched, noun)}.`;
    },
  });
}

/** A menu of actions. @param {string} label @param {import("../lib/dom.js").Child[]} buttons */
export function menu(label, buttons) {
  return h("details.menu", h("summary.button", label), h("div.choices", buttons));
}
