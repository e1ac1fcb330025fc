// The tenant's tokens.

import { path } from "../lib/address.js";
import { list, post, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { may } from "../lib/session.js";
import { ago, badge, button, copyButton, empty, heading, inline, mono, muted, sheet } from "../parts/basics.js";
import { openDialog } from "../parts/dialog.js";
import { table } from "../parts/table.js";

/** @import { Field } from "../parts/fields.js" */

/** @type {Record<string, string>} */
const ROLES = {
  caller: "Submits, and reads its own units. Enough for another system that sends here.",
  viewer: "Reads everything but secrets.",
  operator: "Submits, reads, and acts on units, queues, schedulers, steps and timers.",
  owner: "Also changes modules, destinations, pipelines, settings and tokens.",
  admin: "Does all that in every tenant, and manages tenants.",
};

/** @type {Field[]} */
const CALLER_LIMITS = [
  { name: "functions", label: "Only these functions", kind: "lines", placeholder: "orders.*", advanced: true },
  { name: "queues", label: "Only these queues", kind: "lines", half: true, advanced: true },
  { name: "destinations", label: "Only these destinations", kind: "lines", half: true, advanced: true },
  { name: "deny_hold", label: "May not hold units", kind: "flag", advanced: true },
  { name: "deny_not_before", label: "May not delay units", kind: "flag", advanced: true },
];

/** @param {string} title @param {string} token */
export function showSecret(title, token) {
  openDialog({
    title,
    intro: h("p", "Copy it now. It is not shown again."),
    preview: () => h("div.secret", h("code", token), copyButton("the token", token)),
  });
}

function create() {
  const options = Object.keys(ROLES).filter((role) => role !== "admin" || may("administer"));
  openDialog({
    title: "New token",
    fields: ({ role = "caller" }) => [
      { name: "principal", label: "Principal", hint: "Who holds it, as the audit trail will say.", required: true },
      { name: "role", label: "Role", kind: "choice", options, hint: ROLES[role] },
      ...(role === "caller" ? CALLER_LIMITS : []),
    ],
    confirm: "Create",
    submit: async (rights) => showSecret(`The token of ${rights.principal}`, (await post("/tokens", rights)).token),
  });
}

/** @param {Token} token */
function revoke({ id, principal }) {
  openDialog({
    title: `Revoke this token of ${principal}?`,
    intro: h("p", "Whoever uses ", mono(id), " is refused from now on. This cannot be undone."),
    confirm: "Revoke",
    danger: true,
    submit: () => send("DELETE", path`/tokens/${id}`).then(() => "Revoked."),
  });
}

/** @param {Token} token */
function limits({ functions, queues, destinations, deny_hold, deny_not_before }) {
  const lists = Object.entries({ functions, queues, destinations }).map(
    ([name, only]) => only && `${name}: ${only.join(", ") || "none"}`,
  );
  return inline(
    [...lists, deny_hold && "no hold", deny_not_before && "no delay"].map((limit) => limit && h("code", limit)),
  );
}

export async function tokensPage() {
  /** @type {Token[]} */
  const tokens = await list("/tokens");
  return [
    heading("Tokens", {
      about: "Who may use this tenant, and in which role.",
      buttons: button("New token", create, "primary"),
    }),
    sheet(
      table(
        tokens,
        [
          { title: "Principal", cell: (token) => h("span.name", token.principal) },
          { title: "Role", cell: (token) => badge(token.role) },
          { title: "Id", cell: (token) => muted(mono(token.id)) },
          { title: "Limits", cell: limits, look: "wide" },
          { title: "Created", cell: (token) => ago(token.created_at), look: "number" },
          { title: "Actions", cell: (token) => button("Revoke", () => revoke(token), "small danger"), look: "buttons" },
        ],
        {
          key: (token) => token.id,
          none: empty("key", "No tokens", "Give each person and each program a token of its own."),
        },
      ),
    ),
  ];
}
