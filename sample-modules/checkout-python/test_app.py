"""Runs the module's functions against the in-memory host."""

import unittest

from wit_world import Answer

from app import WitWorld
from fake_host import Host

module = WitWorld()


class Checkout(unittest.TestCase):
    def setUp(self) -> None:
        self.host = Host()
        self.assertTrue(self.pay())

    def pay(self) -> bool:
        return self.host.run(lambda: module.pay("o1", "card", 500))

    def test_a_paid_order_gets_a_receipt_and_no_second_charge(self) -> None:
        self.assertFalse(self.pay())
        self.host.run(lambda: module.charged("unit-1", [Answer(201, '{"id": "c1"}')]))
        self.assertFalse(self.pay())
        self.assertEqual(
            self.host.enqueued[1:], [{"pipeline": "receipts", "document": {"order": "o1", "charge": "c1"}}]
        )

    def test_a_declined_order_can_be_paid_again(self) -> None:
        self.host.run(lambda: module.charged("unit-1", [Answer(402, '{"reason": "expired"}')]))
        self.assertEqual(self.host.get("orders", "o1"), {"state": "declined", "reason": "expired"})
        self.assertTrue(self.pay())
