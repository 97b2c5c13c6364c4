"""An open-addressing hash table from 64-bit keys to row numbers, for use in kernels."""

import numpy as np

from fewlabel.runtime.arrays import I32, I64, U64
from fewlabel.runtime.jit import inline, int64, kernel
from fewlabel.runtime.simd import multiply_high, prefetch
from fewlabel.text.strings import Strings, fingerprints

ABSENT = np.uint64(2**64 - 1)  # A key that stands for no feature, and never gets a row.
_CHUNK = 1 << 16  # Keys added at a time, so that the table grows with the distinct keys alone.
_LOOKAHEAD = 24


def keys_of(names: Strings) -> U64:
    return np.ascontiguousarray(fingerprints(names)[:, 0])


@inline
def _home(slots: U64, key: np.uint64) -> int:
    return int64(multiply_high(key * np.uint64(0x9E3779B97F4A7C15), len(slots)))


@inline
def find_slot(slots: U64, keys: U64, k: int) -> int:
    """Where `keys[k]` is, or the free slot where it would go. A slot is a key and its row + 1."""
    prefetch(slots, 2 * _home(slots, keys[min(k + _LOOKAHEAD, len(keys) - 1)]))
    slot = _home(slots, keys[k])
    while slots[np.uint64(slot), 0] != keys[k] and slots[np.uint64(slot), 1]:
        slot = slot + 1 if slot + 1 < len(slots) else 0
    return slot


@kernel
def find_rows(slots: U64, keys: U64, rows: I32) -> None:
    for k in range(len(keys)):
        rows[k] = int64(slots[np.uint64(find_slot(slots, keys, k)), 1]) - 1


@kernel
def _add(slots: U64, keys: U64, size: int, rows: I32, fresh: I64) -> int:
    """Find the keys, numbering new ones from `size` on and listing those. Returns how many."""
    added = 0
    for k in range(len(keys)):
        slot = np.uint64(find_slot(slots, keys, k))
        if not slots[slot, 1] and keys[k] != ABSENT:
            fresh[added] = k
            added += 1
            slots[slot, 0], slots[slot, 1] = keys[k], size + added
        rows[k] = int64(slots[slot, 1]) - 1
    return added


@kernel
def _fill(slots: U64, keys: U64) -> None:
    for k in range(len(keys)):
        slot = find_slot(slots, keys, k)
        slots[slot, 0], slots[slot, 1] = keys[k], k + 1


def hash_table(keys: U64, room: int) -> U64:
    slots = np.zeros((2 * room + 1, 2), np.uint64)
    _fill(slots, keys)
    return slots


def number_keys(keys: U64) -> tuple[U64, I32]:
    """The distinct keys in the order that they first come, and each key's place among those."""
    numbering, rows = Numbering(), np.empty(len(keys), np.int32)
    for first in range(0, len(keys), _CHUNK):
        numbering.add(keys[first : first + _CHUNK], rows[first:])
    return np.concatenate(numbering.keys), rows


class Numbering:
    def __init__(self) -> None:
        self.keys, self.size = [np.empty(0, np.uint64)], 0
        self._slots = np.empty((0, 2), np.uint64)

    def add(self, keys: U64, rows: I32) -> I64:
        """Write the keys' numbers to `rows`. Returns the places of those that are new."""
        if 3 * (self.size + len(keys)) > 2 * len(self._slots):
            self._slots = hash_table(np.concatenate(self.keys), 2 * (self.size + len(keys)))
        fresh = np.empty(len(keys), np.int64)
        fresh = fresh[: _add(self._slots, keys, self.size, rows, fresh)]
        self.keys.append(keys[fresh])
        self.size += len(fresh)
        return fresh
