"""Fast forward-backward on scaled float32 probabilities, with a check for lost precision.

With emissions e and transition factors M, and each row normalised to sum to 1:

    forward[t]  ~ e[t] * (forward[t - 1] M)
    backward[t] ~ e[t] * ahead[t],   ahead[t] = M backward[t + 1]
    p(y[t] = j) ~ forward[t, j] ahead[t, j]

Small values are clamped to FLOOR instead of underflowing to 0, so that their effect can be bounded.
The error from a clamped emission is at most its own marginal. The error from a clamped message or
factor is at most FLOOR / z, where z is the marginals' normaliser. If either could be significant,
the caller is told to work in log space instead.
"""

import math
from typing import NamedTuple

import numpy as np

from fewlabel.lattice.cpu.chain import (
    FACTORS,
    FACTORS_BACK,
    FLOOR,
    LOG_FLOOR,
    SHIFTS,
    Chain,
    allowed_scores,
    has_edges,
    load_transitions,
    mask_of,
)
from fewlabel.lattice.types import Masks
from fewlabel.runtime.arrays import F32, F64, LANES, aligned_zeros, padded
from fewlabel.runtime.jit import YES, float32, helper, inline, unsigned
from fewlabel.runtime.simd import (
    exp,
    largest,
    load,
    maximum,
    minimum,
    splat,
    store,
    total,
    where_less,
)

EMISSIONS, FORWARD, BACKWARD, AHEAD = range(4)  # Indices into `Messages.scaled`.
MAX_FLOOR_MASS = 1e-7  # The largest fraction of a token's probability that may come from clamping.


class Messages(NamedTuple):
    """One thread's scratch space for the forward-backward messages of one sequence."""

    scaled: F32  # [4, tokens, W]
    norms: F32  # [tokens]: first the normaliser of `forward`, and later 1 / z.
    logs: F64  # [tokens, L], for the log-space method.
    rows: F64  # [2, L], for the log-space method.


def make_messages(tokens: int, n_labels: int) -> Messages:
    scaled = aligned_zeros(AHEAD + 1, tokens, padded(n_labels))
    logs = np.empty((tokens + 2, n_labels))
    return Messages(scaled, np.empty(tokens, np.float32), logs[2:], logs[:2])


@inline
def _multiply(rows: F32, t: int, matrix: F32, n_labels: int, out: F32, at: int) -> None:
    """Set out[at] = rows[t] @ matrix. Entries past L are 0, so the unrolled loops may overrun."""
    at_row = unsigned(t)
    block = 0
    while block + LANES < out.shape[1]:
        a0 = a1 = b0 = b1 = splat(0)
        for i in range(0, n_labels, 2):
            even, odd = splat(rows[at_row, unsigned(i)]), splat(rows[at_row, unsigned(i + 1)])
            a0 += even * load(matrix, i, block)
            b0 += even * load(matrix, i, block + LANES)
            a1 += odd * load(matrix, i + 1, block)
            b1 += odd * load(matrix, i + 1, block + LANES)
        store(out, at, block, a0 + a1)
        store(out, at, block + LANES, b0 + b1)
        block += 2 * LANES
    if block < out.shape[1]:
        a0 = a1 = b0 = b1 = splat(0)
        for i in range(0, n_labels, 4):
            a0 += splat(rows[at_row, unsigned(i)]) * load(matrix, i, block)
            a1 += splat(rows[at_row, unsigned(i + 1)]) * load(matrix, i + 1, block)
            b0 += splat(rows[at_row, unsigned(i + 2)]) * load(matrix, i + 2, block)
            b1 += splat(rows[at_row, unsigned(i + 3)]) * load(matrix, i + 3, block)
        store(out, at, block, (a0 + a1) + (b0 + b1))


@inline
def _dot(a: F32, b: F32, t: int) -> float:
    sums = splat(0)
    for block in range(0, a.shape[1], LANES):
        sums += load(a, t, block) * load(b, t, block)
    return total(sums)


@inline
def _emit(emissions: F32, incoming: F32, t: int, out: F32) -> float:
    """Set out[t] to emissions[t] * incoming[t], normalised and clamped. Return the normaliser."""
    norm = _dot(emissions, incoming, t)
    scale = splat(float32(1) / norm)
    for block in range(0, out.shape[1], LANES):
        emission = load(emissions, t, block)
        floor = minimum(emission, splat(FLOOR))
        store(out, t, block, maximum(emission * load(incoming, t, block) * scale, floor))
    return norm


