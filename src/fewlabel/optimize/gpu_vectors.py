"""The vector work of L-BFGS on the card: two launches and two waits a step.

Each program leaves its own sums, which are then added in float64 and in a fixed order.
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
    """As on the CPU, with the vectors of the line search too."""

    point: torch.Tensor
    gradient: torch.Tensor
    steepest: torch.Tensor
    metric: torch.Tensor
    direction: torch.Tensor
    trial: torch.Tensor
    steps: torch.Tensor
    turns: torch.Tensor


@helper
def _own_part(vectors: int) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """A program's elements, which of them exist, and the size, from the size in vectors of 16."""
    k = tl.program_id(0).to(tl.int64) * _BLOCK + tl.arange(0, _BLOCK)
    size = tl.cast(vectors, tl.int64) * _LANES  # So the compiler knows that rows are aligned.
    return k, k < size, size


@helper
def _leave(sums: tl.tensor, number: tl.tensor, terms: tl.tensor) -> None:
    place = tl.cast(number, tl.int64) * tl.num_programs(0) + tl.program_id(0)
    tl.store(sums + place, tl.sum(terms).to(tl.float64))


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
    _leave(sums, 0, tl.abs(moved))
    _leave(sums, 1, moved * moved)
    _leave(sums, 2, (moved - point) * tl.load(state.steepest + k, inside, 0.0))


@Kernel
def _advance(
    state: State, vectors: int, length: float, has_l1: tl.constexpr, sums: tl.tensor
) -> None:
    k, inside, _ = _own_part(vectors)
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
    k, inside, size = _own_part(vectors)
    new = tl.load(state.trial + k, inside, 0.0)
    gradient = tl.load(loss_gradient + k, inside, 0.0) + l2 * new
    step = new - tl.load(state.point + k, inside, 0.0)
    turn = gradient - tl.load(state.gradient + k, inside, 0.0)
    metric = tl.load(state.metric + k, inside, 0.0)
    push = tl.maximum(tl.minimum(-gradient, l1), -l1)  # Where the point is 0.
    steepest = gradient + tl.where(new < 0, -l1, tl.where(new > 0, l1, push))
    _leave(sums, 0, steepest * steepest)
    _leave(sums, 1, steepest * steepest * metric)
    for pair in range(used):
        stored = k < tl.where(slot != pair, size, 0)
        s = tl.where(stored, tl.load(state.steps + pair * size + k, stored, 0.0), step)
        y = tl.where(stored, tl.load(state.turns + pair * size + k, stored, 0.0), turn) * metric
        _leave(sums, 2 + 4 * pair, s * steepest)
        _leave(sums, 3 + 4 * pair, s * turn)
        _leave(sums, 4 + 4 * pair, y * steepest)
        _leave(sums, 5 + 4 * pair, y * turn)
    tl.store(state.steps + slot * size + k, step, inside)
    tl.store(state.turns + slot * size + k, turn, inside)
    tl.store(state.point + k, new, inside)
    tl.store(state.gradient + k, gradient, inside)
    tl.store(state.steepest + k, steepest, inside)


@Kernel
def _combine(
    state: State,
    vectors: int,
    own: float,
    of_steps: tl.tuple,
    of_turns: tl.tuple,
    used: int,
    has_l1: tl.constexpr,
    sums: tl.tensor,
) -> None:
    k, inside, size = _own_part(vectors)
    steepest = tl.load(state.steepest + k, inside, 0.0)
    direction, turned = tl.full((_BLOCK,), 0, tl.float32), own * steepest
    for pair in tl.static_range(len(of_steps)):
        stored = k < tl.where(used > pair, size, 0)
        direction += of_steps[pair] * tl.load(state.steps + pair * size + k, stored, 0.0)
        turned += of_turns[pair] * tl.load(state.turns + pair * size + k, stored, 0.0)
    direction += turned * tl.load(state.metric + k, inside, 0.0)
    if has_l1:  # A weight at 0 may only leave it downhill.
        free = (tl.load(state.point + k, inside, 0.0) != 0) | (direction * steepest < 0)
        direction = tl.where(free, direction, 0.0)
    tl.store(state.direction + k, direction, inside)
    _move(state, k, inside, direction, has_l1, sums)
    _leave(sums, 3, direction * steepest)


class GpuVectors:
    """See `Vectors`."""

    @card.guarded
    def __init__(self, start: F32 | None, metric: Metric, penalty: Penalty, pairs: int) -> None:
        size = metric.size
        diagonal = card.upload(metric.values).repeat_interleave(
            card.upload(metric.lengths), output_size=size
        )
        self.point = card.zeros(size) if start is None else card.upload(start)
        gradient, steepest, direction = (card.zeros(size) for _ in range(3))
        self.trial, self.loss_gradient = card.zeros(size), card.zeros(size)
        history = card.empty(pairs, size), card.empty(pairs, size)
        state = State(self.point, gradient, steepest, diagonal, direction, self.trial, *history)
        self.pairs, self._penalty, self._vectors = pairs, penalty, (state, size // LANES)
        self._sums = card.empty(2 + 4 * pairs, blocks(size, _BLOCK.value), dtype=torch.float64)
        self._whole_step: F64 | None = None

    @card.guarded
    def _run(self, kernel: Kernel, n_sums: int, *arguments: object) -> F64:
        kernel((self._sums.shape[1],), *self._vectors, *arguments, self._sums)
        return card.download(self._sums[:n_sums].sum(1))

    def advance(self, length: float) -> tuple[float, float]:
        sums, self._whole_step = self._whole_step, None
        if sums is None or length != 1:
            sums = self._run(_advance, 3, float(length), bool(self._penalty.l1))
        return self._penalty.value(sums[0], sums[1]), sums[2]

    def accept(self, slot: int, used: int) -> Products:
        l1, l2 = map(float, self._penalty)
        sums = self._run(_accept, 2 + 4 * used, self.loss_gradient, l1, l2, slot, used)
        return Products(sums[0], sums[1], *sums[2:].reshape(used, 4).T)

    def combine(self, own: float, of_steps: F64, of_turns: F64) -> float:
        """It also takes the whole step, which is what the line search tries first."""
        unused = [0.0] * (self.pairs - len(of_steps))
        factors = (tuple(each.tolist() + unused) for each in (of_steps, of_turns))
        has_l1 = bool(self._penalty.l1)
        sums = self._whole_step = self._run(
            _combine, 4, float(own), *factors, len(of_steps), has_l1
        )
        return float(sums[3])

    @card.guarded
    def set_metric(self, diagonal: F32) -> None:
        self._vectors[0].metric.copy_(card.upload(diagonal))
