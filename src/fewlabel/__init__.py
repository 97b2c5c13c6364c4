"""A fast linear-chain CRF for pulling names, places and fields out of text."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fewlabel.active.simulation import simulate
    from fewlabel.classify.classifier import Classifier
    from fewlabel.classify.evaluation import evaluate_classifier
    from fewlabel.classify.training import train_classifier
    from fewlabel.classify.tri_training import TriTrainingClassifier
    from fewlabel.compat.sklearn_crfsuite import CRF
    from fewlabel.crf.evaluation import evaluate
    from fewlabel.crf.model import Model
    from fewlabel.extracting import extract
    from fewlabel.formats.conversion import convert, read, write
    from fewlabel.loading import load
    from fewlabel.runtime.errors import InputError, TooBigError
    from fewlabel.text.documents import Document, Span
    from fewlabel.training.rule_tools import check_rules, suggest_rules
    from fewlabel.training.train import train

__all__ = [
    "CRF",
    "Classifier",
    "Document",
    "InputError",
    "Model",
    "Span",
    "TooBigError",
    "TriTrainingClassifier",
    "check_rules",
    "convert",
    "evaluate",
    "evaluate_classifier",
    "extract",
    "load",
    "read",
    "simulate",
    "suggest_rules",
    "train",
    "train_classifier",
    "write",
]

# Imported on first use, so that `fewlabel --help` need not wait for Numba.
_HOMES = {
    "CRF": "compat.sklearn_crfsuite",
    "Classifier": "classify.classifier",
    "Document": "text.documents",
    "InputError": "runtime.errors",
    "Model": "crf.model",
    "Span": "text.documents",
    "TooBigError": "runtime.errors",
    "TriTrainingClassifier": "classify.tri_training",
    "check_rules": "training.rule_tools",
    "convert": "formats.conversion",
    "evaluate": "crf.evaluation",
    "evaluate_classifier": "classify.evaluation",
    "extract": "extracting",
    "load": "loading",
    "read": "formats.conversion",
    "simulate": "active.simulation",
    "suggest_rules": "training.rule_tools",
    "train": "training.train",
    "train_classifier": "classify.training",
    "write": "formats.conversion",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name in ("metrics", "scorers"):
        return importlib.import_module(f"fewlabel.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'fewlabel' has no attribute {name!r}")
    return getattr(importlib.import_module(f"fewlabel.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
