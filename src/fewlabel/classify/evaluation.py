"""Scores a classifier against gold classes: accuracy, F1 and the confusion matrix."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from fewlabel.classify.classifier import Classifier
from fewlabel.classify.examples import (
    class_reading,
    class_values,
    in_order,
    one_spelling,
    read_examples,
    require_labels,
)
from fewlabel.formats.arguments import Data
from fewlabel.formats.texts import class_string
from fewlabel.runtime.errors import InputError, log, quote
from fewlabel.text.scoring import Tally


@dataclass(frozen=True)
class ClassScores:
    accuracy: float
    macro_f1: float  # Over the classes that are gold or predicted.
    texts: int
    classes: dict[Any, Tally]
    confusion: list[list[int]]  # A row for each gold class, and a column for each predicted one.

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def evaluate_classifier(
    model: Classifier,
    gold: Data,
    labels: Iterable[Any] | None = None,
    *,
    threads: int | None = None,
    **reading: Any,
) -> ClassScores:
    """Score a classifier on those texts of `gold` that have a class.

    `gold` and `labels` may be in any form that `train_classifier` takes.
    """
    if not isinstance(model, Classifier):
        raise InputError("this is no classifier; give one from train_classifier or fewlabel.load")
    options = class_reading(**reading)
    examples = read_examples(gold, labels, options)
    require_labels(examples, options)
    examples = [text for text in examples if text.label]
    spellings = one_spelling((str(text.label) for text in examples), model.names)
    expected = [spellings[str(text.label)] for text in examples]
    if unseen := [
        text for text, name in zip(examples, expected, strict=True) if name not in model.names
    ]:
        log.warning(
            f"{unseen[0].place}: the model never saw the class {quote(str(unseen[0].label))}; "
            f"{len(unseen):,} texts have such classes, and count as errors"
        )
    predicted = list(map(class_string, model.predict([text.text for text in examples], threads)))
    values = class_values(examples) | dict(zip(model.names, model.classes, strict=True))
    classes = in_order({*expected, *predicted}, values)
    numbers = {class_string(each): k for k, each in enumerate(classes)}
    matrix = np.zeros((len(numbers), len(numbers)), np.int64)
    np.add.at(matrix, tuple([numbers[name] for name in each] for each in (expected, predicted)), 1)
    counts = np.transpose((matrix.sum(axis=1), matrix.sum(axis=0), matrix.diagonal())).tolist()
    tallies = {name: Tally.of(*row) for name, row in zip(classes, counts, strict=True)}
    macro = float(np.mean([tally.f1 for tally in tallies.values()]))
    return ClassScores(
        float(matrix.trace() / len(expected)), macro, len(expected), tallies, matrix.tolist()
    )
