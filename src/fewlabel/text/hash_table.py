"""An open-addressing hash table from 64-bit keys to row numbers, for use in kernels."""

import numpy as np

from fewlabel.runtime.arrays import I32, I64, U64
from fewlabel.runtime.jit import inline, int64, kernel
from fewlabel.runtime.simd import multiply_high, prefetch
from fewlabel.text.strings import Strings, fingerprints

ABSENT = np.uint64(2**64 - 1)  # The key that means "no feature". It is never given a row.
_CHUNK = 1 << 16  # Keys are added in chunks, so that the table's size follows the distinct keys.
_LOOKAHEAD = 24  # How many keys ahead to prefetch.


def keys_of(names: Strings) -> U64:
    """Return the 64-bit hash of each string."""
    return np.ascontiguousarray(fingerprints(names)[:, 0])


@inline
def _home_slot(slots: U64, key: np.uint64) -> int:
    return int64(multiply_high(key * np.uint64(0x9E3779B97F4A7C15), len(slots)))


@inline
def find_slot(slots: U64, keys: U64, k: int) -> int:
    """Return the slot that holds `keys[k]`, or the empty slot where it would go.

    `slots` is [slots, 2]. A slot holds a key and its row + 1, so 0 marks an empty one.
    """
    prefetch(slots, 2 * _home_slot(slots, keys[min(k + _LOOKAHEAD, len(keys) - 1)]))
    slot = _home_slot(slots, keys[k])
    while slots[np.uint64(slot), 0] != keys[k] and slots[np.uint64(slot), 1]:
        slot = slot + 1 if slot + 1 < len(slots) else 0
    return slot


@kernel
def find_rows(slots: U64, keys: U64, rows: I32) -> None:
    """Write each key's row to `rows`, or -1 if the key is not in the table."""
    for k in range(len(keys)):
        rows[k] = int64(slots[np.uint64(find_slot(slots, keys, k)), 1]) - 1


@kernel
def _add(slots: U64, keys: U64, size: int, rows: I32, new_indices: I64) -> int:
    """Write each key's row to `rows`, inserting new keys with rows from `size` upwards.

    Returns the number of new keys, and lists their indices in `new_indices`.
    """
    added = 0
    for k in range(len(keys)):
        slot = np.uint64(find_slot(slots, keys, k))
        if not slots[slot, 1] and keys[k] != ABSENT:
            new_indices[added] = k
            added += 1
            slots[slot, 0], slots[slot, 1] = keys[k], size + added
        rows[k] = int64(slots[slot, 1]) - 1
    return added


@kernel
def _fill(slots: U64, keys: U64) -> None:
    for k in range(len(keys)):
        slot = find_slot(slots, keys, k)
        slots[slot, 0], slots[slot, 1] = keys[k], k + 1


def hash_table(keys: U64, capacity: int) -> U64:
    """Return a table that maps `keys[k]` to k, and is half full when it has `capacity` keys."""
    slots = np.zeros((2 * capacity + 1, 2), np.uint64)
    _fill(slots, keys)
    return slots


def number_keys(keys: U64) -> tuple[U64, I32]:
    """Return the distinct keys in order of first appearance, and each key's index among them."""
    numbering, rows = Numbering(), np.empty(len(keys), np.int32)
    for first in range(0, len(keys), _CHUNK):
        numbering.add(keys[first : first + _CHUNK], rows[first:])
    return np.concatenate(numbering.keys), rows


class Numbering:
    """Assigns consecutive numbers to keys, in order of first appearance."""

    def __init__(self) -> None:
        self.keys, self.size = [np.empty(0, np.uint64)], 0
        self._slots = np.empty((0, 2), np.uint64)

    def add(self, keys: U64, rows: I32) -> I64:
        """Write the keys' numbers to `rows`. Return the indices of the keys that were new."""
        if 3 * (self.size + len(keys)) > 2 * len(self._slots):
            self._slots = hash_table(np.concatenate(self.keys), 2 * (self.size + len(keys)))
        new_indices = np.empty(len(keys), np.int64)
        new_indices = new_indices[: _add(self._slots, keys, self.size, rows, new_indices)]
        self.keys.append(keys[new_indices])
        self.size += len(new_indices)
        return new_indices
