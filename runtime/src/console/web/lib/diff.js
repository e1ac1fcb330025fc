// Compares two texts line by line.

/** @typedef {{change: "same" | "removed" | "added", text: string}} Line */

/** Past this many pairs of lines, what lies between the first and the last change counts as replaced. */
const MOST_PAIRS = 1_000_000;

/** @param {Line["change"]} change @param {string[]} texts @returns {Line[]} */
const marked = (change, texts) => texts.map((text) => ({ change, text }));

/** @param {string} before @param {string} after @returns {Line[]} */
export function compare(before, after) {
  const [old, fresh] = [before.split("\n"), after.split("\n")];
  const shorter = Math.min(old.length, fresh.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === fresh[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === fresh.at(-1 - tail)) tail++;
  return [
    ...marked("same", old.slice(0, head)),
    ...align(old.slice(head, old.length - tail), fresh.slice(head, fresh.length - tail)),
    ...marked("same", old.slice(old.length - tail)),
  ];
}

/** Keeps the longest common subsequence. @param {string[]} old @param {string[]} fresh @returns {Line[]} */
function align(old, fresh) {
  /** @type {Line[]} */
  const lines = [];
  let [i, j] = [0, 0];
  if (old.length * fresh.length <= MOST_PAIRS) {
    const common = commonLengths(old, fresh);
    while (i < old.length && j < fresh.length) {
      if (old[i] === fresh[j]) {
        lines.push({ change: "same", text: old[i++] });
        j++;
      } else if (common(i + 1, j) >= common(i, j + 1)) lines.push({ change: "removed", text: old[i++] });
      else lines.push({ change: "added", text: fresh[j++] });
    }
  }
  return [...lines, ...marked("removed", old.slice(i)), ...marked("added", fresh.slice(j))];
}

/** How many lines the two have in common from any pair of lines on. @param {string[]} old @param {string[]} fresh */
function commonLengths(old, fresh) {
  const width = fresh.length + 1;
  const lengths = new Uint16Array((old.length + 1) * width);
  /** @param {number} i @param {number} j */
  const common = (i, j) => lengths[i * width + j];
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = fresh.length - 1; j >= 0; j--) {
      const skipping = Math.max(common(i + 1, j), common(i, j + 1));
      lengths[i * width + j] = old[i] === fresh[j] ? common(i + 1, j + 1) + 1 : skipping;
    }
  }
  return common;
}
