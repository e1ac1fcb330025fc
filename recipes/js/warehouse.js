// Exactly once on the way out: a unit's TID is stored in the same transaction as its effect.
// Consumes the destination WAREHOUSE until it is stopped.

import Database from "libsql";

import { post } from "./api.js";

const db = new Database("warehouse.db", { timeout: 5000 });
db.exec(`
  CREATE TABLE IF NOT EXISTS shipments (order_id INTEGER NOT NULL, item TEXT NOT NULL, quantity INTEGER NOT NULL);
  CREATE TABLE IF NOT EXISTS consumed (tid TEXT PRIMARY KEY);
`);

/** @type {(unit: {tid: string, args: object}) => void} */
const consume = db.transaction((unit) => {
  const isNew = db.prepare("INSERT INTO consumed VALUES (?) ON CONFLICT DO NOTHING").run(unit.tid).changes;
  if (isNew) db.prepare("INSERT INTO shipments VALUES (:order, :item, :quantity)").run(unit.args);
});

for (;;) {
  for (const unit of (await post("destinations/WAREHOUSE/fetch?wait=30s", {})).items) {
    try {
      consume(unit);
    } catch (error) {
      await post("destinations/WAREHOUSE/back-out", { lease: unit.lease, error: String(error) });
      continue;
    }
    await post("destinations/WAREHOUSE/commit", { lease: unit.lease });
  }
}
