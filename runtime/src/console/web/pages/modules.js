// Modules: uploads, versions, settings, and each function with its signature and a way to call it.

import { deleteButton } from "../actions/schedulers.js";
import { fullName, makeCall } from "../actions/submit.js";
import { go, href, path } from "../lib/address.js";
import { get, list, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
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
  link,
  mono,
  muted,
  nameLink,
  sheet,
} from "../parts/basics.js";
import { openDialog } from "../parts/dialog.js";
import { table } from "../parts/table.js";

/** @type {import("../parts/fields.js").Field} */
const FORCE = { name: "force", kind: "flag", label: "Even if waiting units no longer fit, and so will fail" };

const BUNDLED = ["idoc", "xslt"];

/** @param {string} [module] */
function upload(module) {
  openDialog({
    title: module ? `Upload a version of ${module}` : "Upload a module",
    intro: h("p", "The upload becomes the active version. Units run on the version that is active when they start."),
    fields: [
      { name: "file", label: "Wasm file", kind: "file", required: true },
      !module && { name: "name", label: "Name", placeholder: "That of the file" },
      { ...FORCE, advanced: true },
    ],
    confirm: "Upload",
    async submit({ file, name, force }) {
      const chosen = module ?? name ?? file.name.replace(/\.wasm$/i, "");
      const stored = await send("PUT", path`/modules/${chosen}`, { body: file, query: { force } });
      go(href(path`/modules/${stored.name}`));
      return `Uploaded version ${stored.version} of ${stored.name}.`;
    },
  });
}

/** @param {string} name @param {number} version */
function activate(name, version) {
  openDialog({
    title: `Activate version ${version} of ${name}?`,
    intro: h("p", "Every unit that starts from now on runs on it."),
    fields: [FORCE],
    confirm: "Activate",
    async submit({ force }) {
      await send("PATCH", path`/modules/${name}`, { json: { active_version: version }, query: { force } });
      return `Version ${version} is active.`;
    },
  });
}

/** @param {Module} module */
function configure({ name, env, secrets, reuse_instances }) {
  const hidden = Object.fromEntries(secrets.map((secret) => [secret, true]));
  /** Those that are gone become `null`, and secrets that stay are left out. @param {object} before @param {object | null} after */
  const changes = (before, after) => {
    const removed = Object.keys(before).map((variable) => [variable, null]);
    return Object.fromEntries(
      Object.entries({ ...Object.fromEntries(removed), ...after }).filter(([, value]) => value !== true),
    );
  };
  openDialog({
    title: `Settings of ${name}`,
    fields: [
      { name: "env", label: "Environment variables", kind: "json", value: env, hint: 'Such as {"CURRENCY": "EUR"}.' },
      {
        name: "secrets",
        label: "Secrets",
        kind: "json",
        value: hidden,
        hint: "Never shown again: true keeps a secret, and text sets it.",
      },
      {
        name: "reuse",
        label: "Reuse instances",
        kind: "flag",
        value: reuse_instances,
        hint: "Faster, but units see what earlier ones left in memory.",
      },
    ],
    confirm: "Save",
    async submit(values) {
      const json = {
        env: changes(env, values.env),
        secrets: changes(hidden, values.secrets),
        reuse_instances: values.reuse,
      };
      await send("PATCH", path`/modules/${name}`, { json });
      return `Saved ${name}.`;
    },
  });
}

export async function modulesPage() {
  /** @type {Module[]} */
  const modules = await list("/modules");
  /** @param {Module} module */
  const active = (module) => module.versions.find(({ version }) => version === module.active_version);
  const advice = [
    "Upload a WebAssembly component, and each function that it exports can be called. ",
    h("code", "tidegate new NAME"),
    " starts one.",
  ];
  return [
    heading("Modules", {
      about: "The code that units run.",
      buttons: may("own") && button("Upload a module", () => upload(), "primary"),
    }),
    sheet(
      table(
        modules,
        [
          { title: "Name", cell: ({ name }) => nameLink(href(path`/modules/${name}`), name) },
          { title: "Version", cell: (module) => `v${module.active_version}` },
          {
            title: "Functions",
            cell: ({ functions }) => h("span.clamp.mono.muted", functions.map(({ name }) => name).join(", ")),
            look: "wide",
          },
          { title: "Size", cell: (module) => bytes(active(module)?.size ?? 0), look: "number" },
          { title: "Uploaded", cell: (module) => ago(active(module)?.uploaded_at), look: "number" },
        ],
        { key: (module) => module.name, none: empty("code", "No modules yet", advice) },
      ),
      h("footer.pager", inline([muted("Built in:"), BUNDLED.map((name) => link(href(path`/modules/${name}`), name))])),
    ),
  ];
}

/** @param {Module} module */
function functionTable(module) {
  /** @param {Callable} it */
  const call = (it) => it.callable && may("submit") && button("Call", () => makeCall(fullName(module, it)), "small");
  return table(
    module.functions,
    [
      {
        title: "Function",
        cell: (it) => h("a.name.mono", { href: href("/units", { function: fullName(module, it) }) }, it.name),
      },
      {
        title: "Signature",
        cell: (it) => (it.callable ? mono(it.signature) : muted(`Not callable: ${it.reason}`)),
        look: "wide widest",
      },
      { title: "Actions", cell: call, look: "buttons" },
    ],
    { key: (it) => it.name, none: empty("code", "It exports no functions", "Upload a version that does.") },
  );
}

/** @param {Module} module */
function versionTable({ name, versions, active_version }) {
  /** @param {ModuleVersion} it */
  const activation = ({ version }) =>
    version !== active_version && may("own") && button("Activate", () => activate(name, version), "small");
  return table(
    versions.toSorted((a, b) => b.version - a.version),
    [
      {
        title: "Version",
        cell: ({ version }) => inline([`v${version}`, version === active_version && badge("active")]),
      },
      { title: "Digest", cell: ({ digest }) => h("span.mono.muted", { title: digest }, digest.slice(0, 19)) },
      { title: "Size", cell: (it) => bytes(it.size) },
      { title: "Uploaded", cell: (it) => [ago(it.uploaded_at), muted(` by ${it.uploaded_by}`)] },
      { title: "Actions", cell: activation, look: "buttons" },
    ],
    { key: (it) => String(it.version), none: null },
  );
}

/** @param {string} name */
export async function modulePage(name) {
  const route = path`/modules/${name}`;
  /** @type {Module} */
  const module = await get(route);
  const isBundled = module.active_version === 0;
  const buttons = may("own") &&
    !isBundled && [
      button("Settings", () => configure(module)),
      deleteButton(route, name, "All its versions and settings are erased. Its tables stay.", {
        then: href("/modules"),
        forceLabel: FORCE.label,
      }),
      button("Upload a version", () => upload(name), "primary"),
    ];
  const settings = facts([
    ["Instances", module.reuse_instances ? "Reused" : "Fresh for each unit"],
    ["Variables", inline(Object.entries(module.env).map(([variable, value]) => h("code", `${variable}=${value}`)))],
    ["Secrets", inline(module.secrets.map((secret) => h("code", secret)))],
  ]);
  return [
    heading(module.name, {
      trail: [["Modules", href("/modules")]],
      beside: badge(isBundled ? "built_in" : `version ${module.active_version}`),
      buttons,
    }),
    card("Functions", functionTable(module)),
    !isBundled && h("div.columns", card("Versions", versionTable(module)), card("Settings", settings)),
  ];
}
