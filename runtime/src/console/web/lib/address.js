// The address is all the state of a page: `#/path?filters&tenant=NAME`. So any page can be shared as a link.

import { refresh } from "./signals.js";

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/** A template whose values become single segments of a path. @param {TemplateStringsArray} parts @param {unknown[]} names */
export function path(parts, ...names) {
  return String.raw({ raw: parts }, ...names.map((name) => encodeURIComponent(String(name))));
}

/** Leaves out what is empty. @param {Query} query */
export function queryText(query) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

export function here() {
  const [, route = "", query] = /^#?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  /** @type {Record<string, string>} */
  const parameters = Object.fromEntries(new URLSearchParams(query));
  return { route: route || "/", query: parameters };
}

/** A link to a page, in the same tenant. @param {string} route @param {Query} [query] */
export const href = (route, query = {}) => `#${route}${queryText({ tenant: here().query.tenant, ...query })}`;

/** A link to this page with some parameters changed, from its first row. @param {Query} change */
export const hrefWith = (change) => href(here().route, { ...here().query, cursor: null, ...change });

/** @param {string} link */
export function go(link) {
  if (link === location.hash) refresh();
  else location.hash = link;
}

/** Below both `/v1` and the console. @param {{name: string, destination?: string}} queue */
export function queuePath({ name, destination }) {
  return destination ? path`/queues/outbound/${destination}/${name}` : path`/queues/inbound/${name}`;
}
