"""The Starlette application that both servers start from: JSON bodies, errors and static files."""

import traceback
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from fewlabel.formats.annotations.json_lines import encoded
from fewlabel.runtime.errors import InputError, TooBigError, log

STATIC = Path(__file__).with_name("static")


def reply(result: Any, status: int = 200) -> Response:
    return Response(encoded(result), status, media_type="application/json")


def parse[Body](body: bytes, kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"this is not the JSON that was expected: {error}") from None
    except RecursionError:
        raise InputError("this JSON is nested too deeply") from None


def error_reply(detail: str, status: int) -> Response:
    return reply({"detail": detail}, status)


class _LogFailures:
    """Answers an unexpected error with status 500, and logs its type and traceback.

    The error's message is never logged, because it may quote a user's text.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, send)
        except ClientDisconnect:
            pass
        except Exception as error:
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.warning(f"{type(error).__name__} in\n{frames}")
            await error_reply("the server failed; see its terminal", 500)(scope, receive, send)


async def _http_error(_request: Request, error: Any) -> Response:
    """Send Starlette's own errors, such as 404, as JSON like all the others."""
    response = error_reply(error.detail, error.status_code)
    response.headers.update(error.headers or {})
    return response


def make_app(page: str, statuses: dict[type[Exception], int]) -> Starlette:
    """Return an application that serves the HTML file `page` at its root.

    `statuses` gives the HTTP status for each further kind of error that its routes may raise.
    """
    app = Starlette(exception_handlers={HTTPException: _http_error})
    for kind, status in ((InputError, 422), (TooBigError, 413), *statuses.items()):

        async def refuse(_request: Request, error: Exception, status: int = status) -> Response:
            return error_reply(str(error), status)

        app.add_exception_handler(kind, refuse)
    app.add_middleware(_LogFailures)
    app.add_route("/", html_page(page))
    app.mount("/static", StaticFiles(directory=STATIC))
    return app


def html_page(name: str) -> Callable[[Request], Awaitable[Response]]:
    async def page(_request: Request) -> Response:
        return Response((STATIC / name).read_bytes(), media_type="text/html")

    return page
