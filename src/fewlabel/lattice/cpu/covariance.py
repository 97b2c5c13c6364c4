"""The gradient for generalized expectation and entropy regularisation, on the CPU.

A `Direction` gives a value to each label and transition of a path. The gradient of the path's
expected value is its covariance with the feature counts, which one extra pass computes.

The posterior is a Markov chain with transitions q[t, i, j] = p(y[t] = j | y[t - 1] = i). Let
d[t, i, j] be the direction's value on that transition. A backward pass computes the expected sum of
d over the rest of the sequence, given each label:

    future[t - 1, i] = sum_j q[t, i, j] (d[t, i, j] + future[t, j])

A forward pass then carries the marginals m and their derivative c along the direction. The
derivative of a pair's marginal is

    q[t, i, j] (c[t - 1, i] + m[t - 1, i] (d[t, i, j] + future[t, j] - future[t - 1, i]))

and c[t, j] is its sum over i. The cost does not depend on how many rules make up the direction.
"""

import math

import numpy as np

from fewlabel.lattice.cpu.chain import (
    COUNTS,
    FACTORS,
    PAIRS,
    SCORES,
    Chain,
    clear,
    has_edges,
    load_transitions,
    start_chain,
)
from fewlabel.lattice.cpu.exact import log_backward, walk_forward
from fewlabel.lattice.cpu.posterior import add_pairs
from fewlabel.lattice.cpu.scaled import (
    AHEAD,
    BACKWARD,
    EMISSIONS,
    FORWARD,
    Messages,
    scaled_posterior,
)
from fewlabel.lattice.cpu.tables import add_to_row
from fewlabel.lattice.types import Direction, Masks
from fewlabel.runtime.arrays import F32, F64, I64, LANES
from fewlabel.runtime.jit import YES, float32, helper, inline, kernel
from fewlabel.runtime.simd import Vector, load, splat, store, total, where_less

# Offsets of the scratch rows for m and c. Each alternates between two rows.
_MARGINALS, _CHANGES = 0, 2


@inline
def _load_conditionals(chain: Chain, token: int, t: int, exact: bool, messages: Messages) -> None:
    """Write the conditional probabilities q[t] to PAIRS."""
    n_labels, steps = chain.table.n_labels, chain.matrices[PAIRS]
    if exact:
        for i in range(n_labels):
            messages.rows[0, i] = 1
        walk_forward(chain, token, messages.logs[t], messages.rows)
        return
    if has_edges(chain):
        load_transitions(chain, token, YES)
    factors, backward = chain.matrices[FACTORS], messages.scaled[BACKWARD]
    for i in range(n_labels):
        inverse = splat(float32(1) / messages.scaled[AHEAD, t - 1, i])
        for block in range(0, steps.shape[1], LANES):
            store(steps, i, block, load(factors, i, block) * load(backward, t, block) * inverse)


@inline
def _node_value(direction: Direction, scores: F32, token: int, block: int) -> Vector:
    from_score = splat(direction.score_weight) * load(scores, token, block)
    return from_score + load(direction.nodes, token, block) if len(direction.nodes) else from_score


@inline
def _pair_value(chain: Chain, direction: Direction, token: int, i: int, block: int) -> Vector:
    score = load(chain.matrices[SCORES], i, block)
    value = where_less(splat(-np.inf), score, splat(direction.score_weight) * score, splat(0))
    if len(direction.pair_ids):
        value += load(direction.pairs[direction.pair_ids[token]], i, block)
    return value


