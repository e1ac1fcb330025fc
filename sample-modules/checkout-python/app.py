"""Charges a card through the destination PAYMENTS, and books the answer.

Upload it as `checkout`, the name by which it asks for the reply.
"""

import json

import wit_world
from wit_world import Answer

from tidegate import Table, enqueue, send

DECLINED = 402

ORDERS = Table("orders")
CHARGES = Table("charges")


class WitWorld(wit_world.WitWorld):
    def pay(self, order: str, card: str, cents: int) -> bool:
        if ORDERS.get(order, {}).get("state") in ("charging", "paid"):
            return False
        request = {"card": card, "cents": cents}
        tid = enqueue("charge", request, destinations=["PAYMENTS"], reply_to={"function": "checkout.charged"})
        CHARGES.put(tid, order)
        ORDERS.put(order, {"state": "charging"})
        return True

    def charged(self, tid: str, results: list[Answer]) -> None:
        order, answer = CHARGES.get(tid), results[0]
        CHARGES.delete(tid)
        body = json.loads(answer.body)
        if answer.status == DECLINED:
            ORDERS.put(order, {"state": "declined", "reason": body["reason"]})
        else:
            ORDERS.put(order, {"state": "paid", "charge": body["id"]})
            send("receipts", {"order": order, "charge": body["id"]})
