"""A guest that reaches for what WASI offers: clocks, environment, files, sockets and HTTP.

The end-to-end tests use it to show what the sandbox grants, refuses and limits.
"""

import encodings.idna  # noqa: F401  Sockets load it late, and only what is imported here is built in.
import os
import socket
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import monotonic_clock, outgoing_handler, streams, types

METHODS: dict[str, types.Method] = {
    "GET": types.Method_Get(),
    "HEAD": types.Method_Head(),
    "POST": types.Method_Post(),
    "PUT": types.Method_Put(),
    "PATCH": types.Method_Patch(),
    "DELETE": types.Method_Delete(),
}
SCHEMES: dict[str, types.Scheme] = {"http": types.Scheme_Http(), "https": types.Scheme_Https()}


class Actions(exports.Actions):
    def sleep(self, millis: int) -> None:
        time.sleep(millis / 1000)

    def span(self, millis: int) -> tuple[int, int]:
        before = time.time_ns()
        self.sleep(millis)
        return before // 1_000_000, time.time_ns() // 1_000_000

    def env(self, name: str) -> str | None:
        return os.environ.get(name)

    def say(self, out: str, err: str) -> None:
        print(out, flush=True)
        print(err, file=sys.stderr, flush=True)

    def read_file(self, path: str) -> str:
        try:
            return Path(path).read_text(encoding="utf-8")
        except (OSError, ValueError) as error:
            raise Err(str(error)) from error

    def connect(self, host: str, port: int) -> None:
        try:
            socket.create_connection((host, port)).close()
        except (OSError, ValueError) as error:
            raise Err(str(error)) from error

    def fetch(self, method: str, url: str) -> tuple[int, str]:
        try:
            response = send(method, url)
            return response.status(), read_body(response)
        except Err as error:
            raise Err(repr(error.value)) from error
        except ValueError as error:
            raise Err(str(error)) from error

    def leak_handles(self) -> None:
        kept = []
        while True:
            kept.append(monotonic_clock.subscribe_duration(10**12))

    def leak_headers(self) -> None:
        # The value is held once here and once for each set on the host, where only the server can count it.
        value = b"x" * 16 * 1024
        kept = []
        while True:
            kept.append(types.Fields.from_list([("x-padding", value)]))


def send(method: str, url: str) -> types.IncomingResponse:
    parts = urlsplit(url)
    request = types.OutgoingRequest(types.Fields())
    request.set_method(METHODS.get(method, types.Method_Other(method)))
    request.set_scheme(SCHEMES.get(parts.scheme, types.Scheme_Other(parts.scheme)))
    request.set_authority(parts.netloc)
    request.set_path_with_query((parts.path or "/") + (f"?{parts.query}" if parts.query else ""))
    types.OutgoingBody.finish(request.body(), None)
    pending = outgoing_handler.handle(request, None)
    while (answer := pending.get()) is None:
        with pending.subscribe() as ready:
            ready.block()
    if isinstance(answer, Err):
        raise answer
    if isinstance(answer.value, Err):
        raise answer.value
    return answer.value.value


def read_body(response: types.IncomingResponse) -> str:
    received = bytearray()
    with response.consume() as body, body.stream() as stream:
        try:
            while True:
                received += stream.blocking_read(64 * 1024)
        except Err as error:
            if not isinstance(error.value, streams.StreamError_Closed):
                raise
    return received.decode(errors="replace")
