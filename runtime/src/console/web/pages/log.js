// The system log and, within it, the audit log.

import { here, hrefWith } from "../lib/address.js";
import { page } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { badge, empty, heading, moment, muted, sheet, tabs, unitLink } from "../parts/basics.js";
import { filters, noMatch, pager, table } from "../parts/table.js";

export async function logPage() {
  const { audit, level, text, tid, queue, destination, principal } = here().query;
  const filter = { level, text, tid, queue, destination, principal };
  /** @type {Page<LogEntry>} */
  const entries = await page("/log", { ...filter, audit });
  const none = Object.values(filter).some(Boolean)
    ? noMatch(entries, "line")
    : empty(
        "log",
        "Nothing has happened yet",
        "Failures, outages, alerts and every operator's action are recorded here.",
      );
  return [
    heading("Log", { about: "Failures, outages and alerts, and every action with who, when and why." }),
    tabs([
      ["Everything", hrefWith({ audit: null }), !audit],
      ["Audit trail", hrefWith({ audit: true }), Boolean(audit)],
    ]),
    sheet(
      filters([
        { name: "text", label: "Message contains" },
        {
          name: "level",
          label: "Any level",
          options: [
            ["warning", "Warnings and errors"],
            ["error", "Errors"],
          ],
        },
        { name: "tid", label: "TID" },
        { name: "queue", label: "Queue" },
        { name: "destination", label: "Destination" },
        { name: "principal", label: "Principal" },
      ]),
      table(
        entries.items,
        [
          { title: "Time", cell: (entry) => muted(moment(entry.at)) },
          { title: "Level", cell: (entry) => badge(entry.level) },
          {
            title: "Message",
            cell: ({ message, reason }) => [h("span.lines", message), reason && h("q", reason)],
            look: "wide",
          },
          { title: "Unit", cell: ({ tid }) => tid && unitLink(tid) },
          { title: "By", cell: (entry) => entry.principal },
        ],
        { key: (entry) => String(entry.id), none },
      ),
      pager(entries, "line"),
    ),
  ];
}
