// An in-memory host, so that a module's tests need no server and no Wasm. `node --import ./fake-host.js`
// makes this file answer the imports of `tidegate:host`. Limits and argument checks are not simulated.

import { register } from "node:module";

const hook = `export const resolve = (specifier, context, next) =>
  next(specifier.startsWith("tidegate:host/") ? ${JSON.stringify(import.meta.url)} : specifier, context);`;
register(`data:text/javascript,${encodeURIComponent(hook)}`);

/** @type {Host} The running unit's copy of its host. */
let running;

export class Host {
  /** @type {Map<string, Map<string, Uint8Array>>} */
  tables = new Map();
  /** @type {object[]} */
  enqueued = [];
  /** @type {string[]} */
  log = [];
  tid = "unit";
  attempt = 1;
  principal = "test";
  /** @type {string | undefined} */
  origin;

  /**
   * Runs `unit` as one unit. If it throws, only its log is kept.
   * @template T
   * @param {() => T} unit
   */
  run(unit) {
    running = structuredClone(this);
    this.log = running.log = [];
    const result = unit();
    this.tables = running.tables;
    this.enqueued = running.enqueued;
    return result;
  }

  /**
   * A committed row, or undefined.
   * @param {string} table
   * @param {string} key
   */
  get(table, key) {
    const bytes = this.tables.get(table)?.get(key);
    return bytes && JSON.parse(new TextDecoder().decode(bytes));
  }
}

export const tid = () => running.tid;
export const attempt = () => running.attempt;
export const principal = () => running.principal;
export const origin = () => running.origin;

/** @type {typeof import("tidegate:host/unit@0.1.0").log} */
export const log = (message) => void running.log.push(message);

/** @type {typeof import("tidegate:host/unit@0.1.0").enqueue} */
export const enqueue = (document) => {
  const unit = JSON.parse(document);
  running.enqueued.push(unit);
  return unit.tid ?? `${running.tid}-${running.enqueued.length}`;
};

/** @type {typeof import("tidegate:host/tables@0.1.0").get} */
export const get = (table, key) => running.tables.get(table)?.get(key);

/** @type {typeof import("tidegate:host/tables@0.1.0").put} */
export const put = (table, key, value) => {
  running.tables.set(table, (running.tables.get(table) ?? new Map()).set(key, value));
};

/** @type {typeof import("tidegate:host/tables@0.1.0").delete} */
const remove = (table, key) => void running.tables.get(table)?.delete(key);
export { remove as delete };

/** @type {typeof import("tidegate:host/tables@0.1.0").scan} */
export const scan = (table, prefix, after, limit) =>
  [...(running.tables.get(table) ?? [])]
    .filter(([key]) => key.startsWith(prefix) && (after === undefined || compare(key, after) > 0))
    .sort(([a], [b]) => compare(a, b))
    .slice(0, limit);

/** @type {(a: string, b: string) => number} The server orders keys by their UTF-8 bytes. */
const compare = (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b));
