"""The service's OpenAPI document."""

from collections.abc import Sequence
from importlib import metadata
from typing import Any, NamedTuple

import msgspec

from fewlabel.web.messages import MOST_BYTES, MOST_ITEMS, Refusal

_REFUSALS = {"401": "The token is missing or wrong", "413": "Past a limit", "422": "A bad request"}


class Route(NamedTuple):
    path: str
    summary: str
    reply: Any
    request: Any = None  # With one, it is a POST.
    example: Any = None
    has_batches: bool = False


def describe(routes: Sequence[Route], has_token: bool) -> dict[str, Any]:
    kinds = [Refusal, *(kind for route in routes for kind in (route.reply, route.request) if kind)]
    schemas, components = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    schema_of = dict(zip(kinds, schemas, strict=True))

    def content(schema: Any, **more: Any) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schema, **more}}}

    def operation(route: Route) -> dict[str, Any]:
        reply = schema_of[route.reply]
        if route.has_batches:
            results = {"results": {"type": "array", "items": reply}}
            reply = {
                "oneOf": [reply, {"type": "object", "properties": results, "required": ["results"]}]
            }
        responses = {"200": {"description": "The result", **content(reply)}}
        if not route.request:
            return {"get": {"summary": route.summary, "responses": responses}}
        responses |= {
            code: {"description": why, **content(schema_of[Refusal])}
            for code, why in _REFUSALS.items()
        }
        body = {"required": True, **content(schema_of[route.request], example=route.example)}
        return {"post": {"summary": route.summary, "requestBody": body, "responses": responses}}

    about = (
        "A batch gives `results`, in its own order. "
        f"A request may have {MOST_BYTES:,} bytes and {MOST_ITEMS:,} texts or sequences."
    )
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "fewlabel",
            "version": metadata.version("fewlabel"),
            "description": about,
        },
        "paths": {route.path: operation(route) for route in routes},
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if has_token else [],
    }
