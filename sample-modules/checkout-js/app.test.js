// Runs the module's functions against the in-memory host.

import assert from "node:assert/strict";
import { test } from "node:test";

import { charged, pay } from "./app.js";
import { Host } from "./fake-host.js";

const payOrder = () => pay("o1", "card", 500);

test("a paid order gets a receipt and no second charge", () => {
  const host = new Host();
  assert.deepEqual([host.run(payOrder), host.run(payOrder)], [true, false]);
  host.run(() => charged("unit-1", [{ status: 201, body: '{"id": "c1"}' }]));
  assert.equal(host.run(payOrder), false);
  assert.deepEqual(host.enqueued.slice(1), [{ pipeline: "receipts", document: { order: "o1", charge: "c1" } }]);
});

test("a declined order can be paid again", () => {
  const host = new Host();
  host.run(payOrder);
  host.run(() => charged("unit-1", [{ status: 402, body: '{"reason": "expired"}' }]));
  assert.deepEqual(host.get("orders", "o1"), { state: "declined", reason: "expired" });
  assert.equal(host.run(payOrder), true);
});
