"""Checks every request's host, origin, token and size, and adds security headers to the reply."""

import base64
import contextlib
import functools
import hmac
import ipaddress
from collections.abc import Callable
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]


@functools.lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def _offered_token(authorization: bytes) -> bytes:
    """Return the bearer token, or the password from clients that only have basic authentication."""
    kind, _, value = authorization.partition(b" ")
    if kind.lower() == b"basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip()


@dataclass(frozen=True)
class Guard:
    """Wraps an application. Starlette's own size limit is not used: its reply names no limit."""

    app: ASGIApp
    token: str | None
    local: bool  # If it listens only on loopback, other host names are refused (DNS rebinding).
    is_public: Callable[[str], bool]  # Whether a path holds no user data, and needs no token.
    max_bytes: Callable[[str], int]

    def _too_long(self, path: str) -> str:
        return f"a request may have {self.max_bytes(path):,} bytes; send it in parts"

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers, path = dict(scope["headers"]), scope["path"]
        host, origin = headers.get(b"host", b""), headers.get(b"origin")
        name = (host if host.endswith(b"]") else host.rsplit(b":", 1)[0]).decode("latin-1")
        if self.local and not is_loopback(name):
            return 403, "this server answers only to localhost and its addresses"
        if origin is not None and origin.partition(b"://")[2] != host:
            return 403, "pages from other sites may not use this server"
        if self.token and not (scope["method"] == "GET" and self.is_public(path)):
            offered = _offered_token(headers.get(b"authorization", b""))
            if not hmac.compare_digest(offered, self.token.encode()):
                return (
                    401,
                    "the token is missing or wrong; send it as `Authorization: Bearer TOKEN`",
                )
        if int(headers.get(b"content-length", 0)) > self.max_bytes(path):
            return 413, self._too_long(path)
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        received = 0

        async def limited_receive() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self.max_bytes(scope["path"]):
                raise HTTPException(413, self._too_long(scope["path"]))
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        if refusal := self._refusal(scope):
            await JSONResponse({"detail": refusal[1]}, refusal[0])(
                scope, receive, send_with_headers
            )
        else:
            await self.app(scope, limited_receive, send_with_headers)
