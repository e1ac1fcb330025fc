// The console's client of the `/v1` API: the same requests, with the same token, as any other program.

import { here, queryText } from "./address.js";
import { parse } from "./json.js";
import { session } from "./session.js";

/** @import { Query } from "./address.js" */
/** @typedef {{query?: Query, json?: unknown, body?: BodyInit, headers?: Record<string, string>}} Options */

const PAGE_SIZE = 50;
/** A filter that passes few rows gives short pages. So many are joined into one. */
const MOST_REQUESTS_FOR_PAGE = 4;
const PATIENCE_OF_READS_MS = 30_000;

export class Problem extends Error {
  /** @param {string} code @param {string} detail */
  constructor(code, detail) {
    super(detail);
    this.code = code;
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** For `catch`. @param {unknown} error */
export function nullIfMissing(error) {
  if (error instanceof Problem && error.code === "not_found") return null;
  throw error;
}

/** A header carries bytes, which the server reads as UTF-8. @param {string} text */
export const headerValue = (text) => String.fromCharCode(...new TextEncoder().encode(text));

/** @param {string} method @param {string} route @param {Options} [options] */
export async function request(method, route, { query = {}, json, body, headers } = {}) {
  if (/\/\.\.?(\/|$)/.test(route)) {
    throw new Problem("bad_request", "A browser cannot ask for the name `.` or `..`: use the command line for it.");
  }
  const { tenant } = here().query;
  const response = await fetch(`v1${route}${queryText(query)}`, {
    method,
    body: json === undefined ? body : JSON.stringify(json),
    headers: {
      authorization: `Bearer ${headerValue(session.token ?? "")}`,
      ...(tenant && { "tidegate-tenant": headerValue(tenant) }),
      ...(json !== undefined && { "content-type": "application/json" }),
      ...headers,
    },
    cache: "no-store",
    signal: method === "GET" ? AbortSignal.timeout(PATIENCE_OF_READS_MS) : null,
  }).catch(() => {
    const doubt = method === "GET" ? "" : " Look whether this took effect before you repeat it.";
    throw new Problem("no_answer", `The server does not answer.${doubt}`);
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Problem(problem.code ?? "unavailable", problem.detail ?? `The server answered ${response.status}.`);
}

/** @param {string} method @param {string} route @param {Options} [options] @returns {Promise<any>} */
export const send = async (method, route, options) => parse(await (await request(method, route, options)).text());

/** @param {string} route @param {Query} [query] */
export const get = (route, query) => send("GET", route, { query });

/** @param {string} route @param {unknown} [json] @param {Query} [query] */
export const post = (route, json = {}, query = {}) => send("POST", route, { json, query });

/** For measurements, whose numbers are to be calculated with. @param {string} route @param {Query} [query] */
export const getFigures = async (route, query) => (await request("GET", route, { query })).json();

/** The items of a listing that comes whole. @param {string} route @param {Query} [query] @returns {Promise<any[]>} */
export const list = async (route, query) => (await get(route, query)).items;

/** The page of a listing that the address names. @param {string} route @param {Query} [query] */
export async function page(route, query = {}) {
  /** @type {Page<any>} */
  const joined = { items: [], next: here().query.cursor ?? null };
  for (let count = 0; count < MOST_REQUESTS_FOR_PAGE; count++) {
    const { items, next } = await get(route, { ...query, cursor: joined.next, limit: PAGE_SIZE - joined.items.length });
    joined.items.push(...items);
    joined.next = next;
    if (!next || joined.items.length >= PAGE_SIZE) break;
  }
  return joined;
}
