// Exactly once on the way in: an order and its unit are stored in one transaction, and a relay submits the unit.

import { randomUUID } from "node:crypto";
import Database from "libsql";

import { post } from "./api.js";

const db = new Database("shop.db", { timeout: 5000 });
db.exec(`
  CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, item TEXT NOT NULL, quantity INTEGER NOT NULL);
  CREATE TABLE IF NOT EXISTS outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, unit TEXT NOT NULL);
`);

/** @type {(item: string, quantity: number) => void} */
const placeOrder = db.transaction((item, quantity) => {
  const order = db.prepare("INSERT INTO orders (item, quantity) VALUES (?, ?)").run(item, quantity).lastInsertRowid;
  const call = { function: "ship", args: { order, item, quantity } };
  const unit = { tid: randomUUID(), destinations: ["WAREHOUSE"], queues: ["ORDERS"], calls: [call] };
  db.prepare("INSERT INTO outbox (unit) VALUES (?)").run(JSON.stringify(unit));
});

async function relay() {
  const oldest = db.prepare("SELECT id, unit FROM outbox ORDER BY id LIMIT 100");
  const remove = db.prepare("DELETE FROM outbox WHERE id = ?");
  for (;;) {
    const rows = /** @type {{id: number, unit: string}[]} */ (oldest.all());
    if (rows.length === 0) return;
    await post("units", { units: rows.map((row) => JSON.parse(row.unit)) });
    db.transaction(() => rows.forEach((row) => remove.run(row.id)))();
  }
}

const [command, item, quantity] = process.argv.slice(2);
if (command === "order" && /^\d+$/.test(quantity)) {
  placeOrder(item, Number(quantity));
} else if (command === "relay") {
  await relay();
} else {
  console.error("Usage: shop.js order ITEM QUANTITY | shop.js relay");
  process.exitCode = 1;
}
