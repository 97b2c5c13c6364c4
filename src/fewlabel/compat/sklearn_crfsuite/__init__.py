"""A drop-in replacement for sklearn-crfsuite: `from fewlabel.compat import sklearn_crfsuite`."""

from fewlabel.compat.sklearn_crfsuite.estimator import CRF

__all__ = ["CRF"]
