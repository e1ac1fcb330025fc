"""Runs the module's functions against the in-memory host."""

import unittest

from componentize_py_types import Err
from wit_world import Line, Outcome

from app import WitWorld
from fake_host import Host
from tidegate import fail

module = WitWorld()


class Inventory(unittest.TestCase):
    def setUp(self) -> None:
        self.host = Host()
        self.host.run(lambda: (module.receive("bolt", 10), module.receive("nut", 10)))

    def reserve(self, *lines: Line) -> Outcome:
        return self.host.run(lambda: module.reserve("o1", list(lines)))

    def test_an_item_that_runs_low_is_reordered_until_it_arrives(self) -> None:
        self.assertEqual(self.reserve(Line("bolt", 8), Line("nut", 1)), Outcome.RESERVED)
        call = {"function": "inventory.reorder", "args": {"item": "bolt"}}
        self.assertEqual(self.host.enqueued, [{"calls": [call], "queues": ["PURCHASING"]}])
        self.host.run(lambda: module.reorder("bolt"))
        self.assertEqual(self.host.run(module.purchases), [("bolt", 18)])
        self.assertEqual(self.host.run(lambda: module.receive("bolt", 18)), 20)
        self.assertEqual(self.host.run(module.purchases), [])

    def test_an_order_that_cannot_be_filled_takes_nothing(self) -> None:
        self.assertEqual(self.reserve(Line("nut", 1), Line("bolt", 6), Line("bolt", 6)), Outcome.OUT_OF_STOCK)
        self.assertEqual([self.host.get("stock", item) for item in ("bolt", "nut")], [10, 10])
        self.assertEqual(self.host.log, ["order o1 wants 12 of bolt, and there are 10"])

    def test_an_unknown_item_fails(self) -> None:
        with self.assertRaises(Err) as raised:
            self.reserve(Line("rivet", 1))
        self.assertEqual(raised.exception, fail("order o1 names the unknown item rivet"))
