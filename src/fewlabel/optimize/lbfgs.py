"""L-BFGS, orthant-wise under an L1 penalty.

The two-loop recursion runs on dot products alone, so this file touches no long vector and serves
any device.
"""

import math
from collections.abc import Callable

import numpy as np

from fewlabel.lattice.types import Placed
from fewlabel.optimize.control import Control, Outcome, Penalty, Progress, Stopped
from fewlabel.optimize.vectors import Products, Vectors
from fewlabel.runtime.arrays import F64

# A smooth function: it returns its value at the first vector and writes its gradient to the second.
type Loss = Callable[[Placed, Placed], float]

PAIRS = 6
_ARMIJO = 1e-4
_TRIALS = 20
_WINDOW = 10
_FAILURES = 5  # Line searches in a row.
_ROUNDING, _MOST_ROUNDING = 2e-7, 2e-4  # Of each term of the loss.


class _History:
    """The stored pairs, known by their dot products."""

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
            self.order.append(slot)  # Otherwise the loss bends the wrong way there.

    def direction(self, products: Products) -> tuple[float, F64, F64]:
        """The quasi-Newton step, as the factors that `combine` takes."""
        s_y, y_d_y = (each[: self.used, : self.used] for each in (self._s_y, self._y_d_y))
        alphas, of_steps = np.zeros((2, self.used))
        if not self.order:
            return -1 / max(1, math.sqrt(products.g_d_g)), of_steps, alphas
        for rank, k in reversed(list(enumerate(self.order))):
            newer = self.order[rank + 1 :]
            alphas[k] = (products.s_g[k] - s_y[k, newer] @ alphas[newer]) / s_y[k, k]
        scale = s_y[self.order[-1], self.order[-1]] / y_d_y[self.order[-1], self.order[-1]]
        for rank, k in enumerate(self.order):
            older = self.order[:rank]
            y_r = scale * (products.y_d_g[k] - y_d_y[k, self.order] @ alphas[self.order])
            of_steps[k] = alphas[k] - (y_r + s_y[older, k] @ of_steps[older]) / s_y[k, k]
        return -scale, -of_steps, scale * alphas


class _Descent:
    """A point, the way to it, and the line search that leads on."""

    def __init__(self, loss: Loss, vectors: Vectors, passes: int, terms: int) -> None:
        self._loss, self._vectors, self._terms = loss, vectors, terms
        self.passes, self.history = passes, _History(vectors.pairs)
        self.rounding = _ROUNDING
        self.restart()
        self.falls = [0.0]  # The whole fall after each step.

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
        """How far rounding may put a value of the objective out."""
        return self.rounding * (self._terms + abs(self.value))

    def step(self, trials: int) -> bool:
        """Search along the direction. Returns whether the point moved."""
        length = 1.0
        for _ in range(trials):
            value, predicted = self._evaluate(length)
            fall = self.value - value
            # Near the optimum, rounding swamps the values long before it does the gradients.
            hidden = -self.noise < predicted < 0 and fall > -self.noise
            if hidden or (fall > 0 and fall >= -_ARMIJO * predicted):
                slot = self.history.claim_slot()
                self.products = self._vectors.accept(slot, self.history.used)
                self.history.record(slot, self.products)
                if hidden:  # The mean of the slopes at the step's two ends.
                    fall = -predicted - self.products.s_y[slot] / 2
                self.value = value
                self.falls.append(self.falls[-1] + fall)
                return True
            if abs(predicted) < self.noise / 100:
                break
            # To the foot of the parabola through what is known, within bounds.
            foot = predicted / (2 * (fall + predicted)) if fall < -predicted else 0
            length *= min(0.5, max(0.1, foot))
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
    """Minimise `loss + penalty` from `vectors.point`, counting evaluations on from `passes`.

    The loss is a sum of so many float32 `terms`. `remeasure` brings the metric of `vectors` up to
    date. The weights that it reports are on the device of `vectors`.
    """
    descent = _Descent(loss, vectors, passes, terms)
    failures = measured_at = lowest_at = 0
    lowest = math.inf
    while True:
        value, steps = descent.value, len(descent.falls) - 1
        slope = vectors.combine(*descent.history.direction(descent.products))
        # A slow run needs a long look back. So does a measured metric, to span two measurements.
        window = max(5 * _WINDOW, steps // 3) if remeasure else max(_WINDOW, steps // 3 - 20)
        if failures == _FAILURES:  # No more steps will come to fill the window.
            window = min(window, max(_FAILURES, steps // 3))
        distance, converged = _distance(descent, window, slope, penalty)
        gap = distance / max(abs(value), 1e-6)
        if value < lowest:
            lowest, lowest_at = value, steps
        is_lost_in_noise = steps > 2 * lowest_at + 50 or distance < descent.noise / 1e4
        reason = control.interruption(Progress(descent.passes, vectors.point, value, gap))
        if gap <= control.tolerance:
            reason = converged
        elif failures == _FAILURES or is_lost_in_noise:
            reason = reason or Stopped.PRECISION
        if reason:
            return Outcome(vectors.point, value, descent.passes, reason)

        if slope < 0 and descent.step(min(_TRIALS, control.max_passes - descent.passes)):
            failures = 0
        else:
            failures += 1
            descent.history.order.clear()
            if failures > 1:  # Even the steepest way led up: large scores round more coarsely.
                descent.rounding = min(10 * descent.rounding, _MOST_ROUNDING)
        is_due = failures or steps - measured_at >= window // 2
        if remeasure and is_due and descent.passes < control.max_passes:
            remeasure()
            descent.restart()
            measured_at = steps


def _distance(
    descent: _Descent, window: int, slope: float, penalty: Penalty
) -> tuple[float, Stopped]:
    """How far the optimum may be, by the better of two tests."""
    g_g = descent.products.g_g
    bound = g_g / (2 * penalty.l2) if penalty.l2 else math.inf if g_g else 0
    if len(descent.falls) <= window:
        return bound, Stopped.GRADIENT
    # What is left is a multiple of the last window's fall.
    falls = descent.falls[-1 - window :]
    estimate = max(3 * (max(falls) - min(falls)), -_WINDOW * slope / 2)
    return (bound, Stopped.GRADIENT) if bound <= estimate else (estimate, Stopped.PLATEAU)
