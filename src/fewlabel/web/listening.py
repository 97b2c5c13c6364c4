"""Starts a server: reads its access token, opens its socket, and runs it under Uvicorn."""

import os
import socket
import sys
import urllib.parse

import uvicorn
from starlette.types import ASGIApp

from fewlabel.runtime.errors import InputError

_MAX_CONNECTIONS = 1000
_MIN_TOKEN_LENGTH = 16


def given_token() -> str | None:
    """Return the token from the environment, which other users cannot read as they can options."""
    token = os.environ.get("FEWLABEL_TOKEN") or None
    if token and not (
        len(token) >= _MIN_TOKEN_LENGTH
        and token.isascii()
        and token.isprintable()
        and " " not in token
    ):
        raise InputError(
            f"FEWLABEL_TOKEN must be {_MIN_TOKEN_LENGTH} or more ASCII characters with no space"
        )
    return token


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=_MAX_CONNECTIONS)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise InputError(
            f"cannot listen on {host}, port {port} ({cause}); choose another with --port or --host"
        ) from None


def address_of(listener: socket.socket, token: str | None) -> str:
    """Return the server's URL. The token goes after the #, which browsers never send."""
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    elif ":" in host:
        host = f"[{host}]"
    fragment = f"#token={urllib.parse.quote(token, safe='')}" if token else ""
    return f"http://{host}:{port}/{fragment}"


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until Ctrl-C, without logging any request."""
    sys.setswitchinterval(0.001)  # So that a request never waits long for a training thread.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app,
        access_log=False,
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_graceful_shutdown=5,
    )
    uvicorn.Server(config).run([listener])
