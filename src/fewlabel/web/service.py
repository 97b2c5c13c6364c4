"""The routes of `fewlabel serve`."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import anyio
from fastapi import Request, Response
from starlette.types import ASGIApp

from fewlabel.classify.classifier import Classifier
from fewlabel.crf.extraction import Extractor
from fewlabel.crf.model import Model, given_spans
from fewlabel.formats.texts import class_string
from fewlabel.runtime.errors import InputError, TooBigError
from fewlabel.runtime.threads import run_shards
from fewlabel.text.documents import Document, batches
from fewlabel.web import label_studio, messages
from fewlabel.web.batching import Batcher
from fewlabel.web.guard import Guard
from fewlabel.web.messages import MOST_BYTES, MOST_ITEMS, Class, Entities, Entity, Form, Labels
from fewlabel.web.openapi import Route, describe
from fewlabel.web.plumbing import html_page, make_app, parse, reply

_SMALL_BYTES = 4096
_PUBLIC = ("/", "/docs", "/health", "/openapi.json")


def _items(one: Any, many: list[Any] | None, names: str) -> list[Any]:
    if (one is None) == (many is None):
        raise InputError(f"give either {names}")
    if many and len(many) > MOST_ITEMS:
        raise TooBigError(
            f"a batch may have {MOST_ITEMS:,} items, and this has {len(many):,}; send it in parts"
        )
    return [one] if many is None else many


def _document(number: int, item: str | Form) -> Document:
    if isinstance(item, str):
        return Document(item, number)
    fixed, rejected = (
        given_spans([(each.start, each.end, each.label) for each in own], item.text)
        for own in (item.fixed, item.rejected)
    )
    return Document(item.text, number, fixed, rejected=rejected)


class Service:
    """From requests to results. Each kind of model answers its own."""

    def __init__(self, model: Model | Classifier, threads: int) -> None:
        self.model, self._threads = model, threads
        self.kind = "tagger" if isinstance(model, Model) else "classifier"
        self.types = model.types if isinstance(model, Model) else model.names
        self.is_quick = not (
            model.parameters if isinstance(model, Model) else model.featuriser
        ).encoder

    def _tagger(self) -> Model:
        if not isinstance(self.model, Model):
            raise InputError("this model classifies whole texts; use /classify")
        return self.model

    def extract(
        self, items: Sequence[str | Form], once: Sequence[str] = (), split: str | None = None
    ) -> list[Entities]:
        corrected = any(isinstance(item, Form) for item in items)
        extractor = Extractor.of(self._tagger().parameters, once, split, corrected)
        parts = list(batches(_document(*pair) for pair in enumerate(items)))
        return [
            Entities(
                [
                    Entity(start, end, label, text, round(score or 0, 4))
                    for start, end, label, text, score, _ in spans
                ]
            )
            for found in run_shards(
                lambda k: extractor.find(parts[k])[1], len(parts), self._threads
            )
            for spans in found
        ]

    def tag(self, sequences: Sequence[Any], fixed: Any = None) -> list[Labels]:
        return list(map(Labels, self._tagger().tag(sequences, fixed)))

    def classify(self, texts: Sequence[str]) -> list[Class]:
        if isinstance(self.model, Model):
            raise InputError("this model finds spans; use /extract or /tag")
        return [
            Class(class_string(label), score)
            for label, score in self.model.classify(texts, self._threads)
        ]

    def warm_up(self) -> None:
        """Load the kernels now, and not while the first caller waits."""
        for work in (self.extract, self.classify, lambda texts: self.tag([texts])):
            with contextlib.suppress(InputError):
                work(["Nam ở Huế, 北京."] * 70)


def service_app(
    service: Service, version: str, token: str | None, local: bool, threads: int
) -> ASGIApp:
    app, routes, limiter = make_app("serve.html", {}), list[Route](), anyio.CapacityLimiter(threads)
    extract_one = Batcher(service.extract)
    tag_one = Batcher(service.tag)
    classify_one = Batcher(service.classify)

    def route(
        about: Route, kind: str | None = None
    ) -> Callable[[Callable[..., Awaitable[Any]]], None]:
        def add(handle: Callable[..., Awaitable[Any]]) -> None:
            async def endpoint(request: Request) -> Response:
                if not about.request:
                    return reply(await handle())
                body = await request.body()
                return reply(
                    await handle(
                        parse(body, about.request), service.is_quick and len(body) <= _SMALL_BYTES
                    )
                )

            app.add_route(about.path, endpoint, ["POST" if about.request else "GET"])
            routes.extend([about] * (kind in (None, service.kind)))

        return add

    async def in_thread(is_single: bool, work: Callable[..., list[Any]], *arguments: Any) -> Any:
        results = await anyio.to_thread.run_sync(work, *arguments, limiter=limiter)
        return results[0] if is_single else {"results": results}

    example = {"text": "Ông Nam ở Huế"}

    @route(
        Route(
            "/extract",
            "Find the entities in text",
            Entities,
            messages.ExtractRequest,
            example,
            True,
        ),
        "tagger",
    )
    async def extract(body: messages.ExtractRequest, is_small: bool) -> Any:
        items = _items(body.text, body.texts, "text or texts")
        if body.fixed or body.rejected:
            if body.text is None:
                raise InputError('in a batch, give a text its spans as {"text": …, "fixed": […]}')
            items = [Form(body.text, body.fixed, body.rejected)]
        elif is_small and body.text is not None and not (body.once or body.split):
            return await extract_one(body.text)
        return await in_thread(body.texts is None, service.extract, items, body.once, body.split)

    @route(
        Route(
            "/tag", "Label tokens", Labels, messages.TagRequest, {"tokens": ["Ông", "Nam"]}, True
        ),
        "tagger",
    )
    async def tag(body: messages.TagRequest, is_small: bool) -> Any:
        items = _items(body.tokens, body.sequences, "tokens or sequences")
        is_single = body.sequences is None
        if is_small and is_single and body.fixed is None:
            return await tag_one(body.tokens)
        fixed: Any = [body.fixed] if is_single and body.fixed is not None else body.fixed
        for labels in fixed or ():
            if not isinstance(labels, list) or any(isinstance(each, list) for each in labels):
                raise InputError(
                    "give `fixed` the shape of the tokens, with a string or null for each"
                )
        return await in_thread(is_single, service.tag, items, fixed)

    @route(
        Route(
            "/classify",
            "Give text a class",
            Class,
            messages.ClassifyRequest,
            {"text": "黄河在哪里"},
            True,
        ),
        "classifier",
    )
    async def classify(body: messages.ClassifyRequest, is_small: bool) -> Any:
        items = _items(body.text, body.texts, "text or texts")
        if is_small and body.text is not None:
            return await classify_one(body.text)
        return await in_thread(body.texts is None, service.classify, items)

    @route(Route("/health", "Whether it is up; it needs no token", messages.Health))
    async def health() -> Any:
        return {"status": "UP", "model_class": service.kind}

    @route(Route("/model", "What the model finds", messages.About))
    async def about() -> Any:
        return {"kind": service.kind, "types": service.types, "version": version}

    def target_of(config: str | None) -> label_studio.Target:
        return label_studio.find_target(
            config, "Labels" if service.kind == "tagger" else "Choices", tuple(service.types)
        )

    @route(
        Route(
            "/setup",
            "Label Studio: check a project's labelling config",
            dict[str, str],
            label_studio.Setup,
            {},
        )
    )
    async def setup(body: label_studio.Setup, _is_small: bool) -> Any:
        target_of(body.schema)
        return {"model_version": version}

    @route(
        Route(
            "/predict",
            "Label Studio: predictions for tasks",
            label_studio.Predictions,
            label_studio.Predict,
            {"tasks": [{"data": example}]},
        )
    )
    async def predict(body: label_studio.Predict, _is_small: bool) -> Any:
        target, tasks = target_of(body.label_config), _items(None, body.tasks, "tasks")
        texts = [label_studio.text_of(task, k, target.key) for k, task in enumerate(tasks)]
        found = await in_thread(
            False, service.extract if service.kind == "tagger" else service.classify, texts
        )
        return {
            "results": [label_studio.prediction(each, target, version) for each in found["results"]]
        }

    # Label Studio's other calls. Training is not done here, so its events are only acknowledged.
    document = describe(routes, token is not None)
    for path, method, result in (
        ("/openapi.json", "GET", document),
        ("/versions", "GET", {"versions": [version]}),
        ("/metrics", "GET", {}),
        ("/webhook", "POST", {"status": "ignored"}),
    ):

        async def constant(_request: Request, result: Any = result) -> Response:
            return reply(result)

        app.add_route(path, constant, [method])
    app.add_route("/docs", html_page("docs.html"))
    return Guard(
        app,
        token,
        local,
        lambda path: path in _PUBLIC or path.startswith("/static/"),
        lambda _path: MOST_BYTES,
    )
