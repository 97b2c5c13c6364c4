"""What the two servers share: JSON in and out, errors as statuses, static files, and listening."""

import os
import socket
import sys
import traceback
import urllib.parse
from pathlib import Path
from typing import Any

import msgspec
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from fewlabel.formats.annotations.json_lines import encoded
from fewlabel.runtime.errors import InputError, TooBigError, log

STATIC = Path(__file__).with_name("static")
MOST_CONNECTIONS = 1000
_SHORTEST_TOKEN = 16


def reply(result: Any, status: int = 200) -> Response:
    return Response(encoded(result), status, media_type="application/json")


def parse[Body](body: bytes, kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"this is not the JSON that was expected: {error}") from None
    except RecursionError:
        raise InputError("this JSON is nested too deeply") from None


class _Failures:
    """Logs where a fault arose but not its message, which may quote a user's text."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            await self._app(scope, receive, send)
        except ClientDisconnect:
            pass
        except Exception as error:
            log.warning(
                f"{type(error).__name__} in\n{''.join(traceback.format_tb(error.__traceback__))}"
            )
            await reply({"detail": "the server failed; see its terminal"}, 500)(
                scope, receive, send
            )


def make_app(page: str, statuses: dict[type[Exception], int]) -> FastAPI:
    """With `page` at its root. FastAPI's own docs are off: they load from other hosts."""
    app = FastAPI(docs_url=None, redoc_url=None, openapi_url=None)
    for kind, status in ((InputError, 422), (TooBigError, 413), *statuses.items()):

        async def refuse(_request: Request, error: Exception, status: int = status) -> Response:
            return reply({"detail": str(error)}, status)

        app.add_exception_handler(kind, refuse)
    app.add_middleware(_Failures)
    app.add_route("/", html_page(page))
    app.mount("/static", StaticFiles(directory=STATIC))
    return app


def html_page(name: str) -> Any:
    async def page(_request: Request) -> Response:
        return Response((STATIC / name).read_bytes(), media_type="text/html")

    return page


def given_token() -> str | None:
    """From the environment, since other users of a computer can read a command line."""
    token = os.environ.get("FEWLABEL_TOKEN") or None
    if token and not (
        len(token) >= _SHORTEST_TOKEN
        and token.isascii()
        and token.isprintable()
        and " " not in token
    ):
        raise InputError(
            f"FEWLABEL_TOKEN must be {_SHORTEST_TOKEN} or more ASCII characters with no space"
        )
    return token


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=MOST_CONNECTIONS)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise InputError(
            f"cannot listen on {host}, port {port} ({cause}); choose another with --port or --host"
        ) from None


def address_of(listener: socket.socket, token: str | None) -> str:
    """The token follows the #, so that a browser sends it nowhere by itself."""
    host, port = listener.getsockname()[:2]
    host = (
        socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    )
    return f"http://{host}:{port}/" + (
        f"#token={urllib.parse.quote(token, safe='')}" if token else ""
    )


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Until Ctrl-C. Nothing of a request is logged."""
    sys.setswitchinterval(0.001)  # A request must not queue long behind a thread that is training.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app,
        access_log=False,
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MOST_CONNECTIONS,
        timeout_graceful_shutdown=5,
    )
    uvicorn.Server(config).run([listener])
