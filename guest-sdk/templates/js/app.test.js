// Runs the module's functions against the in-memory host.

import assert from "node:assert/strict";
import { test } from "node:test";

import { greet } from "./app.js";
import { Host } from "./fake-host.js";

test("visits are counted", () => {
  const host = new Host();
  host.run(() => greet("Ada"));
  const greeting = host.run(() => greet("Ada"));
  assert.equal(greeting, "Hello, Ada! This is visit 2.");
  assert.deepEqual(host.get("visits", "Ada"), { count: 2 });
});

test("an empty name fails", () => {
  assert.throws(() => new Host().run(() => greet("")), { payload: { tag: "fail", val: "the name is empty" } });
});
