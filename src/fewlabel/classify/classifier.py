"""The trained text classifier: predicting with it, and saving and loading its file."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fewlabel.classify import firm_rules
from fewlabel.classify.calibration import softmax
from fewlabel.classify.features import Featuriser
from fewlabel.classify.svm import Linear, scores_of
from fewlabel.classify.voting import majority
from fewlabel.crf.loading import reporting_damage
from fewlabel.crf.model_file import is_string_list
from fewlabel.features.encoder import TextEncoder
from fewlabel.formats.arguments import texts_and_gaps
from fewlabel.formats.model_paths import require_model_path
from fewlabel.formats.models import container
from fewlabel.formats.models.container import require
from fewlabel.formats.texts import Text, class_string, settled
from fewlabel.runtime.arrays import F32, I64, U8, aligned_zeros, padded
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.files import PathLike, write_atomically
from fewlabel.runtime.threads import stream_map, thread_count
from fewlabel.text.documents import batches
from fewlabel.text.strings import as_array

KIND = "classifier"
MAX_CLASSES = 2000


class Prediction(NamedTuple):
    label: Any  # A class as it was given; None for a missing text.
    score: float  # The probability that the label is right.


@dataclass(frozen=True, repr=False, eq=False)
class Classifier:
    """A trained classifier of whole texts. It is immutable, so threads may share it."""

    classes: list[Any]  # Strings, numbers or booleans, as the training data gave them.
    featuriser: Featuriser
    linear: Linear
    sharpness: float
    tie_breaker: int | None = None  # For tri-training: which of the three SVMs settles a tie.
    report: Mapping[str, Any] = field(default_factory=dict)  # How training went.
    deciding: Sequence[int] = ()  # The class that each rule sets outright, or -1.

    @functools.cached_property
    def names(self) -> list[str]:
        """The classes as strings."""
        return list(map(class_string, self.classes))

    def __repr__(self) -> str:
        return f"<fewlabel.Classifier: {len(self.classes)} classes>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.to_bytes(),)

    @property
    def _n_voters(self) -> int:
        return 1 if self.tie_breaker is None else 3

    def _classes_and_probabilities(self, texts: Sequence[str]) -> tuple[I64, F32]:
        features = self.featuriser(texts)
        scores = scores_of(features, self.linear, np.arange(len(texts)))
        scores = scores[:, : self._n_voters * len(self.classes)].reshape(
            len(texts), self._n_voters, -1
        )
        votes = scores.argmax(axis=2).T
        best = votes[0] if self.tie_breaker is None else majority(votes, self.tie_breaker)
        probabilities = softmax(self.sharpness * scores.mean(axis=1))
        if self.deciding:
            firm_rules.apply(self.featuriser.rules, self.deciding, features, best, probabilities)
        return best, probabilities

    def _predict(self, texts: Sequence[str]) -> Iterator[tuple[Any, float]]:
        best, probabilities = self._classes_and_probabilities(texts)
        scores = probabilities[np.arange(len(best)), best].astype(float).round(4)
        return zip(map(self.classes.__getitem__, best.tolist()), scores.tolist(), strict=True)

    def _map[Result](
        self, job: Callable[[Sequence[str]], Result], texts: list[str], threads: int | None
    ) -> Iterable[Result]:
        parts, threads = list(batches(texts)), thread_count(threads)
        return map(job, parts) if len(parts) < 2 else stream_map(job, parts, threads)

    def _predict_all(self, texts: Iterable[Any], threads: int | None) -> list[tuple[Any, float]]:
        strings, missing = texts_and_gaps(texts)
        predictions = list(
            itertools.chain.from_iterable(self._map(self._predict, strings, threads))
        )
        for k in missing:
            predictions[k] = (None, 0.0)
        return predictions

    def classify(self, texts: Iterable[str | None], threads: int | None = None) -> list[Prediction]:
        """Return each text's class and its probability. A missing text gets None and 0."""
        return list(map(Prediction._make, self._predict_all(texts, threads)))

    def predict(self, texts: Iterable[str | None], threads: int | None = None) -> list[Any]:
        """Return each text's class. A missing text, such as None or NaN, gets None."""
        return [label for label, _ in self._predict_all(texts, threads)]

    def predict_proba(self, texts: Iterable[str | None], threads: int | None = None) -> F32:
        """Return probabilities, with a row for each text and a column for each of `classes`.

        A missing text gets the same probability for every class.
        """
        strings, missing = texts_and_gaps(texts)
        parts = [
            probabilities
            for _, probabilities in self._map(self._classes_and_probabilities, strings, threads)
        ]
        table = np.vstack([np.empty((0, len(self.classes)), np.float32), *parts])
        table[missing] = 1 / len(self.classes)
        return table

    def records(
        self, texts: Iterable[Text], threads: int | None = None
    ) -> Iterator[list[dict[str, Any]]]:
        """Yield batches of output records for `classify predict`.

        A record has the text, its other keys, the predicted `label` and its `score`, and under
        `given` any class that the text came with.
        """

        def label(batch: list[Text]) -> list[dict[str, Any]]:
            predictions = self._predict([each.text for each in batch])
            return [
                {
                    "id": each.id,
                    "text": each.text,
                    **each.extra,
                    "label": name,
                    "score": score,
                    "given": each.given,
                }
                for each, (name, score) in zip(map(settled, batch), predictions, strict=True)
            ]

        return stream_map(label, batches(texts), thread_count(threads))

    def to_bytes(self) -> bytes:
        featuriser, encoder = self.featuriser, self.featuriser.encoder
        weights = self.linear.weights[:, : self._n_voters * len(self.classes)]
        arrays: dict[str, Any] = {
            "keys": featuriser.keys,
            "common": featuriser.common,
            "scales": self.linear.scales,
            "weights": weights.ravel(),
        }
        if encoder:
            arrays["projection"] = encoder.projection.ravel()
        description: dict[str, Any] = {
            "kind": KIND,
            "classes": self.classes,
            "rules": list(featuriser.rule_lines),
            "encoder": encoder and [encoder.name, encoder.identity, len(encoder.projection)],
            "sharpness": self.sharpness,
            "tie_breaker": self.tie_breaker,
            "report": {key: value for key, value in self.report.items() if key != "seconds"},
        }
        if self.deciding:
            description["deciding"] = list(self.deciding)
        return container.to_bytes(description, arrays)

    def save(self, path: PathLike) -> None:
        require_model_path(path)
        with write_atomically(path) as file:
            file.write(self.to_bytes())


