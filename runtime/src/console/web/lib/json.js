// JSON that keeps every digit. A number that JavaScript would round or respell stays as its text.

/** @type {((text: string) => unknown) | undefined} */
const rawJSON = Reflect.get(JSON, "rawJSON");

export const keepsDigits = rawJSON !== undefined;

/** @param {string} _key @param {unknown} value @param {{source?: string}} [context] */
function keepDigits(_key, value, context) {
  const source = context?.source;
  return typeof value === "number" && source && source !== String(value) ? rawJSON?.(source) : value;
}

/** @param {string} text @returns {any} */
export const parse = (text) => JSON.parse(text.replace(/^\uFEFF/, ""), keepDigits);

/** @param {unknown} value */
export const pretty = (value) => JSON.stringify(value, null, 2) ?? "";

/** Text as it is, and anything else as one line of JSON. @param {unknown} value */
export const plain = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

/** `undefined` unless the Base64 holds UTF-8 text. @param {string} base64 */
export function textOfBase64(base64) {
  return textOfBytes(Uint8Array.from(atob(base64), (character) => character.charCodeAt(0)));
}

/** `undefined` unless it is UTF-8 text. @param {Uint8Array} bytes */
export function textOfBytes(bytes) {
  try {
    return bytes.includes(0) ? undefined : new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return undefined;
  }
}

/** @param {string} text */
export function base64OfText(text) {
  return btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""));
}
