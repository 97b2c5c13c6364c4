"""Runs a tagger or a classifier for `fewlabel serve`, and returns the service's reply objects."""

import contextlib
from collections.abc import Sequence
from typing import Any

from fewlabel.classify.classifier import Classifier
from fewlabel.crf.extraction import Extractor
from fewlabel.crf.model import Model, given_spans
from fewlabel.formats.texts import class_string
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.threads import run_shards
from fewlabel.text.documents import Document, batches
from fewlabel.web.service_messages import Class, Entities, Entity, Form, Labels


def _document(number: int, item: str | Form) -> Document:
    if isinstance(item, str):
        return Document(item, number)
    fixed, rejected = (
        given_spans([(span.start, span.end, span.label) for span in spans], item.text)
        for spans in (item.fixed, item.rejected)
    )
    return Document(item.text, number, fixed, rejected=rejected)


class ServedModel:
    """A method that is meant for the other kind of model raises `InputError`."""

    def __init__(self, model: Model | Classifier, threads: int) -> None:
        self._model, self._threads = model, threads
        if isinstance(model, Model):
            self.kind, self.types = "tagger", model.types
            self.has_encoder = bool(model.parameters.encoder)
        else:
            self.kind, self.types = "classifier", model.names
            self.has_encoder = bool(model.featuriser.encoder)

    def _tagger(self) -> Model:
        if not isinstance(self._model, Model):
            raise InputError("this model classifies whole texts; use /classify")
        return self._model

    def extract(
        self, items: Sequence[str | Form], once: Sequence[str] = (), split: str | None = None
    ) -> list[Entities]:
        corrected = any(isinstance(item, Form) for item in items)
        extractor = Extractor.of(self._tagger().parameters, once, split, corrected)
        parts = list(batches(_document(*pair) for pair in enumerate(items)))
        results = run_shards(lambda k: extractor.find(parts[k])[1], len(parts), self._threads)
        return [
            Entities(
                [
                    Entity(start, end, label, text, round(score or 0, 4))
                    for start, end, label, text, score, _ in spans
                ]
            )
            for part in results
            for spans in part
        ]

    def tag(self, sequences: Sequence[Any], fixed: Any = None) -> list[Labels]:
        return list(map(Labels, self._tagger().tag(sequences, fixed)))

    def classify(self, texts: Sequence[str]) -> list[Class]:
        """Return each text's class as a string, even if the model's classes are numbers."""
        if isinstance(self._model, Model):
            raise InputError("this model finds spans; use /extract or /tag")
        return [
            Class(class_string(label), score)
            for label, score in self._model.classify(texts, self._threads)
        ]

    def warm_up(self) -> None:
        """Load the compiled kernels now, so that the first caller does not wait for them."""
        for work in (self.extract, self.classify, lambda texts: self.tag([texts])):
            with contextlib.suppress(InputError):
                work(["Nam ở Huế, 北京."] * 70)
