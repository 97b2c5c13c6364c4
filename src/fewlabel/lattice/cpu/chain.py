"""Computes the transition scores at a position, in scratch matrices that the kernels share."""

from typing import NamedTuple

import numpy as np

from fewlabel.lattice.cpu.tables import read_row, value_at
from fewlabel.lattice.types import Features, Masks, Table
from fewlabel.runtime.arrays import F32, LANES, aligned_zeros, padded
from fewlabel.runtime.jit import float32, helper, inline, int64, unsigned
from fewlabel.runtime.simd import Vector, exp, largest, load, maximum, splat, store, where_less

# Scaled probabilities are kept at or above FLOOR, and transition factors are multiplied by 1 /
# FLOOR. A product of three is then never denormal, which would be slow and imprecise.
FLOOR = 2.0**-60
LOG_FLOOR = float(np.log(FLOOR))

# Indices into `Chain.matrices`. Each matrix is [W, W].
PLAIN = 0  # The transition weights that apply at every position.
SCORES = 1  # PLAIN plus the current position's edge features, with -inf for illegal transitions.
SCORES_BACK = 2  # SCORES transposed.
FACTORS = 3  # exp(SCORES - max(SCORES) - SHIFTS) / FLOOR.
FACTORS_BACK = 4  # FACTORS transposed.
PAIRS = 5  # The marginal probability of each pair of labels at the current position.
COUNTS = 6  # PAIRS summed over positions.
# Only row 0 is used: the best score into each label, minus the best score overall. The shift moves
# to the label's emission, so that one large transition cannot push all the others below FLOOR.
SHIFTS = 7


class Chain(NamedTuple):
    """The inputs that score transitions. Each thread needs its own, as `matrices` is scratch."""

    weights: F32
    table: Table
    edges: Features
    moves: F32
    matrices: F32


def make_matrices(n_labels: int) -> F32:
    return aligned_zeros(SHIFTS + 1, padded(n_labels), padded(n_labels))


@inline
def clear(matrix: F32) -> None:
    for row in range(len(matrix)):
        for block in range(0, matrix.shape[1], LANES):
            store(matrix, row, block, splat(0))


@inline
def has_edges(chain: Chain) -> bool:
    return len(chain.edges.rows) > 0


@helper
def load_transitions(chain: Chain, token: int, exponentiate: bool) -> float:
    """Compute the scores of the transitions into `token`, and return their maximum.

    Token -1 gives the plain transitions alone. This fills SCORES, and then either FACTORS,
    FACTORS_BACK and SHIFTS if `exponentiate` is set, or else SCORES_BACK.
    """
    n_labels, width = chain.table.n_labels, chain.moves.shape[1]
    plain, scores = chain.matrices[PLAIN], chain.matrices[SCORES]
    best = splat(-np.inf)
    for i in range(n_labels):
        for block in range(0, width, LANES):
            store(scores, i, block, load(plain, i, block))
        if token >= 0:
            for k in range(chain.edges.starts[token], chain.edges.starts[token + 1]):
                row = (chain.edges.rows[k] + 1) * n_labels + i
                value = value_at(chain.edges, k)
                read_row(chain.weights, chain.table, row, value, float32(0), scores, i)
        for block in range(0, width, LANES):
            allowed = load(scores, i, block) + load(chain.moves, i, block)
            store(scores, i, block, allowed)
            best = maximum(best, allowed)
    top = largest(best)
    if not exponentiate:
        _transpose(scores, chain.matrices[SCORES_BACK], n_labels)
        return top
    factors = chain.matrices[FACTORS]
    for block in range(0, width, LANES):
        best = splat(-np.inf)
        for i in range(0 if has_edges(chain) else n_labels):
            best = maximum(best, load(scores, i, block))
        best = where_less(splat(-np.inf), best, best, splat(top))
        store(chain.matrices[SHIFTS], 0, block, best - splat(top))
        for i in range(n_labels):
            relative = maximum(load(scores, i, block) - best, splat(LOG_FLOOR))
            store(factors, i, block, exp(relative) * splat(1 / FLOOR))
    _transpose(factors, chain.matrices[FACTORS_BACK], n_labels)
    return top


@inline
def _transpose(source: F32, target: F32, n_labels: int) -> None:
    for j in range(unsigned(n_labels)):
        for i in range(unsigned(n_labels)):
            target[j, i] = source[i, j]


@helper
def start_chain(chain: Chain, l1_threshold: float, exponentiate: bool) -> float:
    """Load the plain transitions from the weights, and return their maximum.

    Call this before any other use of `chain.matrices`, and whenever the weights change.
    """
    plain = chain.matrices[PLAIN]
    clear(plain[: chain.table.n_labels])
    for i in range(chain.table.n_labels):
        read_row(chain.weights, chain.table, i, float32(1), l1_threshold, plain, i)
    return load_transitions(chain, int64(-1), exponentiate)


@inline
def mask_of(masks: Masks, token: int, n_labels: int) -> int:
    """Return the index of a token's set in `masks.sets`."""
    return int64(masks.ids[token]) if len(masks.ids) else n_labels


@inline
def allowed_scores(scores: F32, t: int, block: int, sets: F32, mask: int, moves: F32) -> Vector:
    """Return a block of token t's scores, with -inf for the labels that it may not take.

    A label is ruled out by the mask, or by being illegal at the start or end of the sequence.
    """
    allowed = load(scores, t, block) + load(sets, mask, block)
    if t == 0:
        allowed += load(moves, len(moves) - 2, block)
    if t == len(scores) - 1:
        allowed += load(moves, len(moves) - 1, block)
    return allowed


@inline
def allowed_score(scores: F32, t: int, j: int, sets: F32, mask: int, moves: F32) -> float:
    """Return `allowed_scores` for the single label j, in float64."""
    allowed = np.float64(scores[t, j]) + sets[mask, j]
    if t == 0:
        allowed += moves[len(moves) - 2, j]
    if t == len(scores) - 1:
        allowed += moves[len(moves) - 1, j]
    return allowed
