"""Tidegate's host functions with JSON for values.

`wit_world.imports.unit` and `wit_world.imports.tables` have them all as `wit/deps/host.wit` declares them.
"""

import json
from collections.abc import Iterator
from typing import Any

from componentize_py_types import Err
from wit_world.imports import tables, unit

PAGE_SIZE = 64


def fail(message: str) -> Exception:
    """Raise this to back the unit out and wait for an operator."""
    return Err(unit.Failure_Fail(message))


def retry(message: str) -> Exception:
    """Raise this to back the unit out and have it tried again later."""
    return Err(unit.Failure_Retry(message))


def log(message: str) -> None:
    """Adds a line to the unit's log, which is kept even if the unit backs out."""
    unit.log(message)


def enqueue(function: str, args: dict[str, Any], **fields: Any) -> str:
    """Adds a unit and returns its TID. `fields` are those of the unit document, such as `queues`."""
    return _hand_over({"calls": [{"function": function, "args": args}], **fields})


def send(pipeline: str, document: Any, **fields: str) -> str:
    """Sends a string as text, or any other value as JSON, into a pipeline and returns its TID. Takes a `tid`."""
    return _hand_over({"pipeline": pipeline, "document": document, **fields})


def _hand_over(fields: dict[str, Any]) -> str:
    try:
        return unit.enqueue(json.dumps(fields))
    except Err as refusal:
        raise fail(refusal.value) from refusal


class Table:
    """A table of the tenant. Writes commit with the unit, and reads see the unit's own writes."""

    def __init__(self, name: str) -> None:
        self.name = name

    def get(self, key: str, default: Any = None) -> Any:
        value = tables.get(self.name, key)
        return default if value is None else json.loads(value)

    def put(self, key: str, value: Any) -> None:
        tables.put(self.name, key, json.dumps(value, separators=(",", ":"), allow_nan=False).encode())

    def delete(self, key: str) -> None:
        tables.delete(self.name, key)

    def scan(self, prefix: str = "") -> Iterator[tuple[str, Any]]:
        """The keys and values of the rows whose key starts with `prefix`, in key order."""
        after = None
        while page := tables.scan(self.name, prefix, after, PAGE_SIZE):
            yield from ((key, json.loads(value)) for key, value in page)
            after = page[-1][0]