@helper
def _backward_pass(
    chain: Chain,
    scores: F32,
    direction: Direction,
    first: int,
    length: int,
    exact: bool,
    messages: Messages,
) -> float:
    """Run the backward pass, reusing the scaled messages as scratch space.

    EMISSIONS[t] receives `future[t]` plus the direction's value at token t, minus a constant.
    FORWARD[t] receives `future[t - 1]` on the same scale. Returns the sum of the constants.
    """
    n_labels = chain.table.n_labels
    onward = messages.scaled[EMISSIONS]
    steps = chain.matrices[PAIRS]
    total_shift = 0.0
    clear(onward[length - 1 : length])
    for t in range(length - 1, -1, -1):
        # Subtract a constant to keep the row near 0, where float32 is precise.
        shift = splat(onward[t, 0])
        total_shift += onward[t, 0]
        for block in range(0, onward.shape[1], LANES):
            store(
                onward,
                t,
                block,
                load(onward, t, block) - shift + _node_value(direction, scores, first + t, block),
            )
        if t > 0:
            _load_conditionals(chain, first + t, t, exact, messages)
            clear(onward[t - 1 : t])
            for i in range(n_labels):
                sums = splat(0)
                for block in range(0, onward.shape[1], LANES):
                    value = _pair_value(chain, direction, first + t, i, block) + load(
                        onward, t, block
                    )
                    sums += load(steps, i, block) * value
                onward[t - 1, i] = total(sums)
                # Saved before token t - 1's own value is added.
                messages.scaled[FORWARD, t, i] = onward[t - 1, i]
    return total_shift


@helper
def _forward_pass(
    chain: Chain,
    direction: Direction,
    first: int,
    length: int,
    exact: bool,
    messages: Messages,
    rows: F32,
    out: F32,
    edges: F32,
) -> None:
    """Run the forward pass, adding the marginals' derivatives to `out`, COUNTS and `edges`."""
    onward = messages.scaled[EMISSIONS]
    future = messages.scaled[FORWARD]
    steps = chain.matrices[PAIRS]
    for t in range(length):
        now, before = t & 1, 1 - (t & 1)
        if t > 0:
            _load_conditionals(chain, first + t, t, exact, messages)
        for block in range(0, out.shape[1], LANES):
            if t > 0:
                marginals = changes = splat(0)
                for i in range(chain.table.n_labels):
                    mass, step = splat(rows[_MARGINALS + before, i]), load(steps, i, block)
                    value = _pair_value(chain, direction, first + t, i, block) + load(
                        onward, t, block
                    )
                    change = step * (
                        splat(rows[_CHANGES + before, i]) + mass * (value - splat(future[t, i]))
                    )
                    store(steps, i, block, change)
                    marginals += mass * step
                    changes += change
                store(rows, _MARGINALS + now, block, marginals)
                store(rows, _CHANGES + now, block, changes)
            store(
                out,
                first + t,
                block,
                load(out, first + t, block) + load(rows, _CHANGES + now, block),
            )
        if t > 0:
            add_pairs(chain, first + t, float32(1), edges)


@kernel
def covary(
    chain: Chain,
    bounds: I64,
    scores: F32,
    free: Masks,
    direction: Direction,
    messages: Messages,
    rows: F32,
    out: F32,
    edges: F32,
    results: F64,
) -> None:
    """Add the covariances to `out` ([tokens, W]) and to the edge gradient `edges`.

    `results` is [sequences, 2], and receives log Z and the direction's expected value.
    """
    n_labels, scaled = chain.table.n_labels, messages.scaled
    top = start_chain(chain, float32(0), YES)
    counts = chain.matrices[COUNTS]
    clear(counts)
    for s in range(len(bounds) - 1):
        first, length = bounds[s], bounds[s + 1] - bounds[s]
        results[s, 0] = results[s, 1] = 0
        if length == 0:
            continue
        log_z = scaled_posterior(chain, top, scores[first : first + length], free, first, messages)
        exact = math.isnan(log_z)
        if exact:
            log_z = log_backward(chain, scores[first : first + length], free, first, messages.logs)
        results[s, 0] = log_z
        if log_z == -np.inf:
            continue
        clear(rows)
        for j in range(n_labels):
            mass = scaled[FORWARD, 0, j] * scaled[AHEAD, 0, j] * messages.norms[0]
            rows[_MARGINALS, j] = math.exp(messages.logs[0, j]) if exact else mass
        total_shift, mean = (
            _backward_pass(chain, scores, direction, first, length, exact, messages),
            0.0,
        )
        for j in range(n_labels):
            mean += rows[_MARGINALS, j] * scaled[EMISSIONS, 0, j]
        for j in range(n_labels):
            rows[_CHANGES, j] = rows[_MARGINALS, j] * (scaled[EMISSIONS, 0, j] - mean)
        results[s, 1] = total_shift + mean
        _forward_pass(chain, direction, first, length, exact, messages, rows, out, edges)
    for i in range(n_labels):
        add_to_row(edges, chain.table, i, float32(1), counts, i)
