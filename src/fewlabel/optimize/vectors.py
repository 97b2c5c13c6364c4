"""The vector operations of L-BFGS on the CPU, fused to minimise passes over memory."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fewlabel.lattice.types import DeviceVector
from fewlabel.optimize.control import Penalty
from fewlabel.runtime.arrays import F32, F64, I64, LANES, aligned_zeros
from fewlabel.runtime.jit import float32, kernel
from fewlabel.runtime.simd import (
    absolute,
    load,
    load_flat,
    maximum,
    minimum,
    splat,
    store,
    store_flat,
    total,
    where_less,
)
from fewlabel.runtime.threads import run_shards

_SHARD = 1 << 17
# Elements per tile. A tile stays in the L1 cache while every pair is multiplied with it.
_RUN = 1024


class State(NamedTuple):
    """The current point of L-BFGS, its gradients and its history."""

    point: F32
    gradient: F32  # The gradient of the loss plus the L2 penalty.
    pseudo_grad: F32  # OWL-QN's pseudo-gradient, which includes the L1 penalty.
    metric: F32  # The preconditioner: a diagonal estimate of the inverse Hessian.
    s_history: F32  # [pairs, size]: s, the changes in the point.
    y_history: F32  # [pairs, size]: y, the changes in the gradient.


def sum_shards[Result](job: Callable[[int, int], Result], size: int, threads: int) -> F64:
    """Sum `job(first, last)` over the shards of a vector, in an order independent of `threads`."""
    parts = run_shards(
        lambda k: job(k * _SHARD, min(size, (k + 1) * _SHARD)), -(-size // _SHARD), threads
    )
    return np.sum(np.array(parts, np.float64), axis=0)


@kernel
def _advance(
    state: State, direction: F32, length: float, has_l1: bool, out: F32, first: int, last: int
) -> tuple[float, float, float]:
    """Write a trial point to `out`. Return its |w|_1, its |w|^2 and the predicted change."""
    zero = splat(0)
    size_sum = square_sum = slope_sum = 0.0
    for start in range(first, last, _RUN):
        size = square = slope = zero
        for k in range(start, min(start + _RUN, last), LANES):
            point = load_flat(state.point, k)
            moved = point + splat(length) * load_flat(direction, k)
            if has_l1:
                moved = where_less(moved * point, zero, zero, moved)
            store_flat(out, k, moved)
            size += absolute(moved)
            square += moved * moved
            slope += (moved - point) * load_flat(state.pseudo_grad, k)
        size_sum += total(size)
        square_sum += total(square)
        slope_sum += total(slope)
    return size_sum, square_sum, slope_sum


@kernel
def _accept(
    state: State,
    point: F32,
    loss_gradient: F32,
    l1: float,
    l2: float,
    slot: int,
    used: int,
    first: int,
    last: int,
    dots: F64,
) -> None:
    """Move to `point`, store the new pair in `slot`, and add the dot products to `dots`.

    `dots` is [4, used + 1]. Column k has s_g, s_y, y_d_g and y_d_y for pair k, as in `Products`,
    and the last column starts with g_g and g_d_g.
    """
    zero = splat(0)
    for start in range(first, last, _RUN):
        end = min(start + _RUN, last)
        plain = scaled = zero
        for k in range(start, end, LANES):
            new = load_flat(point, k)
            gradient = load_flat(loss_gradient, k) + splat(l2) * new
            store(state.s_history, slot, k, new - load_flat(state.point, k))
            store(state.y_history, slot, k, gradient - load_flat(state.gradient, k))
            store_flat(state.point, k, new)
            store_flat(state.gradient, k, gradient)
            # This applies where the weight is 0.
            l1_slope = maximum(minimum(zero - gradient, splat(l1)), splat(-l1))
            l1_slope = where_less(new, zero, splat(-l1), where_less(zero, new, splat(l1), l1_slope))
            pseudo_grad = gradient + l1_slope
            store_flat(state.pseudo_grad, k, pseudo_grad)
            plain += pseudo_grad * pseudo_grad
            scaled += pseudo_grad * pseudo_grad * load_flat(state.metric, k)
        dots[0, -1] += total(plain)
        dots[1, -1] += total(scaled)
        for pair in range(used):
            s_g = s_y = y_g = y_y = zero
            for k in range(start, end, LANES):
                pseudo_grad, new_y = load_flat(state.pseudo_grad, k), load(state.y_history, slot, k)
                s = load(state.s_history, pair, k)
                y = load(state.y_history, pair, k) * load_flat(state.metric, k)
                s_g += s * pseudo_grad
                s_y += s * new_y
                y_g += y * pseudo_grad
                y_y += y * new_y
            dots[0, pair] += total(s_g)
            dots[1, pair] += total(s_y)
            dots[2, pair] += total(y_g)
            dots[3, pair] += total(y_y)


@kernel
def _combine(
    state: State, factors: F32, g_factor: float, has_l1: bool, out: F32, first: int, last: int
) -> float:
    """Write the search direction to `out` and return its slope. `factors` is [2, pairs]."""
    zero, slope = splat(0), 0.0
    for start in range(first, last, _RUN):
        slopes = zero
        for k in range(start, min(start + _RUN, last), LANES):
            pseudo_grad = load_flat(state.pseudo_grad, k)
            direction, unscaled = zero, splat(g_factor) * pseudo_grad
            for pair in range(factors.shape[1]):
                direction += splat(factors[0, pair]) * load(state.s_history, pair, k)
                unscaled += splat(factors[1, pair]) * load(state.y_history, pair, k)
            direction += unscaled * load_flat(state.metric, k)
            if has_l1:  # A weight at 0 may only move downhill.
                downhill = where_less(direction * pseudo_grad, zero, direction, zero)
                direction = where_less(
                    zero, absolute(load_flat(state.point, k)), direction, downhill
                )
            store_flat(out, k, direction)
            slopes += direction * pseudo_grad
        slope += total(slopes)
    return slope


class Products(NamedTuple):
    """The dot products that the two-loop recursion needs.

    g is the pseudo-gradient and D the preconditioner. In the arrays, the first letter is the s or y
    of each stored pair, and a final y is that of the newest pair.
    """

    g_g: float
    g_d_g: float
    s_g: F64
    s_y: F64
    y_d_g: F64
    y_d_y: F64


class Metric(NamedTuple):
    """A diagonal estimate of the inverse Hessian, run-length encoded."""

    values: F32
    lengths: I64

    @property
    def size(self) -> int:
        return int(self.lengths.sum())


def vector_bytes(size: int, pairs: int) -> int:
    """Return the memory that `Vectors` use on either device: seven vectors and the history."""
    return 4 * size * (7 + 2 * pairs)


class Vectors(Protocol):
    """The full-length vectors of one L-BFGS run, on some device. The size is a multiple of 16."""

    pairs: int
    point: DeviceVector
    trial: DeviceVector
    loss_gradient: DeviceVector

    def advance(self, length: float) -> tuple[float, float]:
        """Set `trial` to the point plus `length` times the direction.

        Under L1, a weight that would change sign is set to 0. Returns the penalty at `trial`, and
        the change in the objective that the slope predicts.
        """

    def accept(self, slot: int, used: int) -> Products:
        """Move to `trial`, whose gradient is `loss_gradient`, and store the new pair in `slot`."""

    def combine(self, g_factor: float, s_factors: F64, y_factors: F64) -> float:
        """Set the direction to `S' s_factors + D (g_factor g + Y' y_factors)`. Return its slope."""

    def set_metric(self, diagonal: F32) -> None:
        """Replace the preconditioner D. This invalidates any earlier `Products`."""


class CpuVectors:
    """`Vectors` on the CPU. If `start` is None, the point starts at 0."""

    def __init__(
        self, start: F32 | None, metric: Metric, penalty: Penalty, pairs: int, threads: int
    ) -> None:
        size, diagonal = metric.size, metric.values.repeat(metric.lengths)
        point, gradient, pseudo_grad, self._direction = (aligned_zeros(size) for _ in range(4))
        self.trial, self.loss_gradient = aligned_zeros(size), aligned_zeros(size)
        s_history, y_history = aligned_zeros(pairs, size), aligned_zeros(pairs, size)
        self._state = State(point, gradient, pseudo_grad, diagonal, s_history, y_history)
        self._penalty, self._threads = penalty, threads
        self.pairs, self.point = pairs, point
        if start is not None:
            point[:] = start

    def _sum(self, job: Callable[[int, int], object]) -> F64:
        return sum_shards(job, len(self.point), self._threads)

    def advance(self, length: float) -> tuple[float, float]:
        arguments = (self._direction, float32(length), self._penalty.l1 > 0, self.trial)
        size, square, slope = self._sum(lambda *ends: _advance(self._state, *arguments, *ends))
        return self._penalty.value(size, square), slope

    def accept(self, slot: int, used: int) -> Products:
        l1, l2 = map(float32, self._penalty)

        def accept_part(first: int, last: int) -> F64:
            dots = np.zeros((4, used + 1))
            _accept(
                self._state, self.trial, self.loss_gradient, l1, l2, slot, used, first, last, dots
            )
            return dots

        dots = self._sum(accept_part)
        return Products(dots[0, -1], dots[1, -1], *dots[:, :-1])

    def combine(self, g_factor: float, s_factors: F64, y_factors: F64) -> float:
        factors = np.array([s_factors, y_factors], np.float32)
        arguments = (factors, float32(g_factor), self._penalty.l1 > 0, self._direction)
        return float(self._sum(lambda *ends: _combine(self._state, *arguments, *ends)))

    def set_metric(self, diagonal: F32) -> None:
        self._state.metric[:] = diagonal
