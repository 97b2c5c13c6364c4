"""Reading and changing rows of the weight vector."""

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

# Scores are held within this, so that sums of a few stay finite in float32.
SCORE_LIMIT = 1e30
# How many features ahead to ask for weights, so that they are in the cache when their turn comes.
LOOKAHEAD = 48


@inline
def shrink(weights: Vector, dead_zone: float) -> Vector:
    """Move towards 0 by `dead_zone`, stopping there. Dual ascent keeps L1 weights unshrunk."""
    return weights - minimum(maximum(weights, splat(-dead_zone)), splat(dead_zone))


@inline
def value_at(features: Features, k: int) -> float:
    return features.values[k] if len(features.values) else float32(1)


@inline
def label_bits(n_labels: int, block: int) -> int:
    """The lanes of a block that stand for labels."""
    return (1 << min(n_labels - block, LANES)) - 1


@inline
def live_bits(table: Table, row: int, block: int) -> int:
    if len(table.live):
        return int64(table.live[row * ((table.n_labels + LANES - 1) >> 4) + (block >> 4)])
    return label_bits(table.n_labels, block)


@inline
def sparse_offset(table: Table) -> int:
    return table.offset + table.dense_rows * table.n_labels


@inline
def locate(table: Table, row: int, label: int) -> int:
    """The place of one weight in the vector, or -1 if there is none."""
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
    weights: F32, table: Table, row: int, scale: float, dead_zone: float, out: F32, at: int
) -> None:
    first = sparse_offset(table)
    for k in range(table.starts[row - table.dense_rows], table.starts[row - table.dense_rows + 1]):
        weight = weights[first + k]
        score = out[at, table.labels[k]] + scale * (
            weight - min(max(weight, -dead_zone), dead_zone)
        )
        out[at, table.labels[k]] = min(max(score, -SCORE_LIMIT), SCORE_LIMIT)


@inline
def _bounded(scores: Vector) -> Vector:
    return minimum(maximum(scores, splat(-SCORE_LIMIT)), splat(SCORE_LIMIT))


@inline
def read_row(
    weights: F32, table: Table, row: int, scale: float, dead_zone: float, out: F32, at: int
) -> None:
    """Add a multiple of a row to `out[at]`."""
    if row >= table.dense_rows:
        _read_sparse_row(weights, table, row, scale, dead_zone, out, at)
        return
    first = table.offset + row * table.n_labels
    for block in range(0, out.shape[1], LANES):
        part = keep(load_flat(weights, first + block), label_bits(table.n_labels, block))
        score = load(out, at, block) + splat(scale) * shrink(part, dead_zone)
        store(out, at, block, _bounded(score))


@inline
def add_to_row(weights: F32, table: Table, row: int, scale: float, source: F32, at: int) -> None:
    """Add a multiple of `source[at]` to a row. It rewrites the next row too: one thread only."""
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
    weights: F32, table: Table, features: Features, first: int, dead_zone: float, out: F32
) -> None:
    """out[t, j] = sum of value * weight[row, j] over the features of token `first + t`."""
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
                    score += splat(value_at(features, k)) * shrink(part, dead_zone)
            store(out, t, block, keep(_bounded(score), label_bits(n_labels, block)))
        if len(table.labels):
            for at in range(low, high):
                if rows[at] >= table.dense_rows:
                    value = value_at(features, at)
                    _read_sparse_row(weights, table, rows[at], value, dead_zone, out, t)
