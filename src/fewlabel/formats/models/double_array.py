"""Reading and building the double-array trie in which CRF++ keeps its feature names.

A cell is (base, check). From state s, code c leads to cell s + c if that cell's check is s. Code 0
ends a key, whose id is then -base - 1; code b + 1 is the byte b, and base is the next state.
"""

import numpy as np

from fewlabel.formats.models.container import require
from fewlabel.runtime.arrays import I32, I64, Flags
from fewlabel.runtime.jit import helper, inline, kernel
from fewlabel.text.strings import Strings

_CODES = 257
_MAX_KEY_BYTES = 1 << 20
_MAX_BYTES_PER_CELL = 256  # Real keys average a few bytes for each cell.


@kernel
def _link(cells: I32, entries: I32) -> None:
    """Fill `entries` with the cell through which each state is entered."""
    for cell in range(1, len(cells)):
        if (
            0 < cell - cells[cell, 1] < _CODES
            and cells[cell, 1] > 0
            and 0 < cells[cell, 0] < len(cells)
        ):
            entries[cells[cell, 0]] = cell


@kernel
def _climb(cells: I32, entries: I32, ends: I64, out: Strings) -> bool:
    """Walk from each key's end to the root, and return False if the trie is damaged.

    The first call fills `out.starts`. A second, with `out.data` allocated, fills in the bytes.
    """
    for k in range(len(ends)):
        state, length = ends[k], 0
        while state != cells[0, 0]:
            cell, length = entries[state], length + 1
            if not cell or length > _MAX_KEY_BYTES:
                return False
            state = cells[cell, 1]
            if len(out.data):
                out.data[out.starts[k + 1] - 1 - length] = cell - state - 1
        out.starts[k + 1] = out.starts[k] + length + 1
        if out.starts[k + 1] > _MAX_BYTES_PER_CELL * len(cells):
            return False
    return True


def read_keys(cells: I32) -> tuple[Strings, I64]:
    """Return the keys and their ids, in the order of the ids."""
    require(len(cells), "it has no index of features")
    ends = np.flatnonzero(cells[:, 1] == np.arange(len(cells), dtype=np.int32))[1:]
    ends = ends[cells[ends, 0] < 0]
    entries = np.zeros(len(cells), np.int32)
    _link(cells, entries)
    keys = Strings(np.empty(0, np.uint8), np.zeros(len(ends) + 1, np.int64))
    require(_climb(cells, entries, ends, keys), "its index of features is broken")
    keys = keys._replace(data=np.zeros(keys.starts[-1], np.uint8))
    _climb(cells, entries, ends, keys)  # In the order of the cells, which is kinder to the cache.
    ids = -cells[ends, 0].astype(np.int64) - 1
    order = np.argsort(ids)
    return keys.take(order), ids[order]


@inline
def _code(keys: Strings, key: int, depth: int) -> int:
    at = keys.starts[key] + depth
    return keys.data[at] + 1 if at + 1 < keys.starts[key + 1] else 0


@helper
def _sort_by_code(keys: Strings, order: I64, depth: int, spare: I64, counts: I64) -> None:
    if len(order) < 24:
        for k in range(1, len(order)):
            key, code = order[k], _code(keys, order[k], depth)
            while k and _code(keys, order[k - 1], depth) > code:
                order[k] = order[k - 1]
                k -= 1
            order[k] = key
        return
    for code in range(_CODES + 1):
        counts[code] = 0
    for k in range(len(order)):
        spare[k] = order[k]
        counts[_code(keys, order[k], depth) + 1] += 1
    for code in range(_CODES):
        counts[code + 1] += counts[code]
    for k in range(len(order)):
        code = _code(keys, spare[k], depth)
        order[counts[code]] = spare[k]
        counts[code] += 1


@kernel
def _build(
    keys: Strings, ids: I64, order: I64, cells: I32, taken: Flags, scratch: I64, stack: I64
) -> int:
    """Sort `order` and fill `cells`. Return how many are used, or -1 if there are too few."""
    counts, codes, cuts = scratch[:300], scratch[300:600], scratch[600:900]
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = 0, len(order), 0, 0
    height, cursor, highest = 1, 1, 1
    while height:
        height -= 1
        low = stack[height, 0]
        high = stack[height, 1]
        depth = stack[height, 2]
        entry = stack[height, 3]
        _sort_by_code(keys, order[low:high], depth, scratch[900:], counts)
        children = 0
        for k in range(low, high):
            code = _code(keys, order[k], depth)
            if not children or code != codes[children - 1]:
                codes[children], cuts[children] = code, k
                children += 1
        cuts[children] = high
        # Most nodes have one child, and fill the holes that the others leave ahead of the cursor.
        state, fitted = max(1, cursor - codes[0]), 0
        while fitted < children:
            if state + 2 * _CODES >= len(cells):
                return -1
            clash = taken[state] or cells[state + codes[fitted], 1]
            state, fitted = (state + 1, 0) if clash else (state, fitted + 1)
        if children == 1:
            cursor = state + codes[0] + 1
        cursor = max(cursor, state - 4 * _CODES)
        taken[state], cells[entry, 0], highest = True, state, max(highest, state)
        for child in range(children - 1, -1, -1):
            cell = state + codes[child]
            cells[cell, 1] = state
            if codes[child] == 0:
                cells[cell, 0] = -ids[order[cuts[child]]] - 1
            else:
                stack[height, 0], stack[height, 1] = cuts[child], cuts[child + 1]
                stack[height, 2], stack[height, 3] = depth + 1, cell
                height += 1
    return highest + 2 * _CODES  # CRF++ looks keys up without checking bounds.


def build(keys: Strings, ids: I64) -> tuple[I32, I64]:
    """Return the trie for one or more distinct keys, and the indices that sort the keys."""
    order, capacity = np.arange(keys.size), len(keys.data) + 4096
    scratch, stack = np.empty(keys.size + 900, np.int64), np.empty((keys.size + 1, 4), np.int64)
    while True:
        cells = np.zeros((capacity, 2), np.int32)
        used = _build(keys, ids, order, cells, np.zeros(capacity, np.bool_), scratch, stack)
        if used >= 0:
            return cells[:used], order
        capacity *= 2
