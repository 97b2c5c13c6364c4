"""Builds the OpenAPI document of `fewlabel serve` from its routes and their message types."""

from collections.abc import Sequence
from importlib import metadata
from typing import Any, NamedTuple

import msgspec

from fewlabel.web.service_messages import MAX_BYTES, MAX_ITEMS, Refusal

_REFUSALS = {
    "401": "The token is missing or wrong",
    "413": "The request is too large",
    "422": "The request is not valid",
}


class Route(NamedTuple):
    path: str
    summary: str
    reply: Any
    request: Any = None  # The body's type. A route with a body is a POST, and any other is a GET.
    example: Any = None
    has_batches: bool = False  # Whether the reply may also be a list, under `results`.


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
        "The reply to a batch lists `results` in the order of the request. "
        f"A request may have {MAX_BYTES:,} bytes and {MAX_ITEMS:,} texts or sequences."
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
