// The functions that `wit/world.wit` declares.
// Returning commits a function's writes, and throwing backs them out.

import { Failure, Table, log } from "./tidegate.js";

/** @type {Table<{count: number}>} */
const visits = new Table("visits");

/** @param {string} name */
export function greet(name) {
  if (name === "") throw new Failure("fail", "the name is empty");
  const count = (visits.get(name)?.count ?? 0) + 1;
  visits.put(name, { count });
  log(`greeted ${name}`);
  return `Hello, ${name}! This is visit ${count}.`;
}
