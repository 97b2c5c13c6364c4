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


def minimise(
    loss: Loss, vectors: Vectors, penalty: Penalty, control: Control, passes: int = 0
) -> Outcome:
    """Minimise `loss + penalty` from `vectors.point`, counting evaluations on from `passes`.

    The weights that it reports are on the device of `vectors`.
    """
    history = _History(vectors.pairs)
    values = [vectors.advance(0)[0] + loss(vectors.trial, vectors.loss_gradient)]
    products = vectors.accept(0, 0)
    passes += 1
    while True:
        value = values[-1]
        slope = vectors.combine(*history.direction(products))
        gap, converged = _distance(values, slope, products, penalty)
        gap /= max(abs(value), 1e-6)
        reason = control.interruption(Progress(passes, vectors.point, value, gap))
        if gap <= control.tolerance or reason:
            stopped = converged if gap <= control.tolerance else reason
            return Outcome(vectors.point, value, passes, stopped or converged)

        length = 1.0
        for _ in range(min(_TRIALS, control.max_passes - passes) if slope < 0 else 0):
            trial, predicted = vectors.advance(length)
            trial += loss(vectors.trial, vectors.loss_gradient)
            passes += 1
            if trial < value and trial <= value + _ARMIJO * predicted:
                slot = history.claim_slot()
                products = vectors.accept(slot, history.used)
                history.record(slot, products)
                values.append(trial)
                break
            if abs(predicted) < 1e-9 * abs(value):
                break
            # To the foot of the parabola through what is known, within bounds.
            foot = (
                -predicted / (2 * (trial - value - predicted)) if trial > value + predicted else 0
            )
            length *= min(0.5, max(0.1, foot))
        if values[-1] == value and passes < control.max_passes:
            if not history.order:
                return Outcome(vectors.point, value, passes, Stopped.PRECISION)
            history.order.clear()


def _distance(
    values: list[float], slope: float, products: Products, penalty: Penalty
) -> tuple[float, Stopped]:
    """How far the optimum may be, by the better of two tests."""
    bound = products.g_g / (2 * penalty.l2) if penalty.l2 else math.inf if products.g_g else 0
    if len(values) <= _WINDOW:
        return bound, Stopped.GRADIENT
    # The error falls by a steady factor, so what is left is a multiple of the last window's fall.
    estimate = max(3 * (values[-1 - _WINDOW] - values[-1]), -_WINDOW * slope / 2)
    return (bound, Stopped.GRADIENT) if bound <= estimate else (estimate, Stopped.PLATEAU)
