"""sklearn-crfsuite's metrics, which apply scikit-learn's to all the tokens of some sequences."""

from collections.abc import Iterable, Sequence
from typing import Any

from sklearn import metrics

from fewlabel.compat.sklearn_crfsuite.utils import flatten

__all__ = [
    "flat_accuracy_score",
    "flat_classification_report",
    "flat_f1_score",
    "flat_fbeta_score",
    "flat_precision_score",
    "flat_recall_score",
    "sequence_accuracy_score",
]

type Labels = Iterable[Sequence[str]]


def flat_accuracy_score(y_true: Labels, y_pred: Labels) -> float:
    return metrics.accuracy_score(flatten(y_true), flatten(y_pred))


def flat_precision_score(y_true: Labels, y_pred: Labels, **options: Any) -> Any:
    return metrics.precision_score(flatten(y_true), flatten(y_pred), **options)


def flat_recall_score(y_true: Labels, y_pred: Labels, **options: Any) -> Any:
    return metrics.recall_score(flatten(y_true), flatten(y_pred), **options)


def flat_f1_score(y_true: Labels, y_pred: Labels, **options: Any) -> Any:
    return metrics.f1_score(flatten(y_true), flatten(y_pred), **options)


def flat_fbeta_score(y_true: Labels, y_pred: Labels, beta: float, **options: Any) -> Any:
    return metrics.fbeta_score(flatten(y_true), flatten(y_pred), beta=beta, **options)


def flat_classification_report(
    y_true: Labels, y_pred: Labels, labels: Sequence[str] | None = None, **options: Any
) -> Any:
    return metrics.classification_report(flatten(y_true), flatten(y_pred), labels=labels, **options)


def sequence_accuracy_score(y_true: Labels, y_pred: Labels) -> float:
    """Return the share of sequences in which every label is right."""
    right = [list(a) == list(b) for a, b in zip(y_true, y_pred, strict=True)]
    return sum(right) / max(1, len(right))
