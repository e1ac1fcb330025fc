"""Stock that orders draw on and that reorders itself when it runs low.

Upload it as `inventory`, the name by which it enqueues its own function.
"""

from collections import Counter

import wit_world
from wit_world import Line, Outcome

from tidegate import Table, enqueue, fail, log

LOW = 5
FULL = 20

STOCK = Table("stock")
PURCHASES = Table("purchases")


class WitWorld(wit_world.WitWorld):
    def receive(self, item: str, quantity: int) -> int:
        stock: int = STOCK.get(item, 0) + quantity
        STOCK.put(item, stock)
        PURCHASES.delete(item)
        return stock

    def reserve(self, order: str, lines: list[Line]) -> Outcome:
        wanted: Counter[str] = Counter()
        for line in lines:
            wanted[line.item] += line.quantity

        left = {}
        for item, quantity in wanted.items():
            stock = STOCK.get(item)
            if stock is None:
                raise fail(f"order {order} names the unknown item {item}")
            if stock < quantity:
                # A refusal is an answer and commits, so nothing may be written before this point.
                log(f"order {order} wants {quantity} of {item}, and there are {stock}")
                return Outcome.OUT_OF_STOCK
            left[item] = stock - quantity

        for item, stock in left.items():
            STOCK.put(item, stock)
            if stock < LOW:
                enqueue("inventory.reorder", {"item": item}, queues=["PURCHASING"])
        return Outcome.RESERVED

    def reorder(self, item: str) -> None:
        stock = STOCK.get(item, 0)
        if stock < LOW:
            PURCHASES.put(item, FULL - stock)

    def purchases(self) -> list[tuple[str, int]]:
        return list(PURCHASES.scan())
