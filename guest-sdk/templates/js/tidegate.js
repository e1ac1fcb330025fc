// Tidegate's host functions with JSON for values.
// The two modules imported here have them all as `wit/deps/host.wit` declares them.

import * as tables from "tidegate:host/tables@0.1.0";
import * as unit from "tidegate:host/unit@0.1.0";

export { log } from "tidegate:host/unit@0.1.0";

const PAGE_SIZE = 64;

/** Throw this to back the unit out: `retry` has it tried again later, and `fail` waits for an operator. */
export class Failure extends Error {
  /**
   * @param {"retry" | "fail"} tag
   * @param {string} message
   */
  constructor(tag, message) {
    super(message);
    // The bindings return an error's `payload` as the function's `err`.
    this.payload = { tag, val: message };
  }
}

/**
 * Adds a unit and returns its TID.
 * @param {string} name The function to call, as `module.function`.
 * @param {object} args
 * @param {object} [fields] Those of the unit document, such as `queues`.
 */
export function enqueue(name, args, fields) {
  return handOver({ calls: [{ function: name, args }], ...fields });
}

/**
 * Sends a document into a pipeline and returns its TID.
 * @param {string} pipeline
 * @param {unknown} document A string is sent as text, and any other value as JSON.
 * @param {{tid?: string}} [fields]
 */
export function send(pipeline, document, fields) {
  return handOver({ pipeline, document, ...fields });
}

/** @param {object} fields */
function handOver(fields) {
  const json = JSON.stringify(fields);
  try {
    return unit.enqueue(json);
  } catch (refusal) {
    throw new Failure("fail", /** @type {{payload: string}} */ (refusal).payload);
  }
}

/**
 * A table of the tenant. Writes commit with the unit, and reads see the unit's own writes.
 * @template T
 */
export class Table {
  /** @param {string} name */
  constructor(name) {
    this.name = name;
  }

  /**
   * @param {string} key
   * @returns {T | undefined}
   */
  get(key) {
    const bytes = tables.get(this.name, key);
    return bytes && decode(bytes);
  }

  /**
   * @param {string} key
   * @param {T} value
   */
  put(key, value) {
    tables.put(this.name, key, new TextEncoder().encode(JSON.stringify(value)));
  }

  /** @param {string} key */
  delete(key) {
    tables.delete(this.name, key);
  }

  /**
   * The keys and values of the rows whose key starts with `prefix`, in key order.
   * @returns {Generator<[string, T]>}
   */
  *scan(prefix = "") {
    let page = tables.scan(this.name, prefix, undefined, PAGE_SIZE);
    while (page.length > 0) {
      for (const [key, bytes] of page) yield [key, decode(bytes)];
      page = tables.scan(this.name, prefix, page[page.length - 1][0], PAGE_SIZE);
    }
  }
}

/** @param {Uint8Array} bytes */
function decode(bytes) {
  return JSON.parse(new TextDecoder().decode(bytes));
}