@helper
def scaled_posterior(
    chain: Chain, top: float, scores: F32, masks: Masks, first: int, messages: Messages
) -> float:
    """Run forward-backward on one sequence. Return log Z, or NaN if precision may be lost.

    `top` is the largest plain transition score. Afterwards, the marginals are
    `forward * ahead * norms`.
    """
    n_labels, length, width = chain.table.n_labels, len(scores), scores.shape[1]
    emissions, ahead = messages.scaled[EMISSIONS], messages.scaled[AHEAD]
    forward, backward = messages.scaled[FORWARD], messages.scaled[BACKWARD]
    factors, factors_back = chain.matrices[FACTORS], chain.matrices[FACTORS_BACK]
    shifts, log_z = chain.matrices[SHIFTS], 0.0
    for t in range(length):
        mask = mask_of(masks, first + t, n_labels)
        tops = splat(-np.inf)
        for block in range(0, width, LANES):
            allowed = allowed_scores(scores, t, block, masks.sets, mask, chain.moves)
            if t > 0:
                allowed += load(shifts, 0, block)
            store(emissions, t, block, allowed)
            tops = maximum(tops, allowed)
        best = largest(tops)
        log_z += best
        for block in range(0, width, LANES):
            allowed = load(emissions, t, block)
            emission = exp(maximum(allowed - splat(best), splat(LOG_FLOOR)))
            store(emissions, t, block, where_less(splat(-np.inf), allowed, emission, splat(0)))

    for block in range(0, width, LANES):
        store(forward, 0, block, splat(1 / FLOOR))
        store(ahead, length - 1, block, splat(1 / FLOOR))
    # The two directions share one loop, so that each hides the latency of the other's sums.
    for t in range(length):
        back = length - 1 - t
        if t > 0:
            log_z += load_transitions(chain, first + t, YES) if has_edges(chain) else top
            _multiply(forward, t - 1, factors, n_labels, forward, t)
            if has_edges(chain):
                load_transitions(chain, first + back + 1, YES)
            _multiply(backward, back + 1, factors_back, n_labels, ahead, back)
        messages.norms[t] = _emit(emissions, forward, t, forward)
        _emit(emissions, ahead, back, backward)

    product = 1.0
    for t in range(length):
        masses = floor_mass = splat(0)
        for block in range(0, width, LANES):
            mass = load(forward, t, block) * load(ahead, t, block)
            masses += mass
            floor_mass += where_less(load(emissions, t, block), splat(2 * FLOOR), mass, splat(0))
        z = total(masses)
        # z is scaled by 1 / FLOOR, so the bound for clamped messages is 1. NaN also fails this
        # test.
        if not total(floor_mass) + 1 <= MAX_FLOOR_MASS * z:
            return np.nan
        product *= messages.norms[t] * FLOOR
        messages.norms[t] = float32(1) / z
        # Take a logarithm only when the product nears float64's limits.
        if not 1e-250 < product < 1e250:
            log_z += math.log(product)
            product = 1.0
    return log_z + math.log(product)


@helper
def add_scaled_pairs(
    messages: Messages, first: int, last: int, factors: F32, n_labels: int, scale: float, out: F32
) -> None:
    """Add scale * p(y[t - 1] = i, y[t] = j) to out[i, j], for `first <= t < last`.

    Call `add_scaled_marginals` first: it replaces the emissions with `forward * norms`.
    """
    before, backward = messages.scaled[EMISSIONS], messages.scaled[BACKWARD]
    for start in range(first, last, 64):  # 64 rows stay in the L1 cache.
        for block in range(0, out.shape[1], LANES):
            for i in range(0, n_labels, 4):
                s0 = s1 = s2 = s3 = splat(0)
                for t in range(start, min(start + 64, last)):
                    after, row = load(backward, t, block), unsigned(t - 1)
                    s0 += splat(before[row, unsigned(i)]) * after
                    s1 += splat(before[row, unsigned(i + 1)]) * after
                    s2 += splat(before[row, unsigned(i + 2)]) * after
                    s3 += splat(before[row, unsigned(i + 3)]) * after
                for k, sums in ((i, s0), (i + 1, s1), (i + 2, s2), (i + 3, s3)):
                    pairs = sums * load(factors, k, block) * splat(scale * FLOOR)
                    store(out, k, block, load(out, k, block) + pairs)


@helper
def add_scaled_marginals(messages: Messages, scale: float, out: F32) -> None:
    """Add `scale` times the marginals to `out`, and prepare EMISSIONS for `add_scaled_pairs`."""
    forward, ahead = messages.scaled[FORWARD], messages.scaled[AHEAD]
    before = messages.scaled[EMISSIONS]
    for t in range(len(out)):
        norm = splat(messages.norms[t] * float32(1 / FLOOR))
        for block in range(0, out.shape[1], LANES):
            weighted = load(forward, t, block) * norm
            store(before, t, block, weighted)
            marginals = weighted * load(ahead, t, block) * splat(scale * FLOOR)
            store(out, t, block, load(out, t, block) + marginals)
