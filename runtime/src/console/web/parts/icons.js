// Line icons on a grid of 16 by 16.

import { h } from "../lib/dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5z";

const PATHS = {
  overview: "M1.5 8.5h3l2-5.5 3 10 2-4.5h3",
  inbound: "M2 9.5v3a1 1 0 0 0 1 1h10a1 1 0 0 0 1-1v-3M8 2v8M5 7l3 3 3-3",
  outbound: "M2 9.5v3a1 1 0 0 0 1 1h10a1 1 0 0 0 1-1v-3M8 10V2M5 5l3-3 3 3",
  unit: "M8 1.75 13.5 4.75v6.5L8 14.25 2.5 11.25v-6.5zM2.5 4.75 8 8l5.5-3.25M8 8v6.25",
  waits: "M1.75 2.25h4v3.5h-4zM1.75 10.25h4v3.5h-4zM10.25 6.25h4v3.5h-4zM5.75 4H8v8H5.75M8 8h2.25",
  lock: "M3.5 7h9v6.5h-9zM5.5 7V5a2.5 2.5 0 0 1 5 0v2",
  destination: "M14 2 7 9M14 2 9.5 14 7 9 2 6.5z",
  sliders:
    "M2 4.5h6.5M11.5 4.5H14M2 11.5h2.5M7.5 11.5H14M10 3a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3zM6 10a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3z",
  pipeline: "M2 2.25h5v4H2zM9 9.75h5v4H9zM7 4.25h3a1.5 1.5 0 0 1 1.5 1.5v4",
  clock: `${RING}M8 4.5V8l2.25 1.5`,
  code: "M5 4.5 1.5 8 5 11.5M11 4.5 14.5 8 11 11.5M9 3 7 13",
  table: "M2 2.75h12v10.5H2zM2 6.25h12M6 6.25v7",
  log: "M2.5 3.5h11M2.5 6.5h8M2.5 9.5h11M2.5 12.5h6",
  key: "M5 8a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM7.25 8.75 13.5 2.5M11.5 4.5l2 2",
  tenants: "M2.5 14V2.5h7V14M9.5 6.5h4V14M1.5 14h13M5 5.5h2M5 8h2M5 10.5h2",
  server: "M2 2.5h12V7H2zM2 9h12v4.5H2zM4.5 4.75h.01M4.5 11.25h.01",
  gauge: "M3.25 13a6.25 6.25 0 1 1 9.5 0zM8 9.5l2.5-3.5",
  search: "M7 2.25a4.75 4.75 0 1 0 0 9.5 4.75 4.75 0 0 0 0-9.5zM10.5 10.5 14 14",
  menu: "M2 4h12M2 8h12M2 12h12",
  theme: "M13.5 9.5A5.75 5.75 0 0 1 6.5 2.5a5.75 5.75 0 1 0 7 7z",
  leave: "M6.5 2.5h-4v11h4M10.5 5l3 3-3 3M6 8h7.5",
  keyboard: "M1.5 4h13v8h-13zM4.5 6.75h.01M8 6.75h.01M11.5 6.75h.01M5 9.5h6",
  check: `${RING}M5.25 8.25 7.25 10.25 10.75 6`,
  alert: "M8 2 14.5 13.5h-13zM8 6.5v3M8 11.5h.01",
  info: `${RING}M8 7.5V11M8 5h.01`,
  copy: "M5.5 5.5h8v8h-8zM10.5 5.5v-3h-8v8h3",
  plus: "M8 3v10M3 8h10",
  arrow: "M2 8h12M10 4l4 4-4 4",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
