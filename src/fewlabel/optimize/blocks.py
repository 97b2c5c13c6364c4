"""L-BFGS's vector operations with a block-diagonal preconditioner, for badly scaled features.

A block is the weights of one such feature. Its Hessian is measured again during the run.

The device's kernels support only a diagonal preconditioner, which is set to 0 for the weights in
blocks. Those weights are few, so their part of each step is computed here, on the host in float64.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fewlabel.lattice.types import DeviceVector
from fewlabel.optimize.control import Penalty
from fewlabel.optimize.vectors import Products, Vectors
from fewlabel.runtime.arrays import F32, F64, I64, Flags


class Blocks(NamedTuple):
    """The weights that belong to the preconditioner's dense blocks."""

    live: Flags  # [blocks, size]: which positions of each block hold a weight.
    indices: I64  # The indices of those weights in the weight vector.


class Transfer(Protocol):
    """The part of `crf.devices.Device` that copies vectors to and from the device."""

    def place(self, weights: F32) -> DeviceVector: ...

    def fetch(self, weights: DeviceVector) -> F32: ...


# Estimates the inverse Hessian at a point. Returns its diagonal, and its blocks as
# [blocks, size, size].
type Measure = Callable[[DeviceVector], tuple[F32, F64]]


class BlockVectors:
    """`Vectors` that add dense blocks to the diagonal preconditioner of `inner`.

    `measure` is called once at the start, and again at each `remeasure`.
    """

    def __init__(
        self, inner: Vectors, blocks: Blocks, measure: Measure, penalty: Penalty, device: Transfer
    ) -> None:
        self._inner, self._blocks, self._measure = inner, blocks, measure
        self._penalty, self._device = penalty, device
        self.pairs, self.point = inner.pairs, inner.point
        self.trial, self.loss_gradient = inner.trial, inner.loss_gradient
        self._point = self._read(self.point)
        self._gradient, self._pseudo_grad, self._direction = np.zeros((3, len(blocks.indices)))
        self._s_history, self._y_history = np.zeros((2, self.pairs, len(blocks.indices)))
        self.remeasure()

    def _read(self, vector: DeviceVector) -> F64:
        return self._device.fetch(vector[self._blocks.indices]).astype(float)

    def _precondition(self, vector: F64) -> F64:
        by_block = np.zeros(self._blocks.live.shape)
        by_block[self._blocks.live] = vector
        return np.matvec(self._inverses, by_block)[self._blocks.live]

    def _sums(self, trial: F64) -> F64:
        """Return the blocks' penalty at `trial`, and their predicted change in the objective."""
        penalty = self._penalty.value(np.abs(trial).sum(), float(trial @ trial))
        return np.array((penalty, (trial - self._point) @ self._pseudo_grad))

    def remeasure(self) -> None:
        diagonal, self._inverses = self._measure(self.point)
        self.set_metric(diagonal)

    def set_metric(self, diagonal: F32) -> None:
        diagonal[self._blocks.indices] = 0
        self._inner.set_metric(diagonal)

    def advance(self, length: float) -> tuple[float, float]:
        sums = np.array(self._inner.advance(length)) - self._sums(self._read(self.trial))
        trial = (self._point + length * self._direction).astype(np.float32)
        if self._penalty.l1:
            trial[trial * self._point < 0] = 0
        self.trial[self._blocks.indices] = self._device.place(trial)
        penalty, predicted = sums + self._sums(trial.astype(float))
        return penalty, predicted

    def accept(self, slot: int, used: int) -> Products:
        point, (l1, l2) = self._read(self.trial), self._penalty
        gradient = self._read(self.loss_gradient) + l2 * point
        self._s_history[slot], self._y_history[slot] = (
            point - self._point,
            gradient - self._gradient,
        )
        self._point, self._gradient = point, gradient
        self._pseudo_grad = gradient + np.where(
            point, l1 * np.sign(point), (-gradient).clip(-l1, l1)
        )
        products, scaled = self._inner.accept(slot, used), self._precondition(self._pseudo_grad)
        return products._replace(
            g_d_g=products.g_d_g + float(self._pseudo_grad @ scaled),
            y_d_g=products.y_d_g + self._y_history[:used] @ scaled,
            y_d_y=products.y_d_y
            + self._y_history[:used] @ self._precondition(self._y_history[slot]),
        )

    def _project(self, direction: F64) -> F64:
        """Under L1, zero the components that would move a weight uphill from 0."""
        free = (self._point != 0) | (direction * self._pseudo_grad < 0) | (not self._penalty.l1)
        return np.where(free, direction, 0)

    def combine(self, g_factor: float, s_factors: F64, y_factors: F64) -> float:
        stepped = s_factors @ self._s_history[: len(s_factors)]
        unscaled = g_factor * self._pseudo_grad + y_factors @ self._y_history[: len(y_factors)]
        self._direction = self._project(stepped + self._precondition(unscaled))
        added = (self._direction - self._project(stepped)) @ self._pseudo_grad
        return self._inner.combine(g_factor, s_factors, y_factors) + float(added)
