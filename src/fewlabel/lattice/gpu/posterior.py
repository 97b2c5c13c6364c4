"""Computes log Z, marginals and expected transition counts from the scaled messages."""

import math

import torch
import triton.language as tl

from fewlabel.lattice.cpu import scaled as cpu
from fewlabel.lattice.gpu import card
from fewlabel.lattice.gpu.launch import Kernel, blocks, helper
from fewlabel.lattice.gpu.scaled import (
    BACKWARD,
    FLOOR,
    FORWARD,
    LIFT,
    Messages,
    message,
    product,
    put_rows,
    rows_at,
)
from fewlabel.lattice.gpu.tables import Sizes

MAX_FLOOR_MASS = tl.constexpr(cpu.MAX_FLOOR_MASS)
_TOKENS = tl.constexpr(32)
# Enough programs to fill a GPU. The number is fixed so that the order of summation is too.
_PROGRAMS = 1024
# Tensor cores round their sums towards zero, and a longer run would make that bias visible.
_RUN = tl.constexpr(256)


@helper
def _masses(
    messages: Messages, sizes: Sizes, t: tl.tensor, wanted: tl.tensor, j: tl.tensor
) -> tl.tensor:
    """Return the unnormalised marginals, which sum to z."""
    ahead = rows_at(messages.incoming, sizes, 2 * t + BACKWARD, wanted, j)
    return message(messages, sizes, FORWARD, t, wanted, j) * ahead


@Kernel
def _add_marginals(
    bounds: tl.tensor,
    sizes: Sizes,
    messages: Messages,
    scale: float,
    normalisers: tl.tensor,
    pair_weights: tl.tensor,
    out: tl.tensor,
    log_z: tl.tensor,
) -> None:
    s = tl.program_id(0)
    first, end = tl.load(bounds + s), tl.load(bounds + s + 1)
    logs = tl.full((_TOKENS,), 0, tl.float64)
    failures = tl.full((_TOKENS,), 0, tl.int32)
    for start in range(0, end - first, _TOKENS):
        t = first + start + tl.arange(0, _TOKENS)
        z = tl.full((_TOKENS,), 0, tl.float32)
        floor_mass = tl.full((_TOKENS,), 0, tl.float32)
        for block in range(0, sizes.width, sizes.block):
            j = block + tl.arange(0, sizes.block)
            masses = _masses(messages, sizes, t, t < end, j)
            clamped = rows_at(messages.emissions, sizes, t, t < end, j) < 2 * FLOOR
            z += tl.sum(masses, 1)
            floor_mass += tl.sum(tl.where(clamped, masses, 0.0), 1)
        failures |= tl.where((floor_mass + 1 <= z * MAX_FLOOR_MASS) | (t >= end), 0, 1)
        tl.store(normalisers + t, z, t < end)
        norms = tl.load(messages.norms + 2 * t + FORWARD, t < end, LIFT)
        logs += tl.log(norms.to(tl.float64) * FLOOR)
        logs += tl.load(messages.tops + 1 + t, t < end, 0.0).to(tl.float64)
    trusted = tl.max(failures) == 0
    steps = tl.maximum(end - first - 1, 0).to(tl.float64)
    total = tl.sum(logs) + steps * tl.load(messages.tops).to(tl.float64)
    tl.store(log_z + s, tl.where(trusted, total, math.nan))
    tl.debug_barrier()
    for start in range(0, end - first, _TOKENS):
        t = first + start + tl.arange(0, _TOKENS)
        wanted = t < tl.where(trusted, end, first)
        inverse = 1 / tl.load(normalisers + t, wanted, 1.0)
        tl.store(pair_weights + t, tl.where(wanted & (t + 1 < end), inverse * LIFT, 0.0), t < end)
        for block in range(0, sizes.width, sizes.block):
            j = block + tl.arange(0, sizes.block)
            marginals = _masses(messages, sizes, t, wanted, j) * inverse[:, None]
            sums = rows_at(out, sizes, t, wanted, j) + scale * marginals
            put_rows(out, sizes, t, wanted, j, sums)


def add_marginals(
    bounds: torch.Tensor, sizes: Sizes, messages: Messages, scale: float, out: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Add `scale` times the marginals to `out`, skipping sequences that may have lost precision.

    Returns log Z, which is NaN for the skipped sequences, and each token's weight for
    `count_transitions`.
    """
    log_z = card.empty(len(bounds) - 1, dtype=torch.float64)
    normalisers, pair_weights = card.empty(len(out)), card.empty(len(out))
    _add_marginals(
        (len(log_z),), bounds, sizes, messages, scale, normalisers, pair_weights, out, log_z
    )
    return log_z, pair_weights


@Kernel
def _count_transitions(
    sizes: Sizes, messages: Messages, pair_weights: tl.tensor, n_tokens: int, out: tl.tensor
) -> None:
    part = tl.program_id(0).to(tl.int64)
    i = tl.program_id(1) * sizes.block + tl.arange(0, sizes.block)
    j = tl.program_id(2) * sizes.block + tl.arange(0, sizes.block)
    counts = tl.full((sizes.block, sizes.block), 0, tl.float32)
    for run in range(part, tl.cdiv(n_tokens, _RUN), tl.num_programs(0)):
        sums = tl.full((sizes.block, sizes.block), 0, tl.float32)
        for start in range(0, tl.minimum(n_tokens - run * _RUN, _RUN), _TOKENS):
            t = run * _RUN + start + tl.arange(0, _TOKENS).to(tl.int64)
            pair_weight = tl.load(pair_weights + t, t < n_tokens, 0.0)
            before = message(messages, sizes, FORWARD, t, pair_weight > 0, i) * pair_weight[:, None]
            after = message(messages, sizes, BACKWARD, t + 1, pair_weight > 0, j)
            sums = product(tl.trans(before), after, sums)
        counts += sums
    counts *= rows_at(messages.factors, sizes, i, i < sizes.width, j) * FLOOR
    put_rows(out, sizes, part * sizes.width + i, i < sizes.width, j, counts)


def count_transitions(sizes: Sizes, messages: Messages, pair_weights: torch.Tensor) -> torch.Tensor:
    """Return the [L, L] sum over t of p(y[t] = i, y[t + 1] = j), for tokens with nonzero weight."""
    side, n_labels = sizes.cover(sizes.block), sizes.n_labels.value
    parts = min(blocks(_PROGRAMS, side**2), blocks(len(pair_weights), _RUN.value))
    counts = card.empty(parts, sizes.width.value, sizes.width.value)
    warps = 4 if sizes.block.value <= 32 else 8
    _count_transitions(
        (parts, side, side), sizes, messages, pair_weights, len(pair_weights), counts, warps=warps
    )
    return counts.sum(0)[:n_labels, :n_labels]
