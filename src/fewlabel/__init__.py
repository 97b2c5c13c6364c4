"""A fast linear-chain CRF for pulling names, places and fields out of text."""

# The imports are lazy, so that `fewlabel --help` need not wait for Numba.
lazy from importlib import metadata

lazy from fewlabel import metrics as metrics
lazy from fewlabel import scorers as scorers
lazy from fewlabel.active.simulation import simulate
lazy from fewlabel.api.extraction import extract
lazy from fewlabel.api.loading import load
lazy from fewlabel.api.rules import check_rules, suggest_rules
lazy from fewlabel.api.training import train
lazy from fewlabel.classify.classifier import Classifier
lazy from fewlabel.classify.evaluation import evaluate_classifier
lazy from fewlabel.classify.training import train_classifier
lazy from fewlabel.classify.tri_training import TriTrainingClassifier
lazy from fewlabel.compat.sklearn_crfsuite import CRF
lazy from fewlabel.crf.evaluation import evaluate
lazy from fewlabel.crf.model import Model
lazy from fewlabel.formats.conversion import convert, read, write
lazy from fewlabel.runtime.errors import InputError, TooBigError
lazy from fewlabel.text.documents import Document, Span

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


def __getattr__(name: str) -> str:
    if name == "__version__":
        return metadata.version(__name__)
    raise AttributeError(f"module 'fewlabel' has no attribute {name!r}")
