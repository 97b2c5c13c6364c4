"""What every request must pass: its host, its origin, the token, and the limit on its size."""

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
    """A bearer token; or the password of basic authentication, which is all that some can send."""
    kind, _, value = authorization.partition(b" ")
    if kind.lower() == b"basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip()


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    token: str | None
    local: bool  # Whether it listens on loopback alone. Then no other name may lead to it.
    is_public: Callable[
        [str], bool
    ]  # Whether a path holds nothing of the user's, and needs no token.
    most_bytes: Callable[[str], int]

    def _too_long(self, path: str) -> str:
        return f"a request may have {self.most_bytes(path):,} bytes; send it in parts"

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers, path = dict(scope["headers"]), scope["path"]
        host, origin = headers.get(b"host", b""), headers.get(b"origin")
        name = (host if host.endswith(b"]") else host.rsplit(b":", 1)[0]).decode("latin-1")
        if self.local and not is_loopback(name):
            return 403, "this server answers only to localhost and its addresses"
        if origin is not None and origin.partition(b"://")[2] != host:
            return 403, "pages from elsewhere may not use this server"
        if self.token and not (scope["method"] == "GET" and self.is_public(path)):
            offered = _offered_token(headers.get(b"authorization", b""))
            if not hmac.compare_digest(offered, self.token.encode()):
                return (
                    401,
                    "the token is missing or wrong; send it as `Authorization: Bearer TOKEN`",
                )
        if int(headers.get(b"content-length", 0)) > self.most_bytes(path):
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
            if received > self.most_bytes(scope["path"]):
                raise HTTPException(413, self._too_long(scope["path"]))
            return message

        async def marked_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        if refusal := self._refusal(scope):
            await JSONResponse({"detail": refusal[1]}, refusal[0])(scope, receive, marked_send)
        else:
            await self.app(scope, limited_receive, marked_send)
