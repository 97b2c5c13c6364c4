"""CRFsuite's training log, as text to print and as records that programs can read."""

from typing import Any, NamedTuple

import numpy as np

from fewlabel.runtime.arrays import I32, I64
from fewlabel.text.scoring import Tally


class Message(str):
    """A piece of the log that also carries its event and values, so that it needs no parsing."""

    event: str | None = None
    values: dict[str, Any]

    @classmethod
    def of(cls, event: str, text: str, **values: Any) -> Message:
        message = cls(text)
        message.event, message.values = event, values
        return message


class LabelScore(NamedTuple):
    match: int
    model: int
    ref: int
    precision: float
    recall: float
    f1: float


class TrainLogParser:
    """The record of a training run, with the attributes of python-crfsuite's class."""

    def __init__(self) -> None:
        self.log: list[str] = []
        self.last_log = ""
        self.iterations: list[dict[str, Any]] = []
        self.last_iteration: dict[str, Any] | None = None
        self.featgen_percent = -2
        self.featgen_num_features: int | None = None
        self.featgen_seconds: float | None = None
        self.training_seconds: float | None = None
        self.storing_seconds: float | None = None

    def feed(self, message: str) -> str | None:
        """Record a message, and return its event, if it has one."""
        self.log += message.splitlines(keepends=True)
        self.last_log = str(message)
        if not isinstance(message, Message):
            return None
        if message.event == "iteration":
            self.last_iteration = message.values
            self.iterations.append(message.values)
        else:
            vars(self).update(message.values)
        return message.event


def holdout_scores(labels: list[str], gold: I32, predicted: I32, bounds: I64) -> dict[str, Any]:
    """Return CRFsuite's scores on held-out data. `gold` is -1 for a label that the model lacks."""
    right = gold == predicted
    counts = [
        np.bincount(ids[ids >= 0], minlength=len(labels)) for ids in (gold, predicted, gold[right])
    ]
    tallies = [Tally.of(*row) for row in np.transpose(counts).tolist()]
    sequence_right = np.diff(np.append(0, np.cumsum(~right))[bounds]) == 0
    scores: dict[str, Any] = {
        "scores": {
            label: LabelScore(t.correct, t.predicted, t.gold, t.precision, t.recall, t.f1)
            for label, t in zip(labels, tallies, strict=True)
        }
    }
    for measure in ("precision", "recall", "f1"):
        scores[f"avg_{measure}"] = sum(getattr(t, measure) for t in tallies) / len(tallies)
    for unit, flags in (("item", right), ("instance", sequence_right)):
        scores[f"{unit}_accuracy"] = int(flags.sum()), len(flags)
        scores[f"{unit}_accuracy_float"] = float(flags.mean())
    return scores


def iteration_message(values: dict[str, Any]) -> Message:
    lines = [f"***** Iteration #{values['num']} *****", f"Loss: {values['loss']:f}"]
    lines += [
        f"Feature norm: {values['feature_norm']:f}",
        f"Active features: {values['active_features']}",
    ]
    lines.append(f"Seconds required for this iteration: {values['time']:.3f}")
    for unit in ("item", "instance") if values["scores"] else ():
        right, count = values[f"{unit}_accuracy"]
        lines.append(f"{unit.title()} accuracy: {right} / {count} ({right / count:.4f})")
    return Message.of("iteration", "\n".join(lines) + "\n\n", **values)


def iteration_line(values: dict[str, Any]) -> str:
    """Return an iteration as one line, as sklearn-crfsuite prints it."""
    line = "Iter {num:<3} time={time:<5.2f} loss={loss:<8.2f} active={active_features:<5} "
    if values["scores"]:
        line += "precision={avg_precision:0.3f}  recall={avg_recall:0.3f}  F1={avg_f1:0.3f}  "
        line += "Acc(item/seq)={item_accuracy_float:0.3f} {instance_accuracy_float:0.3f}  "
    return (line + "feature_norm={feature_norm:0.2f}").format(**values)
