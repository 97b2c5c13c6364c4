"""From per-token residuals to the gradient of the node weights.

Each row sums its own tokens through a transposed index. No two threads write to one place, so
there are no atomics or copies, and any number of threads gives the same bits.
"""

from typing import NamedTuple

import numpy as np

from fewlabel.lattice.cpu.tables import live_bits, sparse_offset
from fewlabel.lattice.types import Features, Table
from fewlabel.runtime.arrays import F32, I32, I64, LANES, offsets
from fewlabel.runtime.jit import float32, int64, kernel, unsigned
from fewlabel.runtime.simd import keep, load, prefetch, splat, store, store_flat

_RUN = 64  # Tokens summed in registers at a time; it also keeps float32 sums accurate.


class Occurrences(NamedTuple):
    """Row r occurs at the tokens `tokens[starts[r]:starts[r + 1]]`."""

    starts: I64
    tokens: I32
    values: F32


@kernel
def _count_rows(rows: I32, counts: I64) -> None:
    for row in rows:
        counts[row] += 1


def count_rows(rows: I32, n_rows: int) -> I64:
    """`np.bincount`, without its 64-bit copy of the rows."""
    counts = np.zeros(n_rows, np.int64)
    _count_rows(rows, counts)
    return counts


@kernel
def _fill(features: Features, cursors: I64, out: Occurrences) -> None:
    for t in range(len(features.starts) - 1):
        for k in range(features.starts[t], features.starts[t + 1]):
            place = cursors[features.rows[k]]
            cursors[features.rows[k]] = place + 1
            out.tokens[place] = t
            if len(features.values):
                out.values[place] = features.values[k]


def transpose(features: Features, n_rows: int) -> Occurrences:
    starts = offsets(count_rows(features.rows, n_rows))
    out = Occurrences(starts, np.empty_like(features.rows), np.empty_like(features.values))
    _fill(features, starts.copy(), out)
    return out


@kernel
def node_gradient(
    residuals: F32, where: Occurrences, table: Table, first: int, last: int, sums: F32, out: F32
) -> None:
    """Write the gradient of rows `first` to `last`. `sums` is one row of scratch space."""
    n_labels, width, tokens = table.n_labels, residuals.shape[1], where.tokens
    dense_end = table.offset + min(last, table.dense_rows) * n_labels
    for row in range(first, last):
        low, high = where.starts[row], where.starts[row + 1]
        if row >= table.dense_rows:
            sparse_row = row - table.dense_rows
            for entry in range(table.starts[sparse_row], table.starts[sparse_row + 1]):
                one = 0.0
                for k in range(low, high):
                    value = where.values[k] if len(where.values) else float32(1)
                    one += value * residuals[tokens[k], table.labels[entry]]
                out[sparse_offset(table) + entry] = one
            continue
        for block in range(0, width, LANES):
            store(sums, 0, block, splat(0))
        for start in range(low, high, _RUN):
            for block in range(0, width, LANES):
                run = splat(0)
                for k in range(unsigned(start), unsigned(min(start + _RUN, high))):
                    ahead = tokens[unsigned(min(int64(k) + 24, len(tokens) - 1))]
                    prefetch(residuals, ahead * width + block)
                    value = where.values[k] if len(where.values) else float32(1)
                    run += splat(value) * load(residuals, tokens[k], block)
                store(
                    sums, 0, block, load(sums, 0, block) + keep(run, live_bits(table, row, block))
                )
        place = table.offset + row * n_labels
        if place + width <= dense_end:  # What spills over is overwritten by our own next row.
            for block in range(0, width, LANES):
                store_flat(out, place + block, load(sums, 0, block))
        else:
            for j in range(n_labels):
                out[place + j] = sums[0, j]
