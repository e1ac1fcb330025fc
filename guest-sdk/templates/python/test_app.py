"""Runs the module's functions against the in-memory host."""

import unittest

from componentize_py_types import Err

from app import WitWorld
from fake_host import Host
from tidegate import fail

module = WitWorld()


class Greeting(unittest.TestCase):
    def test_visits_are_counted(self) -> None:
        host = Host()
        host.run(lambda: module.greet("Ada"))
        self.assertEqual(host.run(lambda: module.greet("Ada")), "Hello, Ada! This is visit 2.")
        self.assertEqual(host.get("visits", "Ada"), {"count": 2})

    def test_an_empty_name_fails(self) -> None:
        with self.assertRaises(Err) as raised:
            Host().run(lambda: module.greet(""))
        self.assertEqual(raised.exception, fail("the name is empty"))
