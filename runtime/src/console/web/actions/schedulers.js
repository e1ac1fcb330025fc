// What registrations and destinations have in common: their switches, their pace, and being deleted.

import { go } from "../lib/address.js";
import { post, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { may } from "../lib/session.js";
import { badge, button } from "../parts/basics.js";
import { REASON, openDialog } from "../parts/dialog.js";

/** @import { Field } from "../parts/fields.js" */

/** @type {Field[]} */
export const ALERT_FIELDS = [
  {
    name: "alert",
    label: "Alert",
    kind: "json",
    placeholder: '{"function": "pager.notify"}',
    hint: "Who is told about trouble.",
  },
  { name: "alert_after", label: "Alert after", placeholder: "5m", hint: "How long a queue's first unit may wait." },
];

/** @type {Field[]} */
export const PACE_FIELDS = [
  { name: "attempts", label: "Attempts", kind: "number", placeholder: "30", half: true },
  { name: "time_slice", label: "Time slice", placeholder: "60s", half: true },
  { name: "pause", label: "First pause", placeholder: "1s", half: true },
  { name: "max_pause", label: "Longest pause", placeholder: "5m", half: true },
];

/** The fields, filled in from `settings`. @param {Field[]} fields @param {object} [settings] @returns {Field[]} */
export function filled(fields, settings = {}) {
  return fields.map((field) => ({ ...field, value: Reflect.get(settings, field.name) ?? field.value }));
}

/** @param {Field[]} fields @returns {Field[]} */
export const folded = (fields) => fields.map((field) => ({ ...field, advanced: true }));

/** @param {Scheduler} scheduler */
export const schedulerBadge = ({ registered, status }) => badge(registered ? status : "deregistered");

/** @param {string} route @param {string} name @param {Scheduler} scheduler @param {string} [look] */
export function switchButtons(route, name, { registered, dormant }, look) {
  if (!may("operate")) return [];
  const register = () =>
    openDialog({
      title: `Register ${name}?`,
      fields: [
        REASON,
        {
          name: "activate",
          kind: "flag",
          value: true,
          label: "Start on the backlog now",
          hint: "Otherwise it waits for the next unit, or for Activate.",
        },
      ],
      confirm: "Register",
      submit: (values) => post(`${route}/register`, values).then(() => `Registered ${name}.`),
    });
  const deregister = () =>
    openDialog({
      title: `Deregister ${name}?`,
      intro: h("p", "Its queues go on taking units, and only those that an operator steps will run."),
      fields: [REASON],
      confirm: "Deregister",
      submit: (values) => post(`${route}/deregister`, values).then(() => `Deregistered ${name}.`),
    });
  const activate = () => post(`${route}/activate`).then(() => `Activated ${name}.`);
  return registered
    ? [dormant && button("Activate", activate, look), button("Deregister", deregister, look)]
    : [button("Register", register, look)];
}

/**
 * @param {string} route @param {string} name @param {string} effect
 * @param {{look?: string, then?: string, forceLabel?: string}} [options] `then` is the page to go to afterwards.
 */
export function deleteButton(route, name, effect, { look = "", then, forceLabel } = {}) {
  const ask = () =>
    openDialog({
      title: `Delete ${name}?`,
      intro: h("p", effect),
      fields: [REASON, forceLabel !== undefined && { name: "force", kind: "flag", label: forceLabel }],
      confirm: "Delete",
      danger: true,
      async submit({ reason, force }) {
        await send("DELETE", route, { json: { reason }, query: { force } });
        if (then) go(then);
        return `Deleted ${name}.`;
      },
    });
  return button("Delete", ask, `danger ${look}`);
}
