"""An in-memory host, so that a module's tests need no server and no Wasm.

Units commit and back out as they do on a server; limits and argument checks are not simulated.
"""

import json
from collections.abc import Callable
from typing import Any, TypeVar
from unittest.mock import patch

from wit_world.imports import tables, unit

T = TypeVar("T")


class Host:
    def __init__(self) -> None:
        self.rows: dict[tuple[str, str], bytes] = {}
        self.enqueued: list[Any] = []
        self.log: list[str] = []
        self.tid = "unit"
        self.attempt = 1
        self.principal = "test"
        self.origin: str | None = None

    def run(self, function: Callable[[], T]) -> T:
        """Runs `function` as one unit. If it raises, only its log is kept."""
        rows, enqueued = dict(self.rows), list(self.enqueued)
        self.log = []

        def enqueue(document: str) -> str:
            enqueued.append(json.loads(document))
            return str(enqueued[-1].get("tid", f"{self.tid}-{len(enqueued)}"))

        def scan(table: str, prefix: str, after: str | None, limit: int) -> list[tuple[str, bytes]]:
            keys = sorted(key for name, key in rows if name == table and key.startswith(prefix))
            return [(key, rows[table, key]) for key in keys if after is None or key > after][:limit]

        with (
            patch.multiple(
                tables,
                get=lambda table, key: rows.get((table, key)),
                put=lambda table, key, value: rows.update({(table, key): value}),
                delete=lambda table, key: rows.pop((table, key), None),
                scan=scan,
            ),
            patch.multiple(
                unit,
                tid=lambda: self.tid,
                attempt=lambda: self.attempt,
                principal=lambda: self.principal,
                origin=lambda: self.origin,
                enqueue=enqueue,
                log=self.log.append,
            ),
        ):
            result = function()
        self.rows, self.enqueued = rows, enqueued
        return result

    def get(self, table: str, key: str) -> Any:
        """A committed row, or None."""
        return json.loads(self.rows.get((table, key), b"null"))
