// A chart of lines over time. The pointer picks a moment, whose values then show in the legend.

import { h } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { redraw } from "../lib/signals.js";

/** @typedef {{label: string, tone: import("./basics.js").Tone, values: number[]}} Line */

/** The lines are drawn in a square of this size, which the browser stretches. */
const SIDE = 100;

/** Where the pointer is, from 0 to 1. All charts show that moment. @type {number | undefined} */
let pointed;

/** @param {PointerEvent & {currentTarget: Element}} event */
function onpointermove({ currentTarget, clientX }) {
  const { left, width } = currentTarget.getBoundingClientRect();
  pointed = Math.min(1, Math.max(0, (clientX - left) / width));
  redraw();
}

function onpointerleave() {
  pointed = undefined;
  redraw();
}

/** The least round number that is not below `value`, and whose half is whole. @param {number} value */
export function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(2, value)));
  return ([2, 4, 6, 8].find((step) => step * power >= value) ?? 10) * power;
}

/** @param {Line} line @param {number} top */
function shape({ tone, values }, top) {
  const points = values.map((value, index) => `${(index / (values.length - 1)) * SIDE},${SIDE - (value / top) * SIDE}`);
  return h(
    "g",
    { class: tone },
    h("polygon", { points: `0,${SIDE} ${points.join(" ")} ${SIDE},${SIDE}` }),
    h("polyline", { points: points.join(" ") }),
  );
}

/**
 * @param {string} title @param {string[]} times @param {Line[]} lines @param {(value: number) => string} write
 * @param {(highest: number) => number} [topFor] Chooses the end of the axis.
 */
export function chart(title, times, lines, write, topFor = roundUp) {
  const top = topFor(Math.max(0, ...lines.flatMap((line) => line.values)));
  const last = times.length - 1;
  const shapes = last > 0 && lines.map((line) => shape(line, top));
  return () => {
    const index = Math.round((pointed ?? 1) * last);
    const x = (index / last) * SIDE;
    const legend = lines.map(({ label, tone, values }) =>
      h("span", { class: tone }, h("b", write(values[index] ?? 0)), label),
    );
    const picture = h(
      "svg",
      {
        viewBox: `0 0 ${SIDE} ${SIDE}`,
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": `${title} over time`,
        onpointermove,
        onpointerleave,
      },
      h("path.grid", { d: `M0 0H${SIDE}M0 ${SIDE / 2}H${SIDE}M0 ${SIDE}H${SIDE}` }),
      shapes,
      shapes && pointed !== undefined && h("path.cursor", { d: `M${x} 0V${SIDE}` }),
    );
    return h(
      "figure.card.chart",
      { key: title },
      h("figcaption", h("h2", title), h("div.legend", legend)),
      h(
        "div.values",
        [top, top / 2, 0].map((value) => h("span", write(value))),
      ),
      picture,
      h(
        "div.times",
        shapes ? [h("span", clock(times[0])), h("span", clock(times[index]))] : "The first figures are on their way.",
      ),
    );
  };
}
