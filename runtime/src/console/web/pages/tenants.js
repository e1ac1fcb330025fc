// The admin's listing of tenants, and a tenant's own settings, usage and quotas.

import { ALERT_FIELDS, filled } from "../actions/schedulers.js";
import { href, path } from "../lib/address.js";
import { get, list, post, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, number } from "../lib/format.js";
import { may, session } from "../lib/session.js";
import {
  actions,
  badge,
  button,
  card,
  facts,
  heading,
  inline,
  muted,
  nameLink,
  settingFacts,
  sheet,
} from "../parts/basics.js";
import { REASON, openDialog } from "../parts/dialog.js";
import { table } from "../parts/table.js";
import { showSecret } from "./tokens.js";

/** @import { Field } from "../parts/fields.js" */

/** @type {Field[]} */
const TERMS = [
  { name: "max_bytes", label: "Most bytes stored", hint: "Such as 10GiB.", half: true },
  { name: "max_backlog", label: "Most units waiting", kind: "number", half: true },
  { name: "max_running", label: "Most units running", kind: "number", half: true },
  { name: "max_requests_per_second", label: "Most submits a second", kind: "number", half: true },
  { name: "weight", label: "Weight", kind: "number", hint: "Its share of the CPU." },
  { name: "hosts", label: "Hosts that it may reach", kind: "lines", placeholder: "api.example.com" },
  { name: "folders", label: "Folders that it may use", kind: "lines" },
];

/** @type {Field[]} */
const SETTINGS = [
  { name: "history", label: "History", hint: "How long finished units and the log are kept.", required: true },
  ...ALERT_FIELDS,
];

function create() {
  openDialog({
    title: "New tenant",
    intro: h("p", "It starts with the standard quotas, and sees nothing of any other tenant."),
    fields: [{ name: "name", label: "Name", required: true }],
    confirm: "Create",
    submit: async (values) =>
      showSecret(`The token of the owner of ${values.name}`, (await post("/tenants", values)).token),
  });
}

/** @param {Tenant} tenant */
function changeTerms(tenant) {
  openDialog({
    title: `Quotas and grants of ${tenant.name}`,
    intro: h("p", "A quota that is left empty is no limit."),
    fields: filled(TERMS, tenant),
    confirm: "Save",
    async submit(_, changed) {
      const emptied = TERMS.filter(({ name, kind }) => kind === "lines" && changed[name] === null).map(({ name }) => [
        name,
        [],
      ]);
      await send("PATCH", path`/tenants/${tenant.name}`, { json: { ...changed, ...Object.fromEntries(emptied) } });
      return `Saved ${tenant.name}.`;
    },
  });
}

/** @param {{name: string, suspended: boolean}} tenant */
export function suspensionButton({ name, suspended }) {
  const label = suspended ? "Resume" : "Suspend";
  const ask = () =>
    openDialog({
      title: `${label} ${name}?`,
      intro: h(
        "p",
        suspended
          ? "Its waiting units run and are sent again."
          : "Its units stop and its tokens are refused. Nothing is lost.",
      ),
      confirm: label,
      danger: !suspended,
      submit: () =>
        send("PATCH", path`/tenants/${name}`, { json: { suspended: !suspended } }).then(() => `Saved ${name}.`),
    });
  return may("administer") && button(label, ask, "small");
}

/** @param {string} name */
function remove(name) {
  openDialog({
    title: `Delete the tenant ${name}?`,
    intro: h("p", "Its units, tables, modules and tokens are erased. This cannot be undone."),
    fields: [{ name: "name", label: "Type its name to confirm", required: true }, REASON],
    confirm: "Delete",
    danger: true,
    async submit({ name: typed, reason }) {
      if (typed !== name) throw new Error(`That is not ${name}.`);
      await send("DELETE", path`/tenants/${name}`, { json: { reason } });
      return `Deleted ${name}.`;
    },
  });
}

