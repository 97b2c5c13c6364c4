"""`fewlabel.metrics`: sklearn-crfsuite's metrics for label sequences, for `fewlabel.CRF`."""

from fewlabel.compat.sklearn_crfsuite.metrics import *  # noqa: F403
