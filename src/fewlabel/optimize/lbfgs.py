"""L-BFGS, which becomes OWL-QN under an L1 penalty.

The two-loop recursion uses only dot products, so this module never touches a full-length vector and
works with any device.
"""

import math
from collections.abc import Callable

import numpy as np

from fewlabel.lattice.types import DeviceVector
from fewlabel.optimize.control import Control, Outcome, Penalty, Progress, Stopped
from fewlabel.optimize.vectors import Products, Vectors
from fewlabel.runtime.arrays import F64

# A smooth loss. It returns its value at the first argument, and writes its gradient to the second.
type Loss = Callable[[DeviceVector, DeviceVector], float]

PAIRS = 6  # The number of (s, y) pairs in the history.
_ARMIJO = 1e-4  # The sufficient-decrease constant of the line search.
_MAX_TRIALS = 20  # Evaluations in one line search.
_WINDOW = 10  # The fewest steps over which a plateau is judged.
_MAX_FAILURES = 5  # Consecutive failed line searches before giving up.
_ROUNDING, _MAX_ROUNDING = 2e-7, 2e-4  # The rounding error assumed in each term of the loss.


class _History:
    """The dot products of the stored pairs: s is a step, and y its change in the gradient."""

    def __init__(self, pairs: int) -> None:
        self.order: list[int] = []  # Slots, oldest first.
        self.used = 0
        self._s_y, self._y_d_y = np.zeros((2, pairs, pairs))

    def claim_slot(self) -> int:
        free = [slot for slot in range(len(self._s_y)) if slot not in self.order]
        slot = free[0] if free else self.order.pop(0)
        self.used = max(self.used, slot + 1)
        return slot

    def record(self, slot: int, products: Products) -> None:
        self._s_y[: self.used, slot] = products.s_y
        self._y_d_y[: self.used, slot] = self._y_d_y[slot, : self.used] = products.y_d_y
        if 0 < products.s_y[slot] < math.inf and 0 < products.y_d_y[slot] < math.inf:
            self.order.append(slot)  # A pair with no positive curvature is not used.

    def direction(self, products: Products) -> tuple[float, F64, F64]:
        """Run the two-loop recursion. Return the step as the factors that `combine` takes."""
        s_y, y_d_y = (each[: self.used, : self.used] for each in (self._s_y, self._y_d_y))
        alphas, s_factors = np.zeros((2, self.used))
        if not self.order:
            return -1 / max(1, math.sqrt(products.g_d_g)), s_factors, alphas
        for rank, k in reversed(list(enumerate(self.order))):
            newer = self.order[rank + 1 :]
            alphas[k] = (products.s_g[k] - s_y[k, newer] @ alphas[newer]) / s_y[k, k]
        scale = s_y[self.order[-1], self.order[-1]] / y_d_y[self.order[-1], self.order[-1]]
        for rank, k in enumerate(self.order):
            older = self.order[:rank]
            y_r = scale * (products.y_d_g[k] - y_d_y[k, self.order] @ alphas[self.order])
            s_factors[k] = alphas[k] - (y_r + s_y[older, k] @ s_factors[older]) / s_y[k, k]
        return -scale, -s_factors, scale * alphas


class _Descent:
    """The state of one run: the current objective, the history and the line search."""

    def __init__(self, loss: Loss, vectors: Vectors, passes: int, terms: int) -> None:
        self._loss, self._vectors, self._terms = loss, vectors, terms
        self.passes, self.history = passes, _History(vectors.pairs)
        self.rounding = _ROUNDING
        self.restart()
        self.decreases = [0.0]  # The cumulative decrease in the objective after each step.

    def _evaluate(self, length: float) -> tuple[float, float]:
        penalty, predicted = self._vectors.advance(length)
        self.passes += 1
        loss = self._loss(self._vectors.trial, self._vectors.loss_gradient)
        return float(penalty + loss), predicted

    def restart(self) -> None:
        self.history.order.clear()
        self.value = self._evaluate(0)[0]
        self.products = self._vectors.accept(0, 0)

    @property
    def noise(self) -> float:
        """The estimated rounding error in the objective."""
        return self.rounding * (self._terms + abs(self.value))

    def step(self, trials: int) -> bool:
        """Run a backtracking line search along the direction. Return whether the point moved."""
        length = 1.0
        for _ in range(trials):
            value, predicted = self._evaluate(length)
            decrease = self.value - value
            # Near the optimum, rounding swamps the objective's values long before its gradients.
            within_noise = -self.noise < predicted < 0 and decrease > -self.noise
            if within_noise or (decrease > 0 and decrease >= -_ARMIJO * predicted):
                slot = self.history.claim_slot()
                self.products = self._vectors.accept(slot, self.history.used)
                self.history.record(slot, self.products)
                if within_noise:  # Estimate the decrease from the slopes at both ends of the step.
                    decrease = -predicted - self.products.s_y[slot] / 2
                self.value = value
                self.decreases.append(self.decreases[-1] + decrease)
                return True
            if abs(predicted) < self.noise / 100:
                break
            # Shorten the step to the minimum of the interpolating parabola, within bounds.
            minimiser = predicted / (2 * (decrease + predicted)) if decrease < -predicted else 0
            length *= min(0.5, max(0.1, minimiser))
        return False


