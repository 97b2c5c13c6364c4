"""Forward-backward on scaled float32 probabilities, for chains without edge features.

The method and its precision check are those of `lattice.cpu.scaled`. The two directions run in
parallel. Each program takes 16 sequences of similar length, so that a step is one matrix product:

    message[t] ~ e[t] * incoming[t],    incoming[t + 1] = message[t] M

In the backward direction, M is transposed and t decreases. Only `incoming` and the normalisers are
stored.
"""

from typing import NamedTuple

import torch
import triton.language as tl

from fewlabel.lattice.cpu import chain as cpu
from fewlabel.lattice.gpu import card
from fewlabel.lattice.gpu.chain import (
    NEG_INF,
    Chain,
    Edges,
    allowed_scores,
    finite,
    plain_transitions,
)
from fewlabel.lattice.gpu.launch import Kernel, blocks, helper
from fewlabel.lattice.gpu.tables import Sizes

FLOOR, LIFT = tl.constexpr(cpu.FLOOR), tl.constexpr(1 / cpu.FLOOR)
FORWARD, BACKWARD = tl.constexpr(0), tl.constexpr(1)
_LOG_FLOOR = tl.constexpr(cpu.LOG_FLOOR)
_TOKENS = tl.constexpr(32)
_SEQUENCES = tl.constexpr(16)


class Messages(NamedTuple):
    factors: torch.Tensor  # [2, W, W]: exp(transition - their maximum) / FLOOR, for each direction.
    tops: torch.Tensor  # [tokens + 1]: the best transition score, and then each token's best score.
    emissions: torch.Tensor  # [tokens, W]
    incoming: torch.Tensor  # [tokens, 2, W]
    norms: torch.Tensor  # [tokens, 2]


@helper
def product(left: tl.tensor, right: tl.tensor, sums: tl.tensor) -> tl.tensor:
    """Return sums + left @ right. Wide products use three TF32 passes to keep float32 accuracy."""
    precision: tl.constexpr = "ieee" if right.shape[1] <= 32 else "tf32x3"
    return tl.dot(left, right, sums, input_precision=precision)


@helper
def _emit(emissions: tl.tensor, incoming: tl.tensor, norms: tl.tensor) -> tl.tensor:
    scaled = emissions * incoming * (1 / tl.maximum(norms, FLOOR * FLOOR))[:, None]
    return tl.maximum(scaled, tl.minimum(emissions, FLOOR))


@helper
def rows_at(
    array: tl.tensor, sizes: Sizes, rows: tl.tensor, wanted: tl.tensor, j: tl.tensor
) -> tl.tensor:
    """Load the [rows, j] tile of an array of width W, with 0 in the rows that are not `wanted`."""
    inside = wanted[:, None] & (j < sizes.width)[None, :]
    return tl.load(array + rows[:, None] * sizes.width + j[None, :], inside, 0.0)


@helper
def put_rows(
    array: tl.tensor,
    sizes: Sizes,
    rows: tl.tensor,
    wanted: tl.tensor,
    j: tl.tensor,
    values: tl.tensor,
) -> None:
    inside = wanted[:, None] & (j < sizes.width)[None, :]
    tl.store(array + rows[:, None] * sizes.width + j[None, :], values, inside)


@helper
def message(
    messages: Messages,
    sizes: Sizes,
    direction: tl.tensor,
    t: tl.tensor,
    wanted: tl.tensor,
    j: tl.tensor,
) -> tl.tensor:
    """Recompute the normalised forward or backward messages at tokens t."""
    return _emit(
        rows_at(messages.emissions, sizes, t, wanted, j),
        rows_at(messages.incoming, sizes, 2 * t + direction, wanted, j),
        tl.load(messages.norms + 2 * t + direction, wanted, 1.0),
    )


@helper
def _exponentiate_transitions(chain: Chain, edges: Edges, sizes: Sizes, out: Messages) -> None:
    lanes = tl.arange(0, sizes.tile)
    top = tl.full((), NEG_INF, tl.float32)
    for row in range(0, sizes.width, sizes.tile):
        for column in range(0, sizes.width, sizes.tile):
            plain = plain_transitions(chain, edges, sizes, row + lanes, column + lanes)
            top = tl.maximum(top, tl.max(plain))
    top = finite(top)
    tl.store(out.tops, top)
    for row in range(0, sizes.width, sizes.tile):
        for column in range(0, sizes.width, sizes.tile):
            i, j = row + lanes, column + lanes
            relative = plain_transitions(chain, edges, sizes, i, j) - top
            factors = tl.exp(tl.maximum(relative, _LOG_FLOOR)) * LIFT
            put_rows(out.factors, sizes, i, i < sizes.width, j, factors)
            put_rows(out.factors, sizes, j + sizes.width, j < sizes.width, i, tl.trans(factors))


