// Pipelines: the listing, one pipeline with its flow and source, and the editor.

import { deleteButton } from "../actions/schedulers.js";
import { go, href, path } from "../lib/address.js";
import { get, headerValue, list, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { textOfBytes } from "../lib/json.js";
import { may } from "../lib/session.js";
import {
  ago,
  badge,
  button,
  card,
  empty,
  facts,
  heading,
  inline,
  mono,
  muted,
  nameLink,
  notice,
  sheet,
  toneOf,
} from "../parts/basics.js";
import { diffBlock, textBlock } from "../parts/code.js";
import { openDialog } from "../parts/dialog.js";
import { flow } from "../parts/flow.js";
import { table } from "../parts/table.js";

const EXAMPLE = '[[step]]\nname = "first"\nfunction = "module.function"\n';

/** @param {File} file */
async function nameAndText(file) {
  const text = textOfBytes(new Uint8Array(await file.arrayBuffer()));
  if (text === undefined)
    throw new Error(`${file.name} is not UTF-8: save it as that, or upload it with the command line.`);
  return [file.name, text];
}

/** @param {Pipeline} [pipeline] */
function edit(pipeline) {
  const before = pipeline?.toml?.replaceAll("\r\n", "\n");
  openDialog({
    title: pipeline ? `Edit ${pipeline.name}` : "New pipeline",
    wide: true,
    fields: [
      !pipeline && { name: "name", label: "Name", required: true },
      { name: "toml", label: "Definition", kind: "code", value: before ?? EXAMPLE, required: true },
      {
        name: "files",
        label: "Stylesheets and other files that it names",
        kind: "files",
        hint: pipeline && "Files that it has already are kept.",
      },
    ],
    preview: ({ toml = "" }) => before !== undefined && diffBlock(before, toml),
    confirm: "Save",
    async submit({ name = pipeline?.name, toml, files }) {
      if (!pipeline && (await list("/pipelines")).some((other) => other.name === name))
        throw new Error(`The pipeline ${name} exists already.`);
      const texts = await Promise.all(/** @type {File[]} */ (files).map(nameAndText));
      await send("PUT", path`/pipelines/${name}`, { json: { toml, files: Object.fromEntries(texts) } });
      go(href(path`/pipelines/${name}`));
      return `Saved ${name}.`;
    },
  });
}

/** @param {string} name */
function sendDocument(name) {
  openDialog({
    title: `Send a document through ${name}`,
    wide: true,
    fields: [
      { name: "text", label: "Document", kind: "code" },
      { name: "file", label: "Or a file", kind: "file" },
      { name: "tid", label: "TID", placeholder: "Generated", hint: "Choose one if you might send this twice." },
    ],
    confirm: "Send",
    async submit({ text, file, tid }) {
      if (!text === !file) throw new Error("Give either the text or a file.");
      const headers = tid ? { "idempotency-key": headerValue(tid) } : undefined;
      const { documents } = await send("POST", path`/pipelines/${name}/documents`, {
        body: file ?? text,
        headers,
        query: { wait: "0s" },
      });
      return `Stored ${count(documents.length, "document")}.`;
    },
  });
}

/** @param {Pipeline} pipeline */
const miniature = ({ steps }) =>
  h(
    "span.miniature",
    steps.map(({ name, status }) =>
      h("span", { class: status === "ready" ? "quiet" : toneOf(status), title: status }, name),
    ),
  );

export async function pipelinesPage() {
  /** @type {Pipeline[]} */
  const pipelines = await list("/pipelines");
  const none = empty(
    "pipeline",
    "No pipelines",
    "A pipeline takes documents through steps: functions, stylesheets, destinations and other pipelines.",
  );
  return [
    heading("Pipelines", {
      about: "Documents on their way through steps.",
      buttons: may("own") && button("New pipeline", () => edit(), "primary"),
    }),
    sheet(
      table(
        pipelines,
        [
          { title: "Name", cell: ({ name }) => nameLink(href(path`/pipelines/${name}`), name) },
          { title: "Status", cell: ({ status }) => badge(status) },
          { title: "Steps", cell: miniature, look: "wide" },
          { title: "Waiting", cell: ({ depth }) => number(depth), look: "number" },
          { title: "Saved", cell: ({ saved_at }) => ago(saved_at), look: "number" },
        ],
        { key: ({ name }) => name, none },
      ),
    ),
  ];
}

/** @param {string} name */
export async function pipelinePage(name) {
  const route = path`/pipelines/${name}`;
  /** @type {Pipeline} */
  const pipeline = await get(route);
  const { watch, files = {} } = pipeline;
  const buttons = [
    may("own") && [
      button("Edit", () => edit(pipeline)),
      deleteButton(route, name, "Its definition and files are erased.", { then: href("/pipelines") }),
    ],
    may("submit") && button("Send a document", () => sendDocument(name), "primary"),
  ];
  /** @param {[string, string]} file */
  const fileButton = ([title, text]) =>
    button(title, () => openDialog({ title, wide: true, preview: () => textBlock(text) }), "small");
  const details = facts([
    ["Version", pipeline.version],
    ["Saved", [ago(pipeline.saved_at), muted(` by ${pipeline.saved_by}`)]],
    ["Ordered by", pipeline.order_by ? mono(pipeline.order_by) : "Arrival"],
    ["Watches", watch && mono(watch.path)],
    ["Files", inline(Object.entries(files).map(fileButton))],
  ]);
  return [
    heading(name, { trail: [["Pipelines", href("/pipelines")]], beside: badge(pipeline.status), buttons }),
    watch?.error && notice("bad", "The watched folder cannot be read", watch.error),
    card("Flow", h("div.canvas", flow(name, pipeline.steps)), muted(`${count(pipeline.depth, "document")} waiting`)),
    h("div.columns", card("Definition", textBlock(pipeline.toml ?? "")), card("Details", details)),
  ];
}
