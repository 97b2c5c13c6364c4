"""Computes the gradient of the node weights from per-token residuals.

    gradient[row, j] = sum over the row's occurrences of value * residuals[token, j]

Each row finds its tokens through a transposed index. No two threads write to the same weight, so no
atomics or copies are needed, and the result is identical for any number of threads.
"""

from typing import NamedTuple

import numpy as np

from fewlabel.lattice.cpu.tables import live_bits, sparse_offset
from fewlabel.lattice.types import Features, Table
from fewlabel.runtime.arrays import F32, I32, I64, LANES, offsets
from fewlabel.runtime.jit import float32, int64, kernel, unsigned
from fewlabel.runtime.simd import keep, load, prefetch, splat, store, store_flat

_RUN = 64  # Tokens summed in registers at a time. Short runs also keep float32 sums accurate.


class Occurrences(NamedTuple):
    """The transpose of `Features`. Row r occurs at `tokens[starts[r]:starts[r + 1]]`."""

    starts: I64
    tokens: I32
    values: F32


@kernel
def _count_rows(rows: I32, counts: I64) -> None:
    for row in rows:
        counts[row] += 1


def count_rows(rows: I32, n_rows: int) -> I64:
    """Return `np.bincount(rows)` without making its 64-bit copy of `rows`."""
    counts = np.zeros(n_rows, np.int64)
    _count_rows(rows, counts)
    return counts


@kernel
def _fill(features: Features, cursors: I64, out: Occurrences) -> None:
    for t in range(len(features.starts) - 1):
        for k in range(features.starts[t], features.starts[t + 1]):
            position = cursors[features.rows[k]]
            cursors[features.rows[k]] = position + 1
            out.tokens[position] = t
            if len(features.values):
                out.values[position] = features.values[k]


def transpose(features: Features, n_rows: int) -> Occurrences:
    starts = offsets(count_rows(features.rows, n_rows))
    out = Occurrences(starts, np.empty_like(features.rows), np.empty_like(features.values))
    _fill(features, starts.copy(), out)
    return out


@kernel
def node_gradient(
    residuals: F32,
    occurrences: Occurrences,
    table: Table,
    first: int,
    last: int,
    sums: F32,
    out: F32,
) -> None:
    """Write the gradient of rows `first` to `last` to `out`. `sums` is [1, W] scratch space."""
    n_labels, width, tokens = table.n_labels, residuals.shape[1], occurrences.tokens
    dense_end = table.offset + min(last, table.dense_rows) * n_labels
    for row in range(first, last):
        low, high = occurrences.starts[row], occurrences.starts[row + 1]
        if row >= table.dense_rows:
            sparse_row = row - table.dense_rows
            for entry in range(table.starts[sparse_row], table.starts[sparse_row + 1]):
                cell_sum = 0.0
                for k in range(low, high):
                    value = occurrences.values[k] if len(occurrences.values) else float32(1)
                    cell_sum += value * residuals[tokens[k], table.labels[entry]]
                out[sparse_offset(table) + entry] = cell_sum
            continue
        for block in range(0, width, LANES):
            store(sums, 0, block, splat(0))
        for start in range(low, high, _RUN):
            for block in range(0, width, LANES):
                run = splat(0)
                for k in range(unsigned(start), unsigned(min(start + _RUN, high))):
                    ahead = tokens[unsigned(min(int64(k) + 24, len(tokens) - 1))]
                    prefetch(residuals, ahead * width + block)
                    value = occurrences.values[k] if len(occurrences.values) else float32(1)
                    run += splat(value) * load(residuals, tokens[k], block)
                store(
                    sums, 0, block, load(sums, 0, block) + keep(run, live_bits(table, row, block))
                )
        position = table.offset + row * n_labels
        # The padding lanes spill into the next row, which this thread overwrites afterwards.
        if position + width <= dense_end:
            for block in range(0, width, LANES):
                store_flat(out, position + block, load(sums, 0, block))
        else:
            for j in range(n_labels):
                out[position + j] = sums[0, j]
