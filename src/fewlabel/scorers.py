"""The scorers that go with `fewlabel.CRF`."""

from fewlabel.compat.sklearn_crfsuite.scorers import *  # noqa: F403
