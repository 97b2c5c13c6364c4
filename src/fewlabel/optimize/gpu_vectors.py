"""The vector operations of L-BFGS on the GPU, with two launches and two waits per step.

Each program writes its own partial sums, which are then added in float64 in a fixed order. The
kernels mirror those of `optimize.vectors`.
"""

from typing import NamedTuple

import torch
import triton.language as tl

from fewlabel.lattice.gpu import card
from fewlabel.lattice.gpu.launch import Kernel, blocks, helper
from fewlabel.optimize.control import Penalty
from fewlabel.optimize.vectors import Metric, Products
from fewlabel.runtime.arrays import F32, F64, LANES

_BLOCK = tl.constexpr(1024)
_LANES = tl.constexpr(LANES)


class State(NamedTuple):
    """The fields of `vectors.State`, plus the line search's `direction` and `trial`."""

    point: torch.Tensor
    gradient: torch.Tensor
    pseudo_grad: torch.Tensor
    metric: torch.Tensor
    direction: torch.Tensor
    trial: torch.Tensor
    s_history: torch.Tensor
    y_history: torch.Tensor


@helper
def _program_slice(vectors: int) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Return this program's indices, their validity mask, and the size (`vectors` * 16)."""
    k = tl.program_id(0).to(tl.int64) * _BLOCK + tl.arange(0, _BLOCK)
    # The multiplication tells the compiler that rows are aligned.
    size = tl.cast(vectors, tl.int64) * _LANES
    return k, k < size, size


@helper
def _store_sum(sums: tl.tensor, number: tl.tensor, terms: tl.tensor) -> None:
    """Store this program's part of the sum with the given `number`."""
    index = tl.cast(number, tl.int64) * tl.num_programs(0) + tl.program_id(0)
    tl.store(sums + index, tl.sum(terms).to(tl.float64))


@helper
def _move(
    state: State,
    k: tl.tensor,
    inside: tl.tensor,
    step: tl.tensor,
    has_l1: tl.constexpr,
    sums: tl.tensor,
) -> None:
    point = tl.load(state.point + k, inside, 0.0)
    moved = point + step
    if has_l1:
        moved = tl.where(moved * point < 0, 0.0, moved)
    tl.store(state.trial + k, moved, inside)
    _store_sum(sums, 0, tl.abs(moved))
    _store_sum(sums, 1, moved * moved)
    _store_sum(sums, 2, (moved - point) * tl.load(state.pseudo_grad + k, inside, 0.0))


@Kernel
def _advance(
    state: State, vectors: int, length: float, has_l1: tl.constexpr, sums: tl.tensor
) -> None:
    k, inside, _ = _program_slice(vectors)
    _move(state, k, inside, length * tl.load(state.direction + k, inside, 0.0), has_l1, sums)


@Kernel
def _accept(
    state: State,
    vectors: int,
    loss_gradient: tl.tensor,
    l1: float,
    l2: float,
    slot: int,
    used: int,
    sums: tl.tensor,
) -> None:
    k, inside, size = _program_slice(vectors)
    new = tl.load(state.trial + k, inside, 0.0)
    gradient = tl.load(loss_gradient + k, inside, 0.0) + l2 * new
    step = new - tl.load(state.point + k, inside, 0.0)
    new_y = gradient - tl.load(state.gradient + k, inside, 0.0)
    metric = tl.load(state.metric + k, inside, 0.0)
    l1_slope = tl.maximum(tl.minimum(-gradient, l1), -l1)  # This applies where the weight is 0.
    pseudo_grad = gradient + tl.where(new < 0, -l1, tl.where(new > 0, l1, l1_slope))
    _store_sum(sums, 0, pseudo_grad * pseudo_grad)
    _store_sum(sums, 1, pseudo_grad * pseudo_grad * metric)
    for pair in range(used):
        stored = k < tl.where(slot != pair, size, 0)
        s = tl.where(stored, tl.load(state.s_history + pair * size + k, stored, 0.0), step)
        y = (
            tl.where(stored, tl.load(state.y_history + pair * size + k, stored, 0.0), new_y)
            * metric
        )
        _store_sum(sums, 2 + 4 * pair, s * pseudo_grad)
        _store_sum(sums, 3 + 4 * pair, s * new_y)
        _store_sum(sums, 4 + 4 * pair, y * pseudo_grad)
        _store_sum(sums, 5 + 4 * pair, y * new_y)
    tl.store(state.s_history + slot * size + k, step, inside)
    tl.store(state.y_history + slot * size + k, new_y, inside)
    tl.store(state.point + k, new, inside)
    tl.store(state.gradient + k, gradient, inside)
    tl.store(state.pseudo_grad + k, pseudo_grad, inside)


