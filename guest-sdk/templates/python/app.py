"""The functions that `wit/world.wit` declares.

Returning commits a function's writes, and raising backs them out. Import at the top: only that is built in.
"""

import wit_world

from tidegate import Table, fail, log

VISITS = Table("visits")


class WitWorld(wit_world.WitWorld):
    def greet(self, name: str) -> str:
        if not name:
            raise fail("the name is empty")
        count = VISITS.get(name, {"count": 0})["count"] + 1
        VISITS.put(name, {"count": count})
        log(f"greeted {name}")
        return f"Hello, {name}! This is visit {count}."
