// Numbers, sizes, durations and times as people read them.

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export const number = (value) => whole.format(value);

/** Such as `12.3K`. @param {number} value */
export const roughly = (value) => compact.format(Math.round(value * 100) / 100);

/** Such as `1 unit` or `2 units`. @param {number} value @param {string} noun */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, value)) / 10));
  return `${Number((value / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** In its two largest units. @param {number} milliseconds */
export function duration(milliseconds) {
  if (milliseconds < 1000) return `${Math.max(0, Math.round(milliseconds))}ms`;
  const seconds = Math.floor(milliseconds / 1000);
  const parts = [seconds / 86_400, (seconds / 3600) % 24, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const first = parts.findIndex(Boolean);
  const shown = parts.map((part, index) => (part && index <= first + 1 ? `${part}${"dhms"[index]}` : ""));
  return shown.filter(Boolean).join(" ");
}

/** Such as `5m ago` or `in 3s`. @param {string} time */
export function relative(time) {
  const ahead = Date.parse(time) - Date.now();
  if (Math.abs(ahead) < 1000) return "now";
  return ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead).split(" ")[0]} ago`;
}

/** In the browser's time zone; Swedish writes it as ISO 8601 does. @param {string | number} time */
export const dateAndTime = (time) => new Date(time).toLocaleString("sv");

/** @param {string | number} time */
export const clock = (time) => new Date(time).toLocaleTimeString("sv");

/** `max_parallel` as `Max parallel`. @param {string} name */
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
