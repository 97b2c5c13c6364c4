"""`fewlabel.scorers`: sklearn-crfsuite's scorers, to tune `fewlabel.CRF` with scikit-learn."""

from fewlabel.compat.sklearn_crfsuite.scorers import *  # noqa: F403
