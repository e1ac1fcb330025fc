// The settings form of a destination of each kind, and its connection test.

import { go, href, path } from "../lib/address.js";
import { list, post, send } from "../lib/api.js";
import { plain } from "../lib/json.js";
import { may } from "../lib/session.js";
import { button } from "../parts/basics.js";
import { openDialog } from "../parts/dialog.js";
import { ALERT_FIELDS, PACE_FIELDS, filled, folded } from "./schedulers.js";

/** @import { Field } from "../parts/fields.js" */

const KEPT = "Never shown again. Left empty, it stays, unless the address changes.";

/** @type {Field} */
const CA = { name: "ca", label: "Certificates to trust", kind: "code", placeholder: "The system's", advanced: true };

/** @type {Record<string, {title: string, fields: Field[]}>} */
export const KINDS = {
  tidegate: {
    title: "Another Tidegate system",
    fields: [
      { name: "url", label: "Address", placeholder: "https://host:7420", required: true },
      {
        name: "token",
        label: "Token",
        kind: "secret",
        placeholder: "A caller's token of the target tenant",
        hint: KEPT,
      },
      CA,
    ],
  },
  http: {
    title: "A web service",
    fields: [
      { name: "url", label: "Address", placeholder: "https://host/orders", required: true },
      { name: "method", label: "Method", placeholder: "POST", half: true },
      { name: "content_type", label: "Content type", half: true },
      { name: "token", label: "Bearer token", kind: "secret", hint: KEPT },
      {
        name: "headers",
        label: "Headers",
        kind: "json",
        placeholder: '{"X-Api-Key": "…"}',
        hint: KEPT,
        advanced: true,
      },
      {
        name: "commit_on",
        label: "Statuses that commit besides 2xx",
        kind: "json",
        placeholder: "[402]",
        advanced: true,
      },
      CA,
    ],
  },
  file: {
    title: "A folder",
    fields: [
      { name: "path", label: "Folder", required: true },
      { name: "extension", label: "Extension", half: true },
      { name: "encoding", label: "Encoding", half: true },
    ],
  },
  mail: {
    title: "A mailbox",
    fields: [
      { name: "url", label: "Server", placeholder: "smtps://mail.example.com", required: true },
      { name: "from", label: "From", required: true, half: true },
      { name: "to", label: "To", kind: "lines", required: true, half: true },
      { name: "subject", label: "Subject", half: true },
      { name: "attachment", label: "Attach as the file", half: true },
      { name: "username", label: "User name" },
      { name: "password", label: "Password", kind: "secret", hint: KEPT },
      CA,
    ],
  },
  pull: { title: "A consumer that pulls", fields: [] },
};

/** @type {Field[]} */
export const COMMON_FIELDS = [
  { name: "max_connections", label: "Most connections", kind: "number", placeholder: "10", half: true },
  { name: "timeout", label: "Timeout", half: true },
  ...PACE_FIELDS,
  {
    name: "schedule_unqueued",
    label: "Schedule unqueued",
    hint: "Unqueued units wait for a connection like all others.",
    kind: "flag",
    value: true,
  },
  ...ALERT_FIELDS,
];

/** @param {Destination} [destination] */
export function configureDestination(destination) {
  /** @type {Field[]} */
  const identity = [
    { name: "name", label: "Name", required: true, half: true },
    {
      name: "kind",
      label: "Kind",
      kind: "choice",
      options: Object.entries(KINDS).map(([kind, { title }]) => [kind, title]),
      half: true,
    },
  ];
  openDialog({
    title: destination ? `Settings of ${destination.name}` : "New destination",
    fields: ({ kind = destination?.kind ?? "tidegate" }) => [
      ...(destination ? [] : identity),
      ...filled([...KINDS[kind].fields, ...folded(COMMON_FIELDS)], destination),
    ],
    confirm: "Save",
    async submit(_, { name = destination?.name, ...json }) {
      if (!destination && (await list("/destinations")).some((other) => other.name === name)) {
        throw new Error(`The destination ${name} exists already.`);
      }
      await send(destination ? "PATCH" : "PUT", path`/destinations/${name}`, { json });
      go(href(path`/destinations/${name}`));
      return `Saved ${name}.`;
    },
  });
}

/** @param {string} name @param {string} [look] */
export function testButton(name, look) {
  async function test() {
    const { system, tenant, round_trip_ms, detail } = await post(path`/destinations/${name}/test`);
    return `${system ? `${system}/${tenant}` : name} answered in ${Number(plain(round_trip_ms)).toFixed(1)} ms${detail ? `: ${detail}` : "."}`;
  }
  return may("operate") && button("Test", test, look);
}
