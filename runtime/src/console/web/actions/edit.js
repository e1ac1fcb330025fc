// The editor of a unit's calls, which shows what will change before it is saved.

import { path } from "../lib/address.js";
import { get, messageOf, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { base64OfText, parse } from "../lib/json.js";
import { mono } from "../parts/basics.js";
import { diffBlock, textOfCall } from "../parts/code.js";
import { REASON, openDialog } from "../parts/dialog.js";

/** @import { Field } from "../parts/fields.js" */

/** @param {Call[]} calls */
export const textOfCalls = (calls) =>
  calls.map((call) => `${call.function}\n${textOfCall(call) ?? "(binary)"}`).join("\n\n");

/** @param {Call} call @param {number} index @param {Call[]} calls @returns {(Field | false)[]} */
function fieldsOf(call, index, calls) {
  const [suffix, value] = [calls.length > 1 ? ` of call ${index + 1}` : "", textOfCall(call)];
  const label = `${call.body === undefined ? "Arguments" : "Body"}${suffix}`;
  return [
    { name: `function-${index}`, label: `Function${suffix}`, value: call.function, advanced: true },
    value !== undefined && { name: `text-${index}`, label, kind: "code", value, autofocus: true },
  ];
}

/** @param {Call[]} calls @param {Record<string, string | undefined>} typed @returns {Call[]} */
function edited(calls, typed) {
  return calls.map((call, index) => {
    const [before, name] = [textOfCall(call), typed[`function-${index}`] || call.function];
    const text = typed[`text-${index}`] ?? "";
    if (before === undefined || text === before.replace(/\r\n?/g, "\n")) return { ...call, function: name };
    if (call.body === undefined) return { ...call, function: name, args: parse(text) };
    // A text box turns every line ending into LF.
    return { function: name, body: base64OfText(before.includes("\r\n") ? text.replaceAll("\n", "\r\n") : text) };
  });
}

/** @param {string} tid @param {Field} force Offered while a delivery is in doubt. */
export async function editUnit(tid, force) {
  /** @type {Unit} */
  const { calls = [], status, error, deliveries } = await get(path`/units/${tid}`);
  const before = textOfCalls(calls);
  const mayRetry = status === "failed" || status === "retrying";
  openDialog({
    title: "Edit this unit",
    intro: [
      h("p", mono(tid), " keeps its place in its queues, and the old arguments stay in its history."),
      error && h("pre.error", error),
    ],
    wide: true,
    fields: [
      ...calls.flatMap(fieldsOf),
      REASON,
      mayRetry && { name: "retry", label: "Retry it after saving", kind: "flag", value: true },
      Boolean(deliveries?.some((delivery) => delivery.in_doubt)) && force,
    ],
    preview(texts) {
      try {
        return diffBlock(before, textOfCalls(edited(calls, texts)));
      } catch (error) {
        return h("div.diff.same", `Not JSON yet: ${messageOf(error)}`);
      }
    },
    confirm: "Save",
    async submit(values) {
      const after = edited(calls, values);
      if (textOfCalls(after) === before) throw new Error("Nothing has changed.");
      /** @type {Unit} */
      const saved = await post(path`/units/${tid}/edit`, { calls: after, reason: values.reason, force: values.force });
      if (!values.retry || !["failed", "retrying"].includes(saved.status)) return "Saved.";
      await post(path`/units/${tid}/retry`, { reason: values.reason });
      return "Saved and retried.";
    },
  });
}
