"""The routes of `fewlabel serve`: extraction, tagging, classification, and Label Studio's calls."""

from collections.abc import Awaitable, Callable
from typing import Any

import anyio
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from fewlabel.runtime.errors import InputError, TooBigError
from fewlabel.web import label_studio
from fewlabel.web import service_messages as messages
from fewlabel.web.app import html_page, make_app, parse, reply
from fewlabel.web.batching import Batcher
from fewlabel.web.guard import Guard
from fewlabel.web.openapi import Route, describe
from fewlabel.web.served_model import ServedModel
from fewlabel.web.service_messages import MAX_BYTES, MAX_ITEMS

type Handler = Callable[..., Awaitable[Any]]

_SMALL_BYTES = 4096  # A request up to this size costs less to answer than to pass to a thread.
_PUBLIC = ("/", "/docs", "/health", "/openapi.json")
_EXAMPLE = {"text": "Ông Nam ở Huế"}

_EXTRACT = Route(
    "/extract",
    "Find the entities in text",
    messages.Entities,
    messages.ExtractRequest,
    _EXAMPLE,
    has_batches=True,
)
_TAG = Route(
    "/tag",
    "Label tokens",
    messages.Labels,
    messages.TagRequest,
    {"tokens": ["Ông", "Nam"]},
    has_batches=True,
)
_CLASSIFY = Route(
    "/classify",
    "Classify text",
    messages.Class,
    messages.ClassifyRequest,
    {"text": "黄河在哪里"},
    has_batches=True,
)
_HEALTH = Route("/health", "Check that the server is up; this needs no token", messages.Health)
_MODEL = Route("/model", "Get the model's kind, types and version", messages.About)
_SETUP = Route(
    "/setup",
    "Label Studio: check a project's labelling config",
    dict[str, str],
    label_studio.Setup,
    {},
)
_PREDICT = Route(
    "/predict",
    "Label Studio: get predictions for tasks",
    label_studio.Predictions,
    label_studio.Predict,
    {"tasks": [{"data": _EXAMPLE}]},
)


def _items(one: Any, many: list[Any] | None, names: str) -> list[Any]:
    """Return the items of a request, which gives either one item or a batch."""
    if (one is None) == (many is None):
        raise InputError(f"give either {names}")
    if many and len(many) > MAX_ITEMS:
        raise TooBigError(
            f"a batch may have {MAX_ITEMS:,} items, and this has {len(many):,}; send it in parts"
        )
    return [one] if many is None else many


def _constant(result: Any) -> Handler:
    async def endpoint(_request: Request) -> Response:
        return reply(result)

    return endpoint


def service_app(
    model: ServedModel, version: str, token: str | None, local: bool, threads: int
) -> ASGIApp:
    """Return the web application. `local` says that it listens only on a loopback address."""
    app, limiter = make_app("serve.html", {}), anyio.CapacityLimiter(threads)
    extract_one, tag_one = Batcher(model.extract), Batcher(model.tag)
    classify_one = Batcher(model.classify)
    is_tagger = model.kind == "tagger"

    def post(route: Route) -> Callable[[Handler], None]:
        """Add a handler, which gets the parsed body and whether it may run in the event loop."""

        def add(handle: Handler) -> None:
            async def endpoint(request: Request) -> Response:
                body = await request.body()
                is_quick = not model.has_encoder and len(body) <= _SMALL_BYTES
                return reply(await handle(parse(body, route.request), is_quick))

            app.add_route(route.path, endpoint, ["POST"])

        return add

    async def in_thread(is_single: bool, work: Callable[..., list[Any]], *arguments: Any) -> Any:
        results = await anyio.to_thread.run_sync(work, *arguments, limiter=limiter)
        return results[0] if is_single else {"results": results}

    @post(_EXTRACT)
    async def extract(body: messages.ExtractRequest, is_quick: bool) -> Any:
        items = _items(body.text, body.texts, "text or texts")
        if body.fixed or body.rejected:
            if body.text is None:
                raise InputError('in a batch, give a text its spans as {"text": …, "fixed": […]}')
            items = [messages.Form(body.text, body.fixed, body.rejected)]
        elif is_quick and body.text is not None and not (body.once or body.split):
            return await extract_one(body.text)
        return await in_thread(body.texts is None, model.extract, items, body.once, body.split)

    @post(_TAG)
    async def tag(body: messages.TagRequest, is_quick: bool) -> Any:
        items = _items(body.tokens, body.sequences, "tokens or sequences")
        is_single = body.sequences is None
        if is_quick and is_single and body.fixed is None:
            return await tag_one(body.tokens)
        fixed: Any = [body.fixed] if is_single and body.fixed is not None else body.fixed
        for labels in fixed or ():
            if not isinstance(labels, list) or any(isinstance(each, list) for each in labels):
                raise InputError(
                    "give `fixed` the shape of the tokens, with a string or null for each"
                )
        return await in_thread(is_single, model.tag, items, fixed)

    @post(_CLASSIFY)
    async def classify(body: messages.ClassifyRequest, is_quick: bool) -> Any:
        items = _items(body.text, body.texts, "text or texts")
        if is_quick and body.text is not None:
            return await classify_one(body.text)
        return await in_thread(body.texts is None, model.classify, items)

    def target_of(config: str | None) -> label_studio.Target:
        control = "Labels" if is_tagger else "Choices"
        return label_studio.find_target(config, control, tuple(model.types))

    @post(_SETUP)
    async def setup(body: label_studio.Setup, _is_quick: bool) -> Any:
        target_of(body.schema)
        return {"model_version": version}

    @post(_PREDICT)
    async def predict(body: label_studio.Predict, _is_quick: bool) -> Any:
        target, tasks = target_of(body.label_config), _items(None, body.tasks, "tasks")
        texts = [label_studio.text_of(task, k, target.key) for k, task in enumerate(tasks)]
        batch = await in_thread(False, model.extract if is_tagger else model.classify, texts)
        return {
            "results": [label_studio.prediction(each, target, version) for each in batch["results"]]
        }

    # The other kind of model's routes only explain their refusal, so they are not documented.
    model_routes = [_EXTRACT, _TAG] if is_tagger else [_CLASSIFY]
    openapi = describe([*model_routes, _HEALTH, _MODEL, _SETUP, _PREDICT], token is not None)
    about = {"kind": model.kind, "types": model.types, "version": version}
    app.add_route(_HEALTH.path, _constant({"status": "UP", "model_class": model.kind}))
    app.add_route(_MODEL.path, _constant(about))
    app.add_route("/openapi.json", _constant(openapi))
    app.add_route("/docs", html_page("docs.html"))

    # Label Studio calls these too. This server never trains, so it ignores Label Studio's events.
    app.add_route("/versions", _constant({"versions": [version]}))
    app.add_route("/metrics", _constant({}))
    app.add_route("/webhook", _constant({"status": "ignored"}), ["POST"])
    return Guard(
        app,
        token,
        local,
        is_public=lambda path: path in _PUBLIC or path.startswith("/static/"),
        max_bytes=lambda _path: MAX_BYTES,
    )
