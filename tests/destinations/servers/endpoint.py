"""A web or mail server for the tests to deliver to. It appends each arrival to the file `arrivals`, as JSON.

A body that is a JSON object with `answers` says what its first, second and later arrivals get; the last one repeats.
Usage: endpoint.py SCHEME PORT, in a folder that holds `server.pem` if TLS is wanted.
"""

import asyncio
import contextlib
import email
import email.policy
import json
import os
import ssl
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session

seen: Counter[str] = Counter()
lock = threading.Lock()


def arrive(key: str, body: str, arrival: dict[str, Any]) -> dict[str, Any]:
    """Records an arrival, and returns the answer that its body asks for."""
    with lock, open("arrivals", "a") as arrivals:
        print(json.dumps({"key": key, "body": body, **arrival}), file=arrivals)
        earlier = seen[key]
        seen[key] += 1
    answers: list[dict[str, Any]] = [{}]
    with contextlib.suppress(ValueError, TypeError, KeyError):
        answers = json.loads(body)["answers"]
    return answers[min(earlier, len(answers) - 1)]


def charge(key: str, card: str) -> dict[str, Any]:
    """A payment service: one charge for each key. The first answer for the card `slow` is lost."""
    if card == "expired":
        return {"status": 402, "body": json.dumps({"reason": "the card has expired"})}
    return {"status": 201, "body": json.dumps({"id": f"charge-{key}"}), "hang": card == "slow" and seen[key] == 1}


class Web(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode(errors="backslashreplace")
        key, headers = self.headers.get("idempotency-key", ""), {k.lower(): v for k, v in self.headers.items()}
        answer = arrive(key, body, {"method": self.command, "path": self.path, "headers": headers})
        if self.path == "/charges":
            answer = charge(key, json.loads(body)["card"])
        elif self.path == "/private" and headers.get("authorization") != "Bearer sesame":
            answer = {"status": 401}
        if answer.get("hang"):
            threading.Event().wait()
        if answer.get("cut"):
            self.close_connection = True
            return
        reply = answer.get("body", "").encode(answer.get("encoding", "utf-8"))
        self.send_response(answer.get("status", 200))
        for name, value in {"content-length": len(reply), **answer.get("headers", {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply)

    do_OPTIONS = do_POST = do_PUT = serve

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Mail:
    async def handle_RCPT(self, _: SMTP, __: Session, envelope: Envelope, address: str, options: list[str]) -> str:
        if address.startswith("nobody@"):
            return "550 no such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _: SMTP, session: Session, envelope: Envelope) -> str:
        mail = email.message_from_bytes(envelope.original_content or b"", policy=email.policy.default)
        text: Any = mail.get_body()
        parts: Any = mail.iter_attachments()
        arrival = {
            "headers": {name.lower(): str(value) for name, value in mail.items()},
            "recipients": envelope.rcpt_tos,
            "authenticated": bool(session.authenticated),
            "type": text.get_content_type(),
            "files": [[it.get_filename(), it.get_content_type(), it.get_payload(decode=True).hex()] for it in parts],
        }
        answer = arrive(mail["message-id"], text.get_content(), arrival)
        if answer.get("hang"):
            await asyncio.Event().wait()
        return f"{answer.get('status', 250)} as asked"


def authenticate(_: SMTP, __: Session, ___: Envelope, mechanism: str, login: LoginPassword) -> AuthResult:
    return AuthResult(success=login == (b"ann", "sésame".encode()), handled=False)


async def serve_mail(port: int, tls: ssl.SSLContext | None, from_the_start: bool) -> None:
    def session() -> SMTP:
        starttls = None if from_the_start else tls
        guarded = starttls is not None
        return SMTP(
            Mail(),
            hostname="mail.test",
            tls_context=starttls,
            require_starttls=guarded,
            auth_required=guarded,
            auth_require_tls=guarded,
            authenticator=authenticate,
        )

    loop = asyncio.get_running_loop()
    server = await loop.create_server(session, "127.0.0.1", port, reuse_port=True, ssl=tls if from_the_start else None)
    print("ready", flush=True)
    await server.serve_forever()


def serve_web(port: int, tls: ssl.SSLContext | None) -> None:
    ThreadingHTTPServer.allow_reuse_port = True
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", port), Web)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    print("ready", flush=True)
    server.serve_forever()


def main(scheme: str, port: str) -> None:
    tls = None
    if os.path.exists("server.pem"):
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain("server.pem")
    if scheme.startswith("http"):
        serve_web(int(port), tls)
    else:
        asyncio.run(serve_mail(int(port), tls, scheme == "smtps"))


main(*sys.argv[1:])
