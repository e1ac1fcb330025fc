"""Requests to the Tidegate that TIDEGATE_URL and TIDEGATE_TOKEN name."""

import json
import os
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen


def post(path: str, body: object) -> Any:
    """Raises unless the answer is a success. It is safe to start the program again after any error."""
    headers = {"Authorization": f"Bearer {os.environ['TIDEGATE_TOKEN']}", "Content-Type": "application/json"}
    request = Request(f"{os.environ['TIDEGATE_URL']}/v1/{path}", json.dumps(body).encode(), headers)
    try:
        with urlopen(request, timeout=60) as answer:
            return json.load(answer)
    except HTTPError as refusal:
        raise RuntimeError(f"{path}: {refusal.code} {refusal.read().decode()}") from None
