"""The training log, as text for people and as records for programs."""

from typing import Any, NamedTuple

import numpy as np

from fewlabel.runtime.arrays import I32, I64
from fewlabel.text.scoring import Tally


class Message(str):
    """Text that remembers the event it tells of, so that nothing need parse it again."""

    event: str | None = None
    facts: dict[str, Any]

    @classmethod
    def of(cls, event: str, text: str, **facts: Any) -> Message:
        message = cls(text)
        message.event, message.facts = event, facts
        return message


class LabelScore(NamedTuple):
    match: int
    model: int
    ref: int
    precision: float
    recall: float
    f1: float


class TrainLogParser:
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
        """Take note of a message. Returns its event, if it has one."""
        self.log += message.splitlines(keepends=True)
        self.last_log = str(message)
        if not isinstance(message, Message):
            return None
        if message.event == "iteration":
            self.last_iteration = message.facts
            self.iterations.append(message.facts)
        else:
            vars(self).update(message.facts)
        return message.event


def holdout_scores(labels: list[str], gold: I32, predicted: I32, bounds: I64) -> dict[str, Any]:
    """`gold` is -1 where a label is not the model's."""
    right = gold == predicted
    counts = [
        np.bincount(ids[ids >= 0], minlength=len(labels)) for ids in (gold, predicted, gold[right])
    ]
    tallies = [Tally.of(*row) for row in np.transpose(counts).tolist()]
    whole = np.diff(np.append(0, np.cumsum(~right))[bounds]) == 0
    found: dict[str, Any] = {
        "scores": {
            label: LabelScore(t.correct, t.predicted, t.gold, t.precision, t.recall, t.f1)
            for label, t in zip(labels, tallies, strict=True)
        }
    }
    for measure in ("precision", "recall", "f1"):
        found[f"avg_{measure}"] = sum(getattr(t, measure) for t in tallies) / len(tallies)
    for unit, flags in (("item", right), ("instance", whole)):
        found[f"{unit}_accuracy"] = int(flags.sum()), len(flags)
        found[f"{unit}_accuracy_float"] = float(flags.mean())
    return found


def iteration_message(facts: dict[str, Any]) -> Message:
    lines = [f"***** Iteration #{facts['num']} *****", f"Loss: {facts['loss']:f}"]
    lines += [
        f"Feature norm: {facts['feature_norm']:f}",
        f"Active features: {facts['active_features']}",
    ]
    lines.append(f"Seconds required for this iteration: {facts['time']:.3f}")
    for unit in ("item", "instance") if facts["scores"] else ():
        right, count = facts[f"{unit}_accuracy"]
        lines.append(f"{unit.title()} accuracy: {right} / {count} ({right / count:.4f})")
    return Message.of("iteration", "\n".join(lines) + "\n\n", **facts)


def iteration_line(facts: dict[str, Any]) -> str:
    """One line, as sklearn-crfsuite prints it."""
    line = "Iter {num:<3} time={time:<5.2f} loss={loss:<8.2f} active={active_features:<5} "
    if facts["scores"]:
        line += "precision={avg_precision:0.3f}  recall={avg_recall:0.3f}  F1={avg_f1:0.3f}  "
        line += "Acc(item/seq)={item_accuracy_float:0.3f} {instance_accuracy_float:0.3f}  "
    return (line + "feature_norm={feature_norm:0.2f}").format(**facts)
