"""Maps (feature, label) pairs to places in the weight array, and builds masks of allowed labels.

A `Table` has a row of weights for each feature.

A cell is one (row, label) pair of a `Table`, numbered `row * L + label` for L labels.
"""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from fewlabel.lattice.types import Layout, Masks, Table
from fewlabel.runtime.arrays import (
    F32,
    I32,
    I64,
    LANES,
    U16,
    Flags,
    Integers,
    offsets,
    owners,
    padded,
)

MAX_LABELS = 2000
# A table may always have this many weights in dense rows. That takes a few megabytes, and makes the
# common features fast.
DENSE_BUDGET = 1 << 21

_NO_LABELS = np.empty(0, np.uint16)
_NO_ROWS = np.zeros(1, np.int64)


def _pack_bits(present: Flags) -> U16:
    return np.packbits(present, axis=None, bitorder="little").view("<u2")


def dense_table(n_rows: int, n_labels: int, dead_cells: I64 = _NO_ROWS[:0]) -> Table:
    """Return a table with a weight for every cell. The weights of `dead_cells` are held at 0."""
    live = _NO_LABELS
    if len(dead_cells):
        live = np.tile(_pack_bits(np.arange(padded(n_labels)) < n_labels), (n_rows, 1))
        rows, labels = np.divmod(dead_cells, n_labels)
        np.bitwise_and.at(live, (rows, labels // LANES), ~(1 << labels % LANES).astype(np.uint16))
    return Table(0, n_labels, n_rows, live.ravel(), _NO_ROWS, _NO_LABELS)


def sparse_table(n_rows: int, n_labels: int, cells: I64, dense_rows: int) -> Table:
    """Return a table with weights only for `cells`, which must be sorted.

    The first `dense_rows` rows are stored densely, which is faster but larger. That choice does not
    change any result.
    """
    split = np.searchsorted(cells, dense_rows * n_labels)
    present = np.zeros((dense_rows, padded(n_labels)), np.bool_)
    present[np.divmod(cells[:split], n_labels)] = True
    rows, labels = np.divmod(cells[split:], n_labels)
    starts = offsets(np.bincount(rows - dense_rows, minlength=n_rows - dense_rows))
    return Table(0, n_labels, dense_rows, _pack_bits(present), starts, labels.astype(np.uint16))


def compact_table(n_rows: int, n_labels: int, cells: I64, spare: int = 0) -> Table:
    """Return a sparse table that stores its first, most used, rows densely within a budget.

    The budget is twice the number of cells, or `spare` weights if that is more. The first L rows
    are always dense.
    """
    dense_rows = max(n_labels, max(2 * len(cells), spare) // n_labels)
    return sparse_table(n_rows, n_labels, cells, min(n_rows, dense_rows))


def make_layout(edges: Table, nodes: Table, legal: Flags | None = None) -> Layout:
    """Combine two tables. `legal` is [L + 2, L] like `Layout.moves`, and None allows every move."""
    n_labels = nodes.n_labels
    if legal is None:
        legal = np.ones((n_labels + 2, n_labels), np.bool_)
    return Layout(edges, nodes._replace(offset=padded(edges.end)), _log_mask(legal))


def _log_mask(allowed: Flags) -> F32:
    """Return 0 where `allowed` and -inf elsewhere, with the rows padded to whole SIMD vectors."""
    logs = np.full((len(allowed), padded(allowed.shape[1])), -np.inf, np.float32)
    logs[:, : allowed.shape[1]][allowed] = 0
    return logs


def make_masks(ids: I32, n_labels: int, extra_sets: Sequence[Iterable[int]] = ()) -> Masks:
    """Return masks with the L + 1 standard sets, in which set `L + 1 + k` is `extra_sets[k]`."""
    allowed = np.eye(n_labels + 1 + len(extra_sets), n_labels, dtype=np.bool_)
    allowed[n_labels] = True
    for row, labels in zip(allowed[n_labels + 1 :], extra_sets, strict=True):
        row[list(labels)] = True
    return Masks(ids, _log_mask(allowed))


@functools.lru_cache(maxsize=16)
def free_masks(n_labels: int) -> Masks:
    """Return masks that allow every label at every token."""
    return make_masks(np.empty(0, np.int32), n_labels)


def live_flags(table: Table) -> Flags:
    """Return [dense rows, L] flags for the weights of the dense rows that may be nonzero."""
    if not len(table.live):
        return np.ones((table.dense_rows, table.n_labels), np.bool_)
    bits = np.unpackbits(table.live.view(np.uint8), bitorder="little").view(np.bool_)
    return bits.reshape(table.dense_rows, -1)[:, : table.n_labels]


def weight_count(table: Table) -> int:
    """Return the number of trainable weights in a table."""
    if not len(table.live):
        return table.end - table.offset
    return int(np.bitwise_count(table.live).sum(dtype=np.int64)) + len(table.labels)


def row_lengths(table: Table) -> I64:
    return np.concatenate((np.full(table.dense_rows, table.n_labels), np.diff(table.starts)))


def _sparse_cells(table: Table) -> I64:
    rows = owners(table.starts).astype(np.int64) + table.dense_rows
    return rows * table.n_labels + table.labels


def nonzero_cells(table: Table, weights: F32) -> tuple[I64, F32]:
    """Return the sorted cells whose weight is not 0, and those weights."""
    table_weights = weights[table.offset : table.end]
    cells = np.flatnonzero(table_weights)
    values = table_weights[cells]
    dense_size = table.dense_rows * table.n_labels
    sparse_part = cells[np.searchsorted(cells, dense_size) :]
    sparse_part[:] = _sparse_cells(table)[sparse_part - dense_size]
    return cells, values


def put_cells(table: Table, weights: F32, cells: Integers, values: F32) -> None:
    """Set the weights of `cells` to `values`, skipping cells that the table has no weight for."""
    dense_size = table.dense_rows * table.n_labels
    is_dense = cells < dense_size
    if len(table.labels):
        stored, wanted = _sparse_cells(table), cells[~is_dense]
        positions = np.minimum(np.searchsorted(stored, wanted), len(stored) - 1)
        is_stored = stored[positions] == wanted
        weights[table.offset + dense_size + positions[is_stored]] = values[~is_dense][is_stored]
    if len(table.live):
        is_dense[is_dense] = live_flags(table).ravel()[cells[is_dense]]
    weights[table.offset + cells[is_dense]] = values[is_dense]