def minimise(
    loss: Loss,
    vectors: Vectors,
    penalty: Penalty,
    control: Control,
    passes: int = 0,
    terms: int = 0,
    remeasure: Callable[[], None] | None = None,
) -> Outcome:
    """Minimise `loss + penalty`, starting from `vectors.point`.

    `passes` is the number of evaluations already spent. `terms` is the number of float32 terms in
    the loss, which sets its rounding error. `remeasure`, if given, updates the preconditioner of
    `vectors`. The returned weights are on the device of `vectors`.
    """
    descent = _Descent(loss, vectors, passes, terms)
    failures = measured_at = lowest_at = 0
    lowest = math.inf
    while True:
        value, steps = descent.value, len(descent.decreases) - 1
        slope = vectors.combine(*descent.history.direction(descent.products))
        # The plateau window grows with the run, since slow runs make slow progress. With
        # `remeasure` it is longer still, to span two updates of the preconditioner.
        window = max(5 * _WINDOW, steps // 3) if remeasure else max(_WINDOW, steps // 3 - 20)
        if failures == _MAX_FAILURES:  # No more steps will come to fill the window.
            window = min(window, max(_MAX_FAILURES, steps // 3))
        distance, converged = _estimate_gap(descent, window, slope, penalty)
        gap = distance / max(abs(value), 1e-6)
        if value < lowest:
            lowest, lowest_at = value, steps
        is_lost_in_noise = steps > 2 * lowest_at + 50 or distance < descent.noise / 1e4
        reason = control.interruption(Progress(descent.passes, vectors.point, value, gap))
        if gap <= control.tolerance:
            reason = converged
        elif failures == _MAX_FAILURES or is_lost_in_noise:
            reason = reason or Stopped.PRECISION
        if reason:
            return Outcome(vectors.point, value, descent.passes, reason)

        if slope < 0 and descent.step(min(_MAX_TRIALS, control.max_passes - descent.passes)):
            failures = 0
        else:
            failures += 1
            descent.history.order.clear()
            if failures > 1:  # Even steepest descent failed, so assume more rounding error.
                descent.rounding = min(10 * descent.rounding, _MAX_ROUNDING)
        is_due = failures or steps - measured_at >= window // 2
        if remeasure and is_due and descent.passes < control.max_passes:
            remeasure()
            descent.restart()
            measured_at = steps


def _estimate_gap(
    descent: _Descent, window: int, slope: float, penalty: Penalty
) -> tuple[float, Stopped]:
    """Estimate the objective's excess over the optimum, and say which of two tests gave it.

    One is the strong-convexity bound |g|^2 / (2 l2). The other extrapolates recent progress. The
    smaller of the two is returned.
    """
    g_g = descent.products.g_g
    bound = g_g / (2 * penalty.l2) if penalty.l2 else math.inf if g_g else 0
    if len(descent.decreases) <= window:
        return bound, Stopped.GRADIENT
    # Assume that the remaining decrease is a multiple of that over the last window.
    decreases = descent.decreases[-1 - window :]
    estimate = max(3 * (max(decreases) - min(decreases)), -_WINDOW * slope / 2)
    return (bound, Stopped.GRADIENT) if bound <= estimate else (estimate, Stopped.PLATEAU)
