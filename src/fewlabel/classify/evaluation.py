"""Scoring a classifier."""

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
    """On the texts that have a class, in any form that `train_classifier` takes."""
    if not isinstance(model, Classifier):
        raise InputError("this is no classifier; give one from train_classifier or fewlabel.load")
    how = class_reading(**reading)
    examples = read_examples(gold, labels, how)
    require_labels(examples, how)
    examples = [text for text in examples if text.label]
    spellings = one_spelling((str(text.label) for text in examples), model.names)
    wanted = [spellings[str(text.label)] for text in examples]
    if strange := [
        text for text, name in zip(examples, wanted, strict=True) if name not in model.names
    ]:
        log.warning(
            f"{strange[0].place}: the model never saw the class {quote(str(strange[0].label))}; "
            f"{len(strange):,} texts have such classes, and count as errors"
        )
    found = list(map(class_string, model.predict([text.text for text in examples], threads)))
    values = class_values(examples) | dict(zip(model.names, model.classes, strict=True))
    classes = in_order({*wanted, *found}, values)
    numbers = {class_string(each): k for k, each in enumerate(classes)}
    matrix = np.zeros((len(numbers), len(numbers)), np.int64)
    np.add.at(matrix, tuple([numbers[name] for name in each] for each in (wanted, found)), 1)
    counts = np.transpose((matrix.sum(axis=1), matrix.sum(axis=0), matrix.diagonal())).tolist()
    tallies = {name: Tally.of(*own) for name, own in zip(classes, counts, strict=True)}
    macro = float(np.mean([tally.f1 for tally in tallies.values()]))
    return ClassScores(
        float(matrix.trace() / len(wanted)), macro, len(wanted), tallies, matrix.tolist()
    )
