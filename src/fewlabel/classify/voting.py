"""The vote of three classifiers."""

import numpy as np

from fewlabel.runtime.arrays import I64

VOTES = ("first", "accuracy", "track-record")


def majority(votes: I64, tie_breaker: int) -> I64:
    """From [3, rows]: what two say, or where all differ, what the tie-breaker says."""
    a, b = (votes[k] for k in range(3) if k != tie_breaker)
    return np.where(a == b, a, votes[tie_breaker])