def classifier_of(data: U8, name: str) -> Classifier:
    """Load a classifier from the bytes of its file. `name` names the file in errors.

    Every array's size is checked here, because the kernels do not check bounds.
    """
    with reporting_damage(name):
        description, arrays = (
            container.from_bytes(data, name)
            if container.is_container(data)
            else ({"kind": None}, {})
        )
        if description["kind"] != KIND:
            raise InputError(
                f"{name}: this is not a classifier; give a file from `fewlabel classify train`"
            )
        classes, lines, tie_breaker = (
            description[key] for key in ("classes", "rules", "tie_breaker")
        )
        require(
            type(classes) is list
            and all(isinstance(each, str | int | float) for each in classes)
            and 0 < len(classes) <= MAX_CLASSES
            and is_string_list(lines),
            "bad classes",
        )
        require(
            tie_breaker is None or (type(tie_breaker) is int and 0 <= tie_breaker < 3), "bad vote"
        )
        keys, common, scales, flat = parts = [
            arrays[key] for key in ("keys", "common", "scales", "weights")
        ]
        require(
            [part.dtype for part in parts] == [np.uint64, np.uint64, np.float32, np.float32],
            "an array has the wrong type",
        )
        encoder, dense = None, 1
        if description["encoder"]:
            encoder_name, identity, rows = description["encoder"]
            encoder = TextEncoder(
                str(encoder_name),
                str(identity),
                arrays["projection"].reshape(rows, -1).astype(np.float32),
            )
            dense += encoder.projection.shape[1]
        width = len(classes) * (1 if tie_breaker is None else 3)
        require(
            len(scales) == len(keys) and len(flat) == (len(keys) + dense) * width,
            "weights are missing",
        )
        sharpness = float(description["sharpness"])
        require(
            all(np.abs(each).max(initial=0) < 1e9 for each in (scales, flat, sharpness)),
            "a weight is no number",
        )
        weights = aligned_zeros(len(keys) + dense, padded(width))
        weights[:, :width] = flat.reshape(-1, width)
        featuriser = Featuriser(keys, common, lines, encoder)
        deciding = description.get("deciding", [])
        require(
            all(type(each) is int and -1 <= each < len(classes) for each in deciding)
            and (not deciding or len(deciding) == len(featuriser.rules)),
            "bad rules",
        )
        return Classifier(
            classes,
            featuriser,
            Linear(scales, weights),
            sharpness,
            tie_breaker,
            dict(description["report"]),
            deciding,
        )


def _unpickle(data: bytes) -> Classifier:
    return classifier_of(as_array(data), "the pickled classifier")
