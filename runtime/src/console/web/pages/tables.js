// A browser of the tables that modules write.

import { here, href, path } from "../lib/address.js";
import { page, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { plain, textOfBytes } from "../lib/json.js";
import { button, empty, heading, mono, muted, nameLink, sheet } from "../parts/basics.js";
import { download, jsonBlock, textBlock } from "../parts/code.js";
import { openDialog } from "../parts/dialog.js";
import { filters, noMatch, pager, table } from "../parts/table.js";

export async function tablesPage() {
  /** @type {Page<{name: string}>} */
  const tables = await page("/tables");
  const none = empty("table", "No tables yet", "A table appears when a function first writes to it.");
  return [
    heading("Tables", { about: "What modules have stored." }),
    sheet(
      table(tables.items, [{ title: "Name", cell: ({ name }) => nameLink(href(path`/tables/${name}`), name) }], {
        key: ({ name }) => name,
        none,
      }),
      pager(tables, "table"),
    ),
  ];
}

/** @param {string} name @param {TableRow} row */
async function showRow(name, { key, value }) {
  const content = new Uint8Array(await (await request("GET", path`/tables/${name}/${key}`)).arrayBuffer());
  const text = textOfBytes(content);
  const shown = value !== undefined ? jsonBlock(value) : text !== undefined && textBlock(text);
  const save = button("Download", () => download(key || "row", content), "small");
  openDialog({
    title: key || "The empty key",
    wide: true,
    preview: () => [shown, h("div.inline", muted(bytes(content.length)), save)],
  });
}

/** @param {string} name */
export async function rowsPage(name) {
  const { prefix } = here().query;
  /** @type {Page<TableRow>} */
  const rows = await page(path`/tables/${name}`, { prefix });
  /** @param {TableRow} row */
  const preview = ({ value, text }) =>
    value === undefined && text === undefined ? muted("Large or binary") : h("span.clamp.mono", text ?? plain(value));
  return [
    heading(name, { trail: [["Tables", href("/tables")]] }),
    sheet(
      filters([{ name: "prefix", label: "Key starts with" }]),
      table(
        rows.items,
        [
          { title: "Key", cell: ({ key }) => h("span.name", { title: key }, mono(key)) },
          { title: "Value", cell: preview, look: "wide widest" },
          { title: "Size", cell: (row) => bytes(row.size), look: "number" },
          { title: "Actions", cell: (row) => button("Open", () => showRow(name, row), "small"), look: "buttons" },
        ],
        {
          key: (row) => row.key,
          none: prefix
            ? noMatch(rows, "row")
            : empty("table", "This table is empty", "Rows appear when a function writes them."),
        },
      ),
      pager(rows, "row"),
    ),
  ];
}
