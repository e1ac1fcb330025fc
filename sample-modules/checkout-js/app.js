// Charges a card through the destination PAYMENTS, and books the answer.
// Upload it as `checkout`, the name by which it asks for the reply.

import { Table, enqueue, send } from "./tidegate.js";

const DECLINED = 402;

/** @type {Table<{state: string, charge?: string, reason?: string}>} */
const orders = new Table("orders");
/** @type {Table<string>} */
const charges = new Table("charges");

/** @type {(order: string, card: string, cents: number) => boolean} */
export function pay(order, card, cents) {
  const state = orders.get(order)?.state;
  if (state === "charging" || state === "paid") return false;
  const route = { destinations: ["PAYMENTS"], reply_to: { function: "checkout.charged" } };
  charges.put(enqueue("charge", { card, cents }, route), order);
  orders.put(order, { state: "charging" });
  return true;
}

/** @type {(tid: string, results: {status: number, body: string}[]) => void} */
export function charged(tid, [answer]) {
  const order = /** @type {string} */ (charges.get(tid));
  charges.delete(tid);
  const body = JSON.parse(answer.body);
  if (answer.status === DECLINED) {
    orders.put(order, { state: "declined", reason: body.reason });
  } else {
    orders.put(order, { state: "paid", charge: body.id });
    send("receipts", { order, charge: body.id });
  }
}
