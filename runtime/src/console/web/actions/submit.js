// The forms that submit work: one call, or a whole commit.

import { go, href, path } from "../lib/address.js";
import { list, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { may } from "../lib/session.js";
import { openDialog } from "../parts/dialog.js";

/** @param {Module} module @param {Callable} callable */
export const fullName = (module, callable) => `${module.name}.${callable.name}`;

/** Then shows the unit. @param {string} [chosen] The function to start with. */
export async function makeCall(chosen) {
  /** @type {Module[]} */
  const modules = may("read") ? await list("/modules") : [];
  const functions = new Map(modules.flatMap((module) => module.functions.map((it) => [fullName(module, it), it])));
  const options = [...functions].filter(([, { callable }]) => callable).map(([name]) => name);
  /** The last function that was recognised, so that typing past its name keeps the arguments. */
  let known = functions.get(chosen ?? "");
  openDialog({
    title: "Make a call",
    wide: true,
    fields(texts) {
      const current = functions.get(texts.function ?? chosen ?? "");
      known = current ?? known;
      return [
        {
          name: "function",
          label: "Function",
          value: chosen,
          options,
          placeholder: "module.function",
          hint: current?.signature,
          required: true,
        },
        { name: "args", label: "Arguments", kind: "json", value: known?.example ?? {} },
        {
          name: "queues",
          label: "Queues",
          kind: "lines",
          hint: "One a line. Without any, it runs in no order.",
          half: true,
        },
        {
          name: "tid",
          label: "TID",
          hint: "Choose one if you might send this twice.",
          placeholder: "Generated",
          half: true,
        },
        { name: "destinations", label: "Destinations", kind: "lines", half: true, advanced: true },
        {
          name: "inbound_queues",
          label: "Inbound queues at the destination",
          kind: "lines",
          half: true,
          advanced: true,
        },
        { name: "delay", label: "Delay", placeholder: "5m", half: true, advanced: true },
        {
          name: "on_failure",
          label: "On failure",
          kind: "choice",
          options: ["block", "unqueue"],
          half: true,
          advanced: true,
        },
        { name: "hold", label: "Hold it until it is released", kind: "flag", advanced: true },
      ];
    },
    confirm: "Submit",
    async submit({ function: name, args, ...rest }) {
      const given = Object.fromEntries(Object.entries(rest).filter(([, value]) => value));
      const { units } = await post("/units", { units: [{ ...given, calls: [{ function: name, args: args ?? {} }] }] });
      go(href(path`/units/${units[0].tid}`));
      return units[0].duplicate ? "This TID was submitted before, so nothing new runs." : "Submitted.";
    },
  });
}

export function submitCommit() {
  const example = [{ queues: ["ORDERS"], calls: [{ function: "module.function", args: {} }] }];
  openDialog({
    title: "Submit a commit",
    intro: h("p", "All of these units are stored, or none."),
    wide: true,
    fields: [{ name: "units", label: "Units", kind: "json", value: example, required: true }],
    confirm: "Submit",
    async submit({ units }) {
      const stored = await post("/units", Array.isArray(units) ? { units } : units);
      return `Stored ${count(stored.units.length, "unit")}.`;
    },
  });
}