@Kernel
def _exponentiate(chain: Chain, edges: Edges, sizes: Sizes, n_tokens: int, out: Messages) -> None:
    """Exponentiate the scores. Program 0 does the transitions, which saves a launch."""
    if tl.program_id(0) == 0:
        _exponentiate_transitions(chain, edges, sizes, out)
    else:
        t = (tl.program_id(0).to(tl.int64) - 1) * _TOKENS + tl.arange(0, _TOKENS)
        inside, column = t < n_tokens, tl.minimum(t, n_tokens - 1)[:, None]
        tops = tl.full((_TOKENS,), NEG_INF, tl.float32)
        for block in range(0, sizes.width, sizes.block):
            j = block + tl.arange(0, sizes.block)
            tops = tl.maximum(tops, tl.max(allowed_scores(chain, sizes, column, j[None, :]), 1))
        tops = finite(tops)
        tl.store(out.tops + 1 + t, tops, inside)
        for block in range(0, sizes.width, sizes.block):
            j = block + tl.arange(0, sizes.block)
            allowed = allowed_scores(chain, sizes, column, j[None, :])
            emissions = tl.exp(tl.maximum(allowed - tops[:, None], _LOG_FLOOR))
            put_rows(
                out.emissions, sizes, t, inside, j, tl.where(allowed > NEG_INF, emissions, 0.0)
            )


@helper
def _sweep_in_registers(
    messages: Messages, sizes: Sizes, direction: tl.tensor, t: tl.tensor, lengths: tl.tensor
) -> None:
    """Pass messages when the whole transition matrix fits in one block."""
    j, step = tl.arange(0, sizes.block), 1 - 2 * direction
    factors = rows_at(messages.factors, sizes, direction * sizes.width + j, j < sizes.width, j)
    incoming = tl.full((_SEQUENCES, sizes.block), LIFT, tl.float32)
    emissions = rows_at(messages.emissions, sizes, t, lengths > 0, j)
    for k in range(tl.max(lengths)):
        # Loaded one step early, so that the product hides the latency.
        following = rows_at(messages.emissions, sizes, t + step, k + 1 < lengths, j)
        norms = tl.sum(emissions * incoming, 1)
        put_rows(messages.incoming, sizes, 2 * t + direction, k < lengths, j, incoming)
        tl.store(messages.norms + 2 * t + direction, norms, k < lengths)
        incoming = product(_emit(emissions, incoming, norms), factors, tl.zeros_like(incoming))
        emissions = following
        t += step


@helper
def _sweep_in_blocks(
    messages: Messages, sizes: Sizes, direction: tl.tensor, t: tl.tensor, lengths: tl.tensor
) -> None:
    """Pass messages one block of labels at a time, for label sets that need several blocks."""
    lanes, step = tl.arange(0, sizes.block), 1 - 2 * direction
    for k in range(tl.max(lengths)):
        norms = tl.full((_SEQUENCES,), 0, tl.float32)
        for column in range(0, sizes.width, sizes.block):
            j = column + lanes
            incoming = tl.full((_SEQUENCES, sizes.block), LIFT, tl.float32)
            if k > 0:
                incoming = tl.zeros_like(incoming)
                for row in range(0, sizes.width, sizes.block):
                    i = row + lanes
                    before = message(messages, sizes, direction, t - step, k < lengths, i)
                    rows = direction * sizes.width + i
                    factors = rows_at(messages.factors, sizes, rows, i < sizes.width, j)
                    incoming = product(before, factors, incoming)
            put_rows(messages.incoming, sizes, 2 * t + direction, k < lengths, j, incoming)
            norms += tl.sum(rows_at(messages.emissions, sizes, t, k < lengths, j) * incoming, 1)
        tl.store(messages.norms + 2 * t + direction, norms, k < lengths)
        tl.debug_barrier()
        t += step


@Kernel
def _sweep(
    bounds: tl.tensor, order: tl.tensor, n_sequences: int, sizes: Sizes, messages: Messages
) -> None:
    direction = tl.program_id(0) % 2
    rank = (tl.program_id(0) // 2).to(tl.int64) * _SEQUENCES + tl.arange(0, _SEQUENCES)
    s = tl.load(order + rank, rank < n_sequences, 0)
    first, end = tl.load(bounds + s), tl.load(bounds + s + 1)
    t = tl.where(direction == FORWARD, first, end - 1)
    lengths = tl.where(rank < n_sequences, end - first, 0)
    if sizes.width <= sizes.block:
        _sweep_in_registers(messages, sizes, direction, t, lengths)
    else:
        _sweep_in_blocks(messages, sizes, direction, t, lengths)


def pass_messages(chain: Chain, edges: Edges, sizes: Sizes, order: torch.Tensor) -> Messages:
    """Compute the forward and backward messages. `order` lists the sequences, longest first."""
    n_tokens, width = chain.scores.shape
    messages = Messages(
        card.empty(2, width, width),
        card.empty(n_tokens + 1),
        card.empty(n_tokens, width),
        card.empty(n_tokens, 2, width),
        card.empty(n_tokens, 2),
    )
    _exponentiate((1 + blocks(n_tokens, _TOKENS.value),), chain, edges, sizes, n_tokens, messages)
    grid = (2 * blocks(len(order), _SEQUENCES.value),)
    _sweep(grid, chain.bounds, order, len(order), sizes, messages)
    return messages
