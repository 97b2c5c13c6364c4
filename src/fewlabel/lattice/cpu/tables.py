"""Kernel helpers that read and update rows of a weight table, and score tokens with them."""

from fewlabel.lattice.types import Features, Table
from fewlabel.runtime.arrays import F32, LANES
from fewlabel.runtime.jit import float32, helper, inline, int64, unsigned
from fewlabel.runtime.simd import (
    Vector,
    keep,
    load,
    load_flat,
    maximum,
    minimum,
    prefetch,
    splat,
    store,
    store_flat,
)

# Scores are clipped to this magnitude, so that a sum of several stays finite in float32.
SCORE_LIMIT = 1e30
# How many features ahead to prefetch weights.
LOOKAHEAD = 48


@inline
def shrink(weights: Vector, l1_threshold: float) -> Vector:
    """Soft-threshold the weights. Dual ascent stores them before this L1 shrinkage."""
    return weights - minimum(maximum(weights, splat(-l1_threshold)), splat(l1_threshold))


@inline
def value_at(features: Features, k: int) -> float:
    return features.values[k] if len(features.values) else float32(1)


@inline
def label_bits(n_labels: int, block: int) -> int:
    """Return a bit mask of the lanes in a block that are labels and not padding."""
    return (1 << min(n_labels - block, LANES)) - 1


@inline
def live_bits(table: Table, row: int, block: int) -> int:
    """Return a bit mask of the lanes in a block of a dense row whose weights may be nonzero."""
    if len(table.live):
        return int64(table.live[row * ((table.n_labels + LANES - 1) >> 4) + (block >> 4)])
    return label_bits(table.n_labels, block)


@inline
def sparse_offset(table: Table) -> int:
    return table.offset + table.dense_rows * table.n_labels


@inline
def locate(table: Table, row: int, label: int) -> int:
    """Return the index of one weight in the weight vector, or -1 if the table lacks it."""
    if row < table.dense_rows:
        if live_bits(table, row, label & -LANES) >> (label & (LANES - 1)) & 1:
            return table.offset + row * table.n_labels + label
        return -1
    for k in range(table.starts[row - table.dense_rows], table.starts[row - table.dense_rows + 1]):
        if table.labels[k] == label:
            return sparse_offset(table) + k
    return -1


@inline
def _read_sparse_row(
    weights: F32, table: Table, row: int, scale: float, l1_threshold: float, out: F32, at: int
) -> None:
    first = sparse_offset(table)
    for k in range(table.starts[row - table.dense_rows], table.starts[row - table.dense_rows + 1]):
        weight = weights[first + k]
        score = out[at, table.labels[k]] + scale * (
            weight - min(max(weight, -l1_threshold), l1_threshold)
        )
        out[at, table.labels[k]] = min(max(score, -SCORE_LIMIT), SCORE_LIMIT)


@inline
def _bounded(scores: Vector) -> Vector:
    return minimum(maximum(scores, splat(-SCORE_LIMIT)), splat(SCORE_LIMIT))


@inline
def read_row(
    weights: F32, table: Table, row: int, scale: float, l1_threshold: float, out: F32, at: int
) -> None:
    """Add `scale` times a row of weights, soft-thresholded, to `out[at]`."""
    if row >= table.dense_rows:
        _read_sparse_row(weights, table, row, scale, l1_threshold, out, at)
        return
    first = table.offset + row * table.n_labels
    for block in range(0, out.shape[1], LANES):
        part = keep(load_flat(weights, first + block), label_bits(table.n_labels, block))
        score = load(out, at, block) + splat(scale) * shrink(part, l1_threshold)
        store(out, at, block, _bounded(score))


@inline
def add_to_row(weights: F32, table: Table, row: int, scale: float, source: F32, at: int) -> None:
    """Add `scale` times `source[at]` to a row of weights.

    This is not thread-safe even for different rows: the padding lanes rewrite what follows the row.
    """
    if row < table.dense_rows:
        first = table.offset + row * table.n_labels
        for block in range(0, source.shape[1], LANES):
            change = keep(load(source, at, block), live_bits(table, row, block))
            sums = load_flat(weights, first + block) + splat(scale) * change
            store_flat(weights, first + block, sums)
    else:
        first, sparse_row = sparse_offset(table), row - table.dense_rows
        for k in range(table.starts[sparse_row], table.starts[sparse_row + 1]):
            weights[first + k] += scale * source[at, table.labels[k]]


@helper
def score_tokens(
    weights: F32, table: Table, features: Features, first: int, l1_threshold: float, out: F32
) -> None:
    """Set out[t, j] to the sum of value * weight[row, j] over the features of token `first + t`."""
    n_labels, rows = table.n_labels, features.rows
    final = features.starts[first + len(out)] - 1
    for t in range(len(out)):
        low, high = features.starts[first + t], features.starts[first + t + 1]
        for block in range(0, out.shape[1], LANES):
            score = splat(0)
            origin = table.offset + block
            for k in range(unsigned(low), unsigned(high)):
                ahead = rows[unsigned(min(int64(k) + LOOKAHEAD, final))]
                prefetch(weights, origin + ahead * n_labels + LANES - 1)
                if block == 0:
                    prefetch(weights, origin + ahead * n_labels)
                if rows[k] < table.dense_rows:
                    part = load_flat(weights, origin + rows[k] * n_labels)
                    score += splat(value_at(features, k)) * shrink(part, l1_threshold)
            store(out, t, block, keep(_bounded(score), label_bits(n_labels, block)))
        if len(table.labels):
            for at in range(low, high):
                if rows[at] >= table.dense_rows:
                    value = value_at(features, at)
                    _read_sparse_row(weights, table, rows[at], value, l1_threshold, out, t)
