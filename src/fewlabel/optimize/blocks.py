"""L-BFGS's vectors with a metric that is measured as it goes, and has some full blocks.

The device's kernels know only a diagonal, which is 0 on the blocks' weights. Those weights are few,
so their share of every step is worked out here, on the host and in float64.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fewlabel.lattice.types import Placed
from fewlabel.optimize.control import Penalty
from fewlabel.optimize.vectors import Products, Vectors
from fewlabel.runtime.arrays import F32, F64, I64, Flags


class Blocks(NamedTuple):
    """Which weights the blocks hold."""

    live: Flags  # [blocks, size]: the places of each block that hold a weight.
    places: I64  # Of those weights, in the long vectors.


class Transfer(Protocol):
    def place(self, weights: F32) -> Placed: ...

    def fetch(self, weights: Placed) -> F32: ...


# From a point to the inverse Hessian there: its diagonal, and its blocks as [blocks, size, size].
type Measure = Callable[[Placed], tuple[F32, F64]]


class BlockVectors:
    """See `Vectors`. It calls `measure` at the start, and at each `remeasure`."""

    def __init__(
        self, inner: Vectors, blocks: Blocks, measure: Measure, penalty: Penalty, device: Transfer
    ) -> None:
        self._inner, self._blocks, self._measure = inner, blocks, measure
        self._penalty, self._device = penalty, device
        self.pairs, self.point = inner.pairs, inner.point
        self.trial, self.loss_gradient = inner.trial, inner.loss_gradient
        self._point = self._read(self.point)
        self._gradient, self._steepest, self._direction = np.zeros((3, len(blocks.places)))
        self._steps, self._turns = np.zeros((2, self.pairs, len(blocks.places)))
        self.remeasure()

    def _read(self, vector: Placed) -> F64:
        return self._device.fetch(vector[self._blocks.places]).astype(float)

    def _scaled(self, vector: F64) -> F64:
        whole = np.zeros(self._blocks.live.shape)
        whole[self._blocks.live] = vector
        return np.matvec(self._inverses, whole)[self._blocks.live]

    def _sums(self, trial: F64) -> F64:
        penalty = self._penalty.value(np.abs(trial).sum(), float(trial @ trial))
        return np.array((penalty, (trial - self._point) @ self._steepest))

    def remeasure(self) -> None:
        diagonal, self._inverses = self._measure(self.point)
        self.set_metric(diagonal)

    def set_metric(self, diagonal: F32) -> None:
        diagonal[self._blocks.places] = 0
        self._inner.set_metric(diagonal)

    def advance(self, length: float) -> tuple[float, float]:
        sums = np.array(self._inner.advance(length)) - self._sums(self._read(self.trial))
        trial = (self._point + length * self._direction).astype(np.float32)
        if self._penalty.l1:
            trial[trial * self._point < 0] = 0
        self.trial[self._blocks.places] = self._device.place(trial)
        penalty, predicted = sums + self._sums(trial.astype(float))
        return penalty, predicted

    def accept(self, slot: int, used: int) -> Products:
        point, (l1, l2) = self._read(self.trial), self._penalty
        gradient = self._read(self.loss_gradient) + l2 * point
        self._steps[slot], self._turns[slot] = point - self._point, gradient - self._gradient
        self._point, self._gradient = point, gradient
        self._steepest = gradient + np.where(point, l1 * np.sign(point), (-gradient).clip(-l1, l1))
        found, scaled = self._inner.accept(slot, used), self._scaled(self._steepest)
        return found._replace(
            g_d_g=found.g_d_g + float(self._steepest @ scaled),
            y_d_g=found.y_d_g + self._turns[:used] @ scaled,
            y_d_y=found.y_d_y + self._turns[:used] @ self._scaled(self._turns[slot]),
        )

    def _allowed(self, direction: F64) -> F64:
        """Under L1, a weight at 0 may only leave it downhill."""
        free = (self._point != 0) | (direction * self._steepest < 0) | (not self._penalty.l1)
        return np.where(free, direction, 0)

    def combine(self, own: float, of_steps: F64, of_turns: F64) -> float:
        stepped = of_steps @ self._steps[: len(of_steps)]
        turned = own * self._steepest + of_turns @ self._turns[: len(of_turns)]
        self._direction = self._allowed(stepped + self._scaled(turned))
        added = (self._direction - self._allowed(stepped)) @ self._steepest
        return self._inner.combine(own, of_steps, of_turns) + float(added)