@Kernel
def _combine(
    state: State,
    vectors: int,
    g_factor: float,
    s_factors: tl.tuple,
    y_factors: tl.tuple,
    used: int,
    has_l1: tl.constexpr,
    sums: tl.tensor,
) -> None:
    k, inside, size = _program_slice(vectors)
    pseudo_grad = tl.load(state.pseudo_grad + k, inside, 0.0)
    direction, unscaled = tl.full((_BLOCK,), 0, tl.float32), g_factor * pseudo_grad
    for pair in tl.static_range(len(s_factors)):
        stored = k < tl.where(used > pair, size, 0)
        direction += s_factors[pair] * tl.load(state.s_history + pair * size + k, stored, 0.0)
        unscaled += y_factors[pair] * tl.load(state.y_history + pair * size + k, stored, 0.0)
    direction += unscaled * tl.load(state.metric + k, inside, 0.0)
    if has_l1:  # A weight at 0 may only move downhill.
        free = (tl.load(state.point + k, inside, 0.0) != 0) | (direction * pseudo_grad < 0)
        direction = tl.where(free, direction, 0.0)
    tl.store(state.direction + k, direction, inside)
    _move(state, k, inside, direction, has_l1, sums)
    _store_sum(sums, 3, direction * pseudo_grad)


class GpuVectors:
    """`Vectors` on the GPU. If `start` is None, the point starts at 0."""

    @card.guarded
    def __init__(self, start: F32 | None, metric: Metric, penalty: Penalty, pairs: int) -> None:
        size = metric.size
        diagonal = card.upload(metric.values).repeat_interleave(
            card.upload(metric.lengths), output_size=size
        )
        self.point = card.zeros(size) if start is None else card.upload(start)
        gradient, pseudo_grad, direction = (card.zeros(size) for _ in range(3))
        self.trial, self.loss_gradient = card.zeros(size), card.zeros(size)
        history = card.empty(pairs, size), card.empty(pairs, size)
        state = State(self.point, gradient, pseudo_grad, diagonal, direction, self.trial, *history)
        self.pairs, self._penalty, self._vectors = pairs, penalty, (state, size // LANES)
        self._sums = card.empty(2 + 4 * pairs, blocks(size, _BLOCK.value), dtype=torch.float64)
        self._unit_step_sums: F64 | None = None

    @card.guarded
    def _run(self, kernel: Kernel, n_sums: int, *arguments: object) -> F64:
        kernel((self._sums.shape[1],), *self._vectors, *arguments, self._sums)
        return card.download(self._sums[:n_sums].sum(1))

    def advance(self, length: float) -> tuple[float, float]:
        sums, self._unit_step_sums = self._unit_step_sums, None
        if sums is None or length != 1:
            sums = self._run(_advance, 3, float(length), bool(self._penalty.l1))
        return self._penalty.value(sums[0], sums[1]), sums[2]

    def accept(self, slot: int, used: int) -> Products:
        l1, l2 = map(float, self._penalty)
        sums = self._run(_accept, 2 + 4 * used, self.loss_gradient, l1, l2, slot, used)
        return Products(sums[0], sums[1], *sums[2:].reshape(used, 4).T)

    def combine(self, g_factor: float, s_factors: F64, y_factors: F64) -> float:
        """Set the direction, and also take the unit step, which the line search tries first."""
        unused = [0.0] * (self.pairs - len(s_factors))
        factors = (tuple(each.tolist() + unused) for each in (s_factors, y_factors))
        has_l1 = bool(self._penalty.l1)
        sums = self._unit_step_sums = self._run(
            _combine, 4, float(g_factor), *factors, len(s_factors), has_l1
        )
        return float(sums[3])

    @card.guarded
    def set_metric(self, diagonal: F32) -> None:
        self._vectors[0].metric.copy_(card.upload(diagonal))
