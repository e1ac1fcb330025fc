"""Exactly once on the way out: a unit's TID is stored in the same transaction as its effect.

Consumes the destination WAREHOUSE until it is stopped.
"""

import sqlite3
from typing import Any

from api import post

db = sqlite3.connect("warehouse.db")
db.executescript("""
    CREATE TABLE IF NOT EXISTS shipments (order_id INTEGER NOT NULL, item TEXT NOT NULL, quantity INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS consumed (tid TEXT PRIMARY KEY);
""")


def consume(unit: dict[str, Any]) -> None:
    with db:
        is_new = db.execute("INSERT INTO consumed VALUES (?) ON CONFLICT DO NOTHING", (unit["tid"],)).rowcount
        if is_new:
            db.execute("INSERT INTO shipments VALUES (:order, :item, :quantity)", unit["args"])


while True:
    for unit in post("destinations/WAREHOUSE/fetch?wait=30s", {})["items"]:
        try:
            consume(unit)
        except sqlite3.Error as error:
            post("destinations/WAREHOUSE/back-out", {"lease": unit["lease"], "error": str(error)})
        else:
            post("destinations/WAREHOUSE/commit", {"lease": unit["lease"]})
