"""What optimisers share: the penalty, how they are watched, and why they stop."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from fewlabel.runtime.arrays import F32


class Penalty(NamedTuple):
    """l1 |w|_1 + l2 |w|^2 / 2"""

    l1: float
    l2: float

    def value(self, absolute_sum: float, square_sum: float) -> float:
        return self.l1 * absolute_sum + self.l2 * square_sum / 2

    @property
    def curvature(self) -> float:
        """The second derivative, counting what an L1 penalty is worth near the optimum."""
        return self.l2 + 0.05 * self.l1


class Stopped(enum.StrEnum):
    GAP = "converged: the estimated duality gap is within the tolerance"
    GRADIENT = "converged: the gradient shows that the optimum is within the tolerance"
    PLATEAU = "converged: the objective has stopped falling, and the optimiser's model agrees"
    PRECISION = "stalled: rounding hides any further fall, so the tolerance is not confirmed"
    STALLED = "stalled: the objective stopped falling, and L-BFGS does not fit in memory"
    MAX_PASSES = "reached the limit on passes"
    DEV = "early stopping: the score on the dev set stopped improving"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Progress:
    """Where an optimiser stands after a pass. It goes on to overwrite `weights`."""

    passes: int
    weights: F32
    objective: float  # From dual ascent it lags by up to a pass, unless `Control.exact` is set.
    gap: float  # The estimated distance from the optimum, as a share of the objective.


@dataclass(frozen=True)
class Control:
    tolerance: float
    max_passes: int
    threads: int
    # Called after each pass; it ends the run by giving a reason.
    watch: Callable[[Progress], Stopped | None] = lambda _progress: None
    exact: bool = False

    def interruption(self, progress: Progress) -> Stopped | None:
        reason = self.watch(progress)
        return reason or (Stopped.MAX_PASSES if progress.passes >= self.max_passes else None)


class Outcome(NamedTuple):
    weights: F32
    objective: float
    passes: int
    stopped: Stopped