/** @param {number | null} quota @param {(value: number) => string} [write] */
const quotaText = (quota, write = number) => (quota === null ? muted("no limit") : write(quota));

export async function tenantsPage() {
  /** @type {Tenant[]} */
  const tenants = await list("/tenants");
  /** @param {Tenant} tenant */
  const buttons = (tenant) =>
    actions(
      button("Quotas", () => changeTerms(tenant), "small"),
      suspensionButton(tenant),
      ![session.who?.tenant, "default"].includes(tenant.name) &&
        button("Delete", () => remove(tenant.name), "small danger"),
    );
  return [
    heading("Tenants", {
      about: "Each has its own modules, queues, tables and tokens.",
      buttons: button("New tenant", create, "primary"),
    }),
    sheet(
      table(
        tenants,
        [
          { title: "Name", cell: ({ name }) => nameLink(href("/", { tenant: name }), name) },
          { title: "Status", cell: ({ suspended }) => badge(suspended ? "suspended" : "active") },
          { title: "Storage", cell: (tenant) => quotaText(tenant.max_bytes, bytes) },
          { title: "Backlog", cell: (tenant) => quotaText(tenant.max_backlog) },
          { title: "Running", cell: (tenant) => quotaText(tenant.max_running) },
          { title: "Weight", cell: (tenant) => tenant.weight },
          {
            title: "Grants",
            cell: ({ hosts, folders = [] }) => inline([...hosts, ...folders].map((grant) => h("code", grant))),
          },
          { title: "Actions", cell: buttons, look: "buttons" },
        ],
        { key: (tenant) => tenant.name, none: null },
      ),
    ),
  ];
}

/** @param {number} used @param {number | null} quota @param {(value: number) => string} [write] */
function meter(used, quota, write = number) {
  const bar = quota !== null && h("progress", { max: quota, value: used, "aria-label": "Share of the quota" });
  return [write(used), muted(quota === null ? ", no limit" : ` of ${write(quota)}`), bar];
}

function confirmOldTids() {
  openDialog({
    title: "Confirm old TIDs?",
    intro: h(
      "p",
      "A confirmed TID is forgotten when its history expires. If it is sent again after that, it runs again.",
    ),
    fields: [{ name: "older_than", label: "All older than", placeholder: "30d", required: true }, REASON],
    confirm: "Confirm",
    danger: true,
    submit: (values) => post("/bulk/units/confirm", values).then(() => "Confirmed."),
  });
}

export async function settingsPage() {
  /** @type {[object, Usage, Tenant]} */
  const [settings, usage, tenant] = await Promise.all([
    get("/settings"),
    get("/usage"),
    get(path`/tenants/${session.who?.tenant}`),
  ]);
  const fields = filled(SETTINGS, settings);
  const change = () =>
    openDialog({
      title: `Settings of ${tenant.name}`,
      fields,
      confirm: "Save",
      submit: (_, json) => send("PATCH", "/settings", { json }).then(() => "Saved."),
    });
  const quotas = facts([
    ["Stored", meter(usage.bytes, tenant.max_bytes, bytes)],
    ["Backlog", meter(usage.backlog, tenant.max_backlog)],
    ["Running", meter(usage.running, tenant.max_running)],
    ["Submits a second", quotaText(tenant.max_requests_per_second)],
    ["Weight", tenant.weight],
    ["Grants", inline([...tenant.hosts, ...(tenant.folders ?? [])].map((grant) => h("code", grant))) || muted("none")],
  ]);
  return [
    heading("Settings", {
      about: `Of the tenant ${tenant.name}.`,
      buttons: may("operate") && button("Confirm old TIDs", confirmOldTids),
    }),
    h(
      "div.halves",
      card("History and alerts", settingFacts(fields), may("own") && button("Change", change, "small")),
      card("Usage and quotas", quotas, may("administer") && button("Change", () => changeTerms(tenant), "small")),
    ),
  ];
}
