// Every page: its address, the role that it needs, and its place in the navigation.

import { destinationPage, destinationsPage } from "./pages/destinations.js";
import { logPage } from "./pages/log.js";
import { modulePage, modulesPage } from "./pages/modules.js";
import { overviewPage } from "./pages/overview.js";
import { pipelinePage, pipelinesPage } from "./pages/pipelines.js";
import { queuePage } from "./pages/queue.js";
import { locksPage, queuesPage, waitsPage } from "./pages/queues.js";
import { registrationsPage } from "./pages/registrations.js";
import { systemPage } from "./pages/system.js";
import { rowsPage, tablesPage } from "./pages/tables.js";
import { settingsPage, tenantsPage } from "./pages/tenants.js";
import { timersPage } from "./pages/timers.js";
import { tokensPage } from "./pages/tokens.js";
import { unitPage } from "./pages/unit.js";
import { unitsPage } from "./pages/units.js";

/** @typedef {(...names: string[]) => Promise<import("./lib/dom.js").Child>} Loader */
/**
 * @typedef {object} Section
 * @property {string} route
 * @property {string} title
 * @property {import("./parts/icons.js").IconName} icon
 * @property {Loader} page
 * @property {Loader} [detail] The page of one item, which gets the further segments of the address.
 * @property {import("./lib/session.js").Need} [need] By default, `read`.
 * @property {string} [key] Leads here after `g`.
 */

/** @type {Record<string, Section[]>} */
export const GROUPS = {
  "": [
    { route: "/", title: "Overview", icon: "overview", page: overviewPage, key: "o" },
    { route: "/units", title: "Units", icon: "unit", page: unitsPage, detail: unitPage, need: "look", key: "u" },
  ],
  Queues: [
    {
      route: "/queues/inbound",
      title: "Inbound",
      icon: "inbound",
      page: () => queuesPage("inbound"),
      detail: (name) => queuePage(name),
      key: "i",
    },
    {
      route: "/queues/outbound",
      title: "Outbound",
      icon: "outbound",
      page: () => queuesPage("outbound"),
      detail: (destination, name) => (name ? queuePage(name, destination) : destinationPage(destination)),
      key: "b",
    },
    { route: "/waits", title: "Waits", icon: "waits", page: waitsPage, key: "w" },
    { route: "/locks", title: "Locks", icon: "lock", page: locksPage },
  ],
  Schedulers: [
    {
      route: "/destinations",
      title: "Destinations",
      icon: "destination",
      page: destinationsPage,
      detail: destinationPage,
      key: "d",
    },
    { route: "/registrations", title: "Registrations", icon: "sliders", page: registrationsPage, key: "r" },
    { route: "/pipelines", title: "Pipelines", icon: "pipeline", page: pipelinesPage, detail: pipelinePage, key: "p" },
    { route: "/timers", title: "Timers", icon: "clock", page: timersPage, key: "t" },
  ],
  "Code and data": [
    { route: "/modules", title: "Modules", icon: "code", page: modulesPage, detail: modulePage, key: "m" },
    { route: "/tables", title: "Tables", icon: "table", page: tablesPage, detail: rowsPage },
    { route: "/log", title: "Log", icon: "log", page: logPage, key: "l" },
  ],
  Manage: [
    { route: "/settings", title: "Settings", icon: "gauge", page: settingsPage },
    { route: "/tokens", title: "Tokens", icon: "key", page: tokensPage, need: "own" },
    { route: "/tenants", title: "Tenants", icon: "tenants", page: tenantsPage, need: "administer" },
    { route: "/system", title: "System", icon: "server", page: systemPage, need: "administer" },
  ],
};

export const SECTIONS = Object.values(GROUPS).flat();

/** @param {string} route */
export const sectionOf = (route) =>
  SECTIONS.find((it) => route === it.route || (it.detail && route.startsWith(`${it.route}/`)));

/** @param {string} route */
export function loadPage(route) {
  const section = sectionOf(route);
  if (!section) throw new Error("The console has no page at this address.");
  const names = route.slice(section.route.length).split("/").filter(Boolean).map(decodeURIComponent);
  return names.length && section.detail ? section.detail(...names) : section.page();
}
