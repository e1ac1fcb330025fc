// Runs the module's functions against the in-memory host.

import assert from "node:assert/strict";
import { test } from "node:test";

import { issue, overdue, pay, remind } from "./app.js";
import { Host } from "./fake-host.js";

function hostWithInvoice() {
  const host = new Host();
  host.run(() => issue("i1", 500, "14d"));
  return host;
}

test("an invoice schedules its reminder", () => {
  const reminder = { calls: [{ function: "invoices.remind", args: { invoice: "i1" } }], delay: "14d" };
  assert.deepEqual(hostWithInvoice().enqueued, [reminder]);
});

test("an invoice is overdue from its reminder until it is paid", () => {
  const host = hostWithInvoice();
  const owed = host.run(() => pay("i1", 200));
  assert.equal(owed, 300);
  host.run(() => remind("i1"));
  assert.deepEqual(host.log, ["invoice i1 is overdue by 300 cents"]);
  assert.deepEqual(host.run(overdue), ["i1"]);
  host.run(() => pay("i1", 300));
  host.run(() => remind("i1"));
  assert.deepEqual(host.run(overdue), []);
});

test("a payment ahead of its invoice is retried", () => {
  const payload = { tag: "retry", val: "invoice i2 has not arrived yet" };
  assert.throws(() => hostWithInvoice().run(() => pay("i2", 1)), { payload });
});

test("a unit that issues an invoice twice leaves nothing", () => {
  const host = new Host();
  const twice = () => [1, 2].forEach((cents) => issue("i1", cents, "1d"));
  assert.throws(() => host.run(twice), { payload: { tag: "fail", val: "invoice i1 already exists" } });
  assert.equal(host.get("invoices", "i1"), undefined);
  assert.deepEqual(host.enqueued, []);
});
