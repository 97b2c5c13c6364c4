"""The metrics that go with `fewlabel.CRF`."""

from fewlabel.compat.sklearn_crfsuite.metrics import *  # noqa: F403
