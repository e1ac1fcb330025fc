// Destinations with their schedulers, and the systems that send to this one.

import { COMMON_FIELDS, KINDS, configureDestination, testButton } from "../actions/destinations.js";
import { deleteButton, filled, schedulerBadge, switchButtons } from "../actions/schedulers.js";
import { href, path } from "../lib/address.js";
import { get, list, page, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { may } from "../lib/session.js";
import {
  actions,
  ago,
  badge,
  button,
  card,
  destinationLink,
  empty,
  errorText,
  facts,
  heading,
  link,
  mono,
  muted,
  notice,
  settingFacts,
  sheet,
} from "../parts/basics.js";
import { REASON, openDialog } from "../parts/dialog.js";
import { queueTable } from "../parts/listings.js";
import { pager, table } from "../parts/table.js";

/** @param {Destination} destination */
const statusOf = (destination) =>
  destination.error && destination.registered ? badge("unreachable") : schedulerBadge(destination);

/** @param {string} route @param {string} name @param {string} advice */
function acceptButton(route, name, advice) {
  const ask = () =>
    openDialog({
      title: `Accept ${name} as it is now?`,
      intro: h("p", `It was restored or replaced, so it may have forgotten units. ${advice}`),
      fields: [REASON],
      confirm: "Accept",
      danger: true,
      submit: (values) => post(`${route}/accept`, values).then(() => `Accepted ${name}.`),
    });
  return may("operate") && button("Accept", ask, "small");
}

/** @param {Sender[]} senders */
function senderTable(senders) {
  /** @param {Sender} sender */
  const accept = ({ stopped, number, system }) =>
    stopped && acceptButton(`/senders/${number}`, system, "It may send again what has run here.");
  return table(
    senders,
    [
      { title: "System", cell: (sender) => sender.system },
      { title: "Tenant", cell: (sender) => sender.tenant },
      { title: "Sends as", cell: (sender) => sender.principal },
      { title: "Status", cell: ({ stopped }) => (stopped ? badge("stopped") : badge("accepted", "good")) },
      { title: "Actions", cell: accept, look: "buttons" },
    ],
    { key: (sender) => String(sender.number), none: null },
  );
}

export async function destinationsPage() {
  /** @type {[Destination[], Page<Sender>]} */
  const [destinations, senders] = await Promise.all([list("/destinations"), page("/senders")]);
  /** @param {Destination} it */
  const buttons = (it) =>
    actions(testButton(it.name, "small"), switchButtons(path`/destinations/${it.name}`, it.name, it, "small"));
  const none = empty(
    "destination",
    "No destinations",
    "Add one to send units to another Tidegate system, a web service, a folder, a mailbox or a consumer that pulls.",
  );
  return [
    heading("Destinations", {
      about: "Where outbound units go.",
      buttons: may("own") && button("New destination", () => configureDestination(), "primary"),
    }),
    sheet(
      table(
        destinations,
        [
          { title: "Name", cell: (it) => destinationLink(it.name) },
          { title: "Kind", cell: (it) => it.kind },
          { title: "Status", cell: statusOf },
          { title: "Address", cell: (it) => [mono(it.url || it.path), errorText(it.error)], look: "wide" },
          { title: "Backlog", cell: (it) => number(it.backlog), look: "number" },
          { title: "Connections", cell: (it) => [it.connections, muted(` of ${it.max_connections}`)], look: "number" },
          may("operate") && { title: "Actions", cell: buttons, look: "buttons" },
        ],
        { key: (it) => it.name, none },
      ),
    ),
    senders.items.length > 0 && card("Systems that send here", [senderTable(senders.items), pager(senders, "sender")]),
  ];
}

/** @param {string} name */
export async function destinationPage(name) {
  const route = path`/destinations/${name}`;
  /** @type {[Destination, Page<Queue>]} */
  const [destination, queues] = await Promise.all([get(route), page(path`/queues/outbound/${name}`)]);
  const { kind, error, retry_at, peer } = destination;
  const buttons = [
    testButton(name),
    switchButtons(route, name, destination),
    may("own") && [
      button("Settings", () => configureDestination(destination)),
      deleteButton(route, name, "Its settings and secrets are erased. One with a backlog cannot be deleted.", {
        then: href("/destinations"),
      }),
    ],
  ];
  // A link that waits for an operator is not tried again by itself.
  const accept = kind === "tidegate" && !retry_at && acceptButton(route, name, "Afterwards, resend what it has lost.");
  const none = empty(
    "check",
    "No queue waits",
    "Outbound queues show here while they hold units for this destination.",
  );
  const state = facts([
    ["Backlog", link(href("/units", { destination: name }), number(destination.backlog))],
    ["Connections", `${destination.connections} of ${destination.max_connections}`],
    ["Answers as", peer && `${peer.system}/${peer.tenant}`],
  ]);
  return [
    heading(name, {
      trail: [["Destinations", href("/destinations")]],
      beside: statusOf(destination),
      about: KINDS[kind].title,
      buttons,
    }),
    error &&
      notice(
        "bad",
        "Nothing gets through",
        [h("pre.error", error), retry_at && muted(["Next try ", ago(retry_at), ". No unit loses an attempt."])],
        accept,
      ),
    h(
      "div.columns",
      card(
        "Outbound queues",
        [queueTable(queues.items, none), pager(queues, "queue")],
        link(href("/log", { destination: name }), "Log"),
      ),
      h(
        "div.stack",
        card("State", state),
        card("Settings", settingFacts(filled([...KINDS[kind].fields, ...COMMON_FIELDS], destination))),
      ),
    ),
  ];
}
