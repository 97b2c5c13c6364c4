"""Combines the predictions of tri-training's three classifiers by majority vote."""

import numpy as np

from fewlabel.runtime.arrays import I64

VOTES = ("first", "accuracy", "track-record")


def majority(votes: I64, tie_breaker: int) -> I64:
    """Return the majority of `votes`, of shape [3, rows], or the tie-breaker's if all differ."""
    a, b = (votes[k] for k in range(3) if k != tie_breaker)
    return np.where(a == b, a, votes[tie_breaker])
