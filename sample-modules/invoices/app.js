// Invoices that notice when they are overdue: issuing one schedules its own reminder.
// Upload it as `invoices`, the name by which it enqueues its own function.

import { Failure, Table, enqueue, log } from "./tidegate.js";

/** @type {Table<{cents: number, paid: number}>} */
const invoices = new Table("invoices");
/** @type {Table<true>} */
const overdueInvoices = new Table("overdue");

/**
 * @param {string} invoice
 * @param {number} cents
 * @param {string} dueIn
 */
export function issue(invoice, cents, dueIn) {
  if (invoices.get(invoice)) throw new Failure("fail", `invoice ${invoice} already exists`);
  invoices.put(invoice, { cents, paid: 0 });
  // In no queue, since a unit that is not yet due holds up those behind it.
  enqueue("invoices.remind", { invoice }, { delay: dueIn });
}

/**
 * @param {string} invoice
 * @param {number} cents
 */
export function pay(invoice, cents) {
  const record = invoices.get(invoice);
  // Payments come from another sender than invoices, and may overtake them.
  if (!record) throw new Failure("retry", `invoice ${invoice} has not arrived yet`);
  record.paid += cents;
  invoices.put(invoice, record);
  const owed = Math.max(record.cents - record.paid, 0);
  if (owed === 0) overdueInvoices.delete(invoice);
  return owed;
}

/** @param {string} invoice */
export function remind(invoice) {
  const record = invoices.get(invoice);
  if (!record || record.paid >= record.cents) return;
  overdueInvoices.put(invoice, true);
  log(`invoice ${invoice} is overdue by ${record.cents - record.paid} cents`);
}

export function overdue() {
  return Array.from(overdueInvoices.scan(), ([invoice]) => invoice);
}
