"""Types that all optimisers share: the penalty, progress reports and reasons for stopping."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from fewlabel.runtime.arrays import F32


class Penalty(NamedTuple):
    """The elastic-net penalty l1 |w|_1 + l2 |w|^2 / 2."""

    l1: float
    l2: float

    def value(self, absolute_sum: float, square_sum: float) -> float:
        return self.l1 * absolute_sum + self.l2 * square_sum / 2

    @property
    def curvature(self) -> float:
        """The penalty's effective second derivative near the optimum, with an allowance for L1."""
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
    """An optimiser's state after a pass. Copy `weights` to keep them, as they get overwritten."""

    passes: int
    weights: F32
    # With dual ascent this is up to one pass out of date, unless `Control.exact` is set.
    objective: float
    gap: float  # The estimated excess over the optimum, as a fraction of the objective.


@dataclass(frozen=True)
class Control:
    """When an optimiser stops, how many threads it uses, and who is told of its progress."""

    tolerance: float
    max_passes: int
    threads: int
    # Called after each pass. Returning a reason stops the run.
    watch: Callable[[Progress], Stopped | None] = lambda _progress: None
    exact: bool = False  # Whether to evaluate the objective exactly after every pass.

    def interruption(self, progress: Progress) -> Stopped | None:
        """Report progress, and return a reason to stop other than convergence, if there is one."""
        reason = self.watch(progress)
        return reason or (Stopped.MAX_PASSES if progress.passes >= self.max_passes else None)


class Outcome(NamedTuple):
    weights: F32
    objective: float
    passes: int
    stopped: Stopped
