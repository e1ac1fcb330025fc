// The system as a whole: its nodes with their tenants, and its limits.

import { href } from "../lib/address.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, words } from "../lib/format.js";
import { plain } from "../lib/json.js";
import { ago, badge, card, facts, figures, heading, inline, link, mono, muted, notice } from "../parts/basics.js";
import { table } from "../parts/table.js";

const MOST_TENANTS_SHOWN = 20;

/** @param {string[]} names */
function tenantLinks(names) {
  const links = names.slice(0, MOST_TENANTS_SHOWN).map((tenant) => link(href("/", { tenant }), tenant));
  return inline([...links, names.length > links.length && muted(`and ${names.length - links.length} more`)]);
}

export async function systemPage() {
  /** @type {[{name: string, version: string, workers: number, limits: object}, Cluster]} */
  const [system, { store, nodes, unassigned }] = await Promise.all([get("/system"), get("/cluster")]);
  const nodeTable = table(
    nodes,
    [
      { title: "Node", cell: (node) => [mono(node.url), node.answering && muted(" (this one)")] },
      { title: "Status", cell: (node) => badge(node.status) },
      { title: "Tenants", cell: (node) => tenantLinks(node.tenants), look: "wide" },
      { title: "Version", cell: (node) => node.version },
      { title: "Started", cell: (node) => ago(node.started_at), look: "number" },
    ],
    { key: (node) => String(node.id), none: null },
  );
  return [
    heading("System"),
    unassigned.length > 0 &&
      notice("warn", `No node has ${count(unassigned.length, "tenant")} right now`, tenantLinks(unassigned)),
    figures([
      ["Name", system.name],
      ["Version", system.version],
      ["Store", store],
      ["Workers on this node", system.workers],
    ]),
    card("Nodes", nodeTable),
    card(
      "Limits",
      h("div.in-columns", facts(Object.entries(system.limits).map(([name, value]) => [words(name), plain(value)]))),
    ),
  ];
}
