"""Exactly once on the way in: an order and its unit are stored in one transaction, and a relay submits the unit.

Usage: shop.py order ITEM QUANTITY | shop.py relay
"""

import json
import sqlite3
import sys
from uuid import uuid4

from api import post

db = sqlite3.connect("shop.db")
db.executescript("""
    CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, item TEXT NOT NULL, quantity INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, unit TEXT NOT NULL);
""")


def place_order(item: str, quantity: int) -> None:
    with db:
        order = db.execute("INSERT INTO orders (item, quantity) VALUES (?, ?)", (item, quantity)).lastrowid
        call = {"function": "ship", "args": {"order": order, "item": item, "quantity": quantity}}
        unit = {"tid": str(uuid4()), "destinations": ["WAREHOUSE"], "queues": ["ORDERS"], "calls": [call]}
        db.execute("INSERT INTO outbox (unit) VALUES (?)", (json.dumps(unit),))


def relay() -> None:
    while rows := db.execute("SELECT id, unit FROM outbox ORDER BY id LIMIT 100").fetchall():
        post("units", {"units": [json.loads(unit) for _, unit in rows]})
        with db:
            db.executemany("DELETE FROM outbox WHERE id = ?", [(row,) for row, _ in rows])


match sys.argv[1:]:
    case ["order", item, quantity] if quantity.isdecimal():
        place_order(item, int(quantity))
    case ["relay"]:
        relay()
    case _:
        sys.exit(__doc__)
