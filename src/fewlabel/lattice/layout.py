"""Building layouts and masks, and finding single weights in a layout."""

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
# A few megabytes of whole rows cost nothing, and make the common features quick.
SPARE = 1 << 21

_NO_LABELS = np.empty(0, np.uint16)
_NO_ROWS = np.zeros(1, np.int64)


def _bits(present: Flags) -> U16:
    return np.packbits(present, axis=None, bitorder="little").view("<u2")


def dense_table(n_rows: int, n_labels: int, dead_cells: I64 = _NO_ROWS[:0]) -> Table:
    """A weight for every label of every row, but for `dead_cells`, which stay 0."""
    live = _NO_LABELS
    if len(dead_cells):
        live = np.tile(_bits(np.arange(padded(n_labels)) < n_labels), (n_rows, 1))
        rows, labels = np.divmod(dead_cells, n_labels)
        np.bitwise_and.at(live, (rows, labels // LANES), ~(1 << labels % LANES).astype(np.uint16))
    return Table(0, n_labels, n_rows, live.ravel(), _NO_ROWS, _NO_LABELS)


def sparse_table(n_rows: int, n_labels: int, cells: I64, dense_rows: int) -> Table:
    """A table with a weight for just the `cells`, which are `row * L + label` in rising order.

    Whole rows are quicker and the others smaller; `dense_rows` changes nothing else.
    """
    split = np.searchsorted(cells, dense_rows * n_labels)
    present = np.zeros((dense_rows, padded(n_labels)), np.bool_)
    present[np.divmod(cells[:split], n_labels)] = True
    rows, labels = np.divmod(cells[split:], n_labels)
    starts = offsets(np.bincount(rows - dense_rows, minlength=n_rows - dense_rows))
    return Table(0, n_labels, dense_rows, _bits(present), starts, labels.astype(np.uint16))


def thrifty_table(n_rows: int, n_labels: int, cells: I64, spare: int = 0) -> Table:
    """A sparse table whose leading rows, the most used, are whole as far as room allows.

    They may take twice the room of all the cells, or `spare` weights. L rows always are.
    """
    whole = max(n_labels, max(2 * len(cells), spare) // n_labels)
    return sparse_table(n_rows, n_labels, cells, min(n_rows, whole))


def make_layout(edges: Table, nodes: Table, legal: Flags | None = None) -> Layout:
    """`legal` is [L + 2, L], as `Layout.moves`; without it, every move is."""
    n_labels = nodes.n_labels
    if legal is None:
        legal = np.ones((n_labels + 2, n_labels), np.bool_)
    return Layout(edges, nodes._replace(offset=padded(edges.end)), _log_of(legal))


def _log_of(allowed: Flags) -> F32:
    logs = np.full((len(allowed), padded(allowed.shape[1])), -np.inf, np.float32)
    logs[:, : allowed.shape[1]][allowed] = 0
    return logs


def make_masks(ids: I32, n_labels: int, further_sets: Sequence[Iterable[int]] = ()) -> Masks:
    """Masks in which set `L + 1 + k` is `further_sets[k]`."""
    allowed = np.eye(n_labels + 1 + len(further_sets), n_labels, dtype=np.bool_)
    allowed[n_labels] = True
    for row, labels in zip(allowed[n_labels + 1 :], further_sets, strict=True):
        row[list(labels)] = True
    return Masks(ids, _log_of(allowed))


@functools.lru_cache(maxsize=16)
def free_masks(n_labels: int) -> Masks:
    return make_masks(np.empty(0, np.int32), n_labels)


def live_flags(table: Table) -> Flags:
    """[dense rows, L]: the weights of the whole rows that may leave 0."""
    if not len(table.live):
        return np.ones((table.dense_rows, table.n_labels), np.bool_)
    bits = np.unpackbits(table.live.view(np.uint8), bitorder="little").view(np.bool_)
    return bits.reshape(table.dense_rows, -1)[:, : table.n_labels]


def weight_count(table: Table) -> int:
    if not len(table.live):
        return table.end - table.offset
    return int(np.bitwise_count(table.live).sum(dtype=np.int64)) + len(table.labels)


def row_lengths(table: Table) -> I64:
    return np.concatenate((np.full(table.dense_rows, table.n_labels), np.diff(table.starts)))


def _sparse_cells(table: Table) -> I64:
    rows = owners(table.starts).astype(np.int64) + table.dense_rows
    return rows * table.n_labels + table.labels


def nonzero_cells(table: Table, weights: F32) -> tuple[I64, F32]:
    """The cells, as `row * L + label` in rising order, whose weight is not 0; and those weights."""
    own = weights[table.offset : table.end]
    cells = np.flatnonzero(own)
    values = own[cells]
    dense_size = table.dense_rows * table.n_labels
    later = cells[np.searchsorted(cells, dense_size) :]
    later[:] = _sparse_cells(table)[later - dense_size]
    return cells, values


def put_cells(table: Table, weights: F32, cells: Integers, values: F32) -> None:
    """Set the weights of `cells`, passing over those that the table has no weight for."""
    dense_size = table.dense_rows * table.n_labels
    whole = cells < dense_size
    if len(table.labels):
        known, wanted = _sparse_cells(table), cells[~whole]
        places = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
        found = known[places] == wanted
        weights[table.offset + dense_size + places[found]] = values[~whole][found]
    if len(table.live):
        whole[whole] = live_flags(table).ravel()[cells[whole]]
    weights[table.offset + cells[whole]] = values[whole]
