"""Computes log Z and expected counts, choosing the fastest accurate method for each sequence.

A fully labelled sequence has one path, which is scored directly. Any other uses scaled float32
forward-backward (`scaled`), and falls back to log space (`exact`) if that would lose precision.
"""

import math

import numpy as np

from fewlabel.lattice.cpu.chain import (
    COUNTS,
    FACTORS,
    PAIRS,
    PLAIN,
    Chain,
    allowed_score,
    clear,
    has_edges,
    load_transitions,
    start_chain,
)
from fewlabel.lattice.cpu.exact import log_backward, walk_forward
from fewlabel.lattice.cpu.scaled import (
    Messages,
    add_scaled_marginals,
    add_scaled_pairs,
    scaled_posterior,
)
from fewlabel.lattice.cpu.tables import add_to_row, locate, value_at
from fewlabel.lattice.types import Masks
from fewlabel.runtime.arrays import F32, F64, I32, I64, LANES
from fewlabel.runtime.jit import YES, float32, helper, inline, int64, kernel
from fewlabel.runtime.simd import load, splat, store


@inline
def _is_one_path(masks: Masks, first: int, length: int, n_labels: int) -> bool:
    if not len(masks.ids):
        return False
    highest = 0
    for t in range(first, first + length):
        highest = max(highest, masks.ids[t])
    return highest < n_labels


@helper
def add_path(
    chain: Chain, scores: F32, path: I32, sets: F32, first: int, scale: float, out: F32, edges: F32
) -> float:
    """Return the score of one path, and accumulate its counts as `add_expectations` does."""
    n_labels, score = chain.table.n_labels, 0.0
    for t in range(len(scores)):
        j = path[t]
        score += allowed_score(scores, t, j, sets, n_labels, chain.moves)
        out[t, j] += scale
        if t == 0:
            continue
        i = path[t - 1]
        score += chain.matrices[PLAIN, i, j] + chain.moves[i, j]
        chain.matrices[COUNTS, i, j] += scale
        if has_edges(chain):
            for k in range(chain.edges.starts[first + t], chain.edges.starts[first + t + 1]):
                index = locate(chain.table, (chain.edges.rows[k] + 1) * n_labels + i, int64(j))
                if index >= 0:
                    score += value_at(chain.edges, k) * chain.weights[index]
                    if len(edges):
                        edges[index] += scale * value_at(chain.edges, k)
    return score


@helper
def add_pairs(chain: Chain, token: int, scale: float, edges: F32) -> None:
    """Add `scale` times PAIRS to COUNTS, and to the gradient of the token's edge features."""
    n_labels = chain.table.n_labels
    pairs, counts = chain.matrices[PAIRS], chain.matrices[COUNTS]
    for i in range(n_labels):
        for block in range(0, pairs.shape[1], LANES):
            store(counts, i, block, load(counts, i, block) + splat(scale) * load(pairs, i, block))
        if has_edges(chain):
            for k in range(chain.edges.starts[token], chain.edges.starts[token + 1]):
                row = (chain.edges.rows[k] + 1) * n_labels + i
                add_to_row(edges, chain.table, row, scale * value_at(chain.edges, k), pairs, i)


@helper
def add_expectations(
    chain: Chain,
    top: float,
    scores: F32,
    masks: Masks,
    first: int,
    messages: Messages,
    scale: float,
    out: F32,
    edges: F32,
) -> float:
    """Return log Z of the sequence that starts at token `first`, and accumulate its counts.

    Adds `scale` times the marginals to `out`. Unless `edges` is empty, it also adds `scale` times
    the expected transition counts to COUNTS, and the expected edge feature counts to `edges`. `top`
    is the result of `start_chain`.
    """
    n_labels, length = chain.table.n_labels, len(scores)
    if length == 0:
        return 0.0
    if _is_one_path(masks, first, length, n_labels):
        return add_path(chain, scores, masks.ids[first:], masks.sets, first, scale, out, edges)

    log_z = scaled_posterior(chain, top, scores, masks, first, messages)
    if not math.isnan(log_z):
        add_scaled_marginals(messages, scale, out)
        factors, pairs = chain.matrices[FACTORS], chain.matrices[PAIRS]
        if len(edges) and not has_edges(chain):
            counts = chain.matrices[COUNTS]
            add_scaled_pairs(messages, int64(1), length, factors, n_labels, scale, counts)
        elif len(edges):
            for t in range(1, length):
                load_transitions(chain, first + t, YES)
                clear(pairs)
                add_scaled_pairs(messages, t, t + 1, factors, n_labels, float32(1), pairs)
                add_pairs(chain, first + t, scale, edges)
        return log_z

    log_z = log_backward(chain, scores, masks, first, messages.logs)
    for t in range(length if log_z > -np.inf else 0):
        if t == 0:
            for j in range(n_labels):
                messages.rows[0, j] = math.exp(messages.logs[0, j])
        else:
            walk_forward(chain, first + t, messages.logs[t], messages.rows)
            if len(edges):
                add_pairs(chain, first + t, scale, edges)
        for j in range(n_labels):
            out[t, j] += scale * messages.rows[0, j]
    return log_z


@kernel
def expect(
    chain: Chain,
    bounds: I64,
    scores: F32,
    masks: Masks,
    messages: Messages,
    scale: float,
    out: F32,
    edges: F32,
    log_z: F64,
) -> None:
    """Run `add_expectations` on each sequence, and add the transition counts to `edges` too."""
    top = start_chain(chain, float32(0), YES)
    counts = chain.matrices[COUNTS]
    clear(counts)
    for s in range(len(bounds) - 1):
        first, last = bounds[s], bounds[s + 1]
        log_z[s] = add_expectations(
            chain, top, scores[first:last], masks, first, messages, scale, out[first:last], edges
        )
        # Flush COUNTS regularly, before its float32 sums grow large enough to lose small terms.
        if len(edges) and (s % 64 == 63 or s == len(bounds) - 2):
            for i in range(chain.table.n_labels):
                add_to_row(edges, chain.table, i, float32(1), counts, i)
            clear(counts)
