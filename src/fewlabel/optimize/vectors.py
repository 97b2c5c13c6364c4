"""The vector work of L-BFGS, fused so that each long vector crosses the memory bus seldom."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fewlabel.lattice.types import Placed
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
_RUN = 1024  # Elements that stay in the nearest cache while every pair is read against them.


class State(NamedTuple):
    """A point, and the history that led to it."""

    point: F32
    gradient: F32  # Of the loss and the L2 penalty.
    steepest: F32  # The shortest subgradient, with the L1 penalty too.
    metric: F32  # A diagonal guess at the inverse Hessian.
    steps: F32  # [pairs, size]: changes in the point.
    turns: F32  # [pairs, size]: changes in the gradient.


def sum_shards[Result](job: Callable[[int, int], Result], size: int, threads: int) -> F64:
    """Add up `job(first, last)` over a vector, in an order that the threads do not change."""
    parts = run_shards(
        lambda k: job(k * _SHARD, min(size, (k + 1) * _SHARD)), -(-size // _SHARD), threads
    )
    return np.sum(np.array(parts, np.float64), axis=0)


@kernel
def _advance(
    state: State, direction: F32, length: float, has_l1: bool, out: F32, first: int, last: int
) -> tuple[float, float, float]:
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
            slope += (moved - point) * load_flat(state.steepest, k)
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
    zero = splat(0)
    for start in range(first, last, _RUN):
        end = min(start + _RUN, last)
        plain = scaled = zero
        for k in range(start, end, LANES):
            new = load_flat(point, k)
            gradient = load_flat(loss_gradient, k) + splat(l2) * new
            store(state.steps, slot, k, new - load_flat(state.point, k))
            store(state.turns, slot, k, gradient - load_flat(state.gradient, k))
            store_flat(state.point, k, new)
            store_flat(state.gradient, k, gradient)
            push = maximum(minimum(zero - gradient, splat(l1)), splat(-l1))  # Where the point is 0.
            push = where_less(new, zero, splat(-l1), where_less(zero, new, splat(l1), push))
            steepest = gradient + push
            store_flat(state.steepest, k, steepest)
            plain += steepest * steepest
            scaled += steepest * steepest * load_flat(state.metric, k)
        dots[0, -1] += total(plain)
        dots[1, -1] += total(scaled)
        for pair in range(used):
            s_g = s_y = y_g = y_y = zero
            for k in range(start, end, LANES):
                steepest, turn = load_flat(state.steepest, k), load(state.turns, slot, k)
                s = load(state.steps, pair, k)
                y = load(state.turns, pair, k) * load_flat(state.metric, k)
                s_g += s * steepest
                s_y += s * turn
                y_g += y * steepest
                y_y += y * turn
            dots[0, pair] += total(s_g)
            dots[1, pair] += total(s_y)
            dots[2, pair] += total(y_g)
            dots[3, pair] += total(y_y)


@kernel
def _combine(
    state: State, factors: F32, own: float, has_l1: bool, out: F32, first: int, last: int
) -> float:
    zero, slope = splat(0), 0.0
    for start in range(first, last, _RUN):
        slopes = zero
        for k in range(start, min(start + _RUN, last), LANES):
            steepest = load_flat(state.steepest, k)
            direction, turned = zero, splat(own) * steepest
            for pair in range(factors.shape[1]):
                direction += splat(factors[0, pair]) * load(state.steps, pair, k)
                turned += splat(factors[1, pair]) * load(state.turns, pair, k)
            direction += turned * load_flat(state.metric, k)
            if has_l1:  # A weight at 0 may only leave it downhill.
                downhill = where_less(direction * steepest, zero, direction, zero)
                direction = where_less(
                    zero, absolute(load_flat(state.point, k)), direction, downhill
                )
            store_flat(out, k, direction)
            slopes += direction * steepest
        slope += total(slopes)
    return slope


class Products(NamedTuple):
    """Dot products after a step. g is the steepest subgradient, y the newest turn, D the metric."""

    g_g: float
    g_d_g: float
    s_g: F64  # For each stored pair.
    s_y: F64
    y_d_g: F64
    y_d_y: F64


class Metric(NamedTuple):
    """A diagonal guess at the inverse Hessian, as runs of equal values."""

    values: F32
    lengths: I64

    @property
    def size(self) -> int:
        return int(self.lengths.sum())


def vector_bytes(size: int, pairs: int) -> int:
    """What `Vectors` hold on either device: seven vectors, and the pairs."""
    return 4 * size * (7 + 2 * pairs)


class Vectors(Protocol):
    """The vectors of one run of L-BFGS, on some device. Their size is a multiple of 16."""

    pairs: int
    point: Placed
    trial: Placed
    loss_gradient: Placed

    def advance(self, length: float) -> tuple[float, float]:
        """Put `trial` some way along the direction. Under L1, weights stop at 0.

        Returns its penalty, and the change in the objective that the slope predicts.
        """

    def accept(self, slot: int, used: int) -> Products:
        """Move to `trial`, whose gradient is `loss_gradient`, and store the pair in `slot`."""

    def combine(self, own: float, of_steps: F64, of_turns: F64) -> float:
        """Set the direction to `steps' a + D (own g + turns' b)`. Returns its slope."""

    def set_metric(self, diagonal: F32) -> None:
        """Replace D. Products that were taken with the old one no longer hold."""


class CpuVectors:
    """See `Vectors`. With no `start`, the point is 0."""

    def __init__(
        self, start: F32 | None, metric: Metric, penalty: Penalty, pairs: int, threads: int
    ) -> None:
        size, diagonal = metric.size, metric.values.repeat(metric.lengths)
        point, gradient, steepest, self._direction = (aligned_zeros(size) for _ in range(4))
        self.trial, self.loss_gradient = aligned_zeros(size), aligned_zeros(size)
        steps, turns = aligned_zeros(pairs, size), aligned_zeros(pairs, size)
        self._state = State(point, gradient, steepest, diagonal, steps, turns)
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

    def combine(self, own: float, of_steps: F64, of_turns: F64) -> float:
        factors = np.array([of_steps, of_turns], np.float32)
        arguments = (factors, float32(own), self._penalty.l1 > 0, self._direction)
        return float(self._sum(lambda *ends: _combine(self._state, *arguments, *ends)))

    def set_metric(self, diagonal: F32) -> None:
        self._state.metric[:] = diagonal
