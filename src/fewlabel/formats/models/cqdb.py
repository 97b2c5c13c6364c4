"""Reading and writing CQDB, the hashed table of strings inside a CRFsuite model file.

All offsets count from the start of the table.
"""

import struct

import numpy as np
from numpy.typing import NDArray

from fewlabel.formats.models.container import require
from fewlabel.runtime.arrays import I64, U8, offsets
from fewlabel.runtime.jit import inline, int64, kernel
from fewlabel.text import strings
from fewlabel.text.strings import Strings, copy_bytes

_HEAD = struct.Struct("<4s5I")
_MARKER = 0x62445371
_TABLES = 256
_RECORDS_AT = _HEAD.size + 8 * _TABLES
_WORD = 0xFFFFFFFF


def read_strings(data: U8) -> Strings:
    """Return the strings in the order of their ids. `data` may run on past the table."""
    require(len(data) >= _RECORDS_AT, "it is cut short")
    tag, size, _, marker, count, ids_at = _HEAD.unpack(data[: _HEAD.size].tobytes())
    require(tag == b"CQDB" and marker == _MARKER, "a table of names is missing")
    require(ids_at + 4 * count <= size <= len(data), "it is cut short")
    firsts = data[ids_at : ids_at + 4 * count].view("<u4").astype(np.int64) + 8
    require((firsts < size).all(), "a name lies outside its table")
    lengths = data[firsts[:, None] + np.arange(-4, 0)].view("<u4").ravel().astype(np.int64)
    fit = (lengths > 0) & (firsts + lengths <= size)
    require(fit.all() and lengths.sum() <= size, "a name lies outside its table")
    return strings.cut(data, firsts, firsts + lengths - 1)


@inline
def _rotate(word: int, bits: int) -> int:
    return (word << bits | (word & _WORD) >> 32 - bits) & _WORD


@inline
def _word_at(data: U8, at: int, end: int) -> int:
    word = 0
    for k in range(min(4, end - at)):
        word |= int64(data[at + k]) << 8 * k
    return word


@kernel
def _hash(names: Strings, out: I64) -> None:
    """Compute Bob Jenkins's lookup3 (hashlittle, seed 0) of each name with its NUL."""
    for k in range(len(out)):
        at, end = names.starts[k], names.starts[k + 1]
        a = b = c = 0xDEADBEEF + end - at
        while True:
            a += _word_at(names.data, at, end)
            b += _word_at(names.data, at + 4, end)
            c += _word_at(names.data, at + 8, end)
            at += 12
            if at >= end:
                break
            for bits in (4, 6, 8, 16, 19, 4):
                a, b, c = b, (c + b) & _WORD, (a - c ^ _rotate(c, bits)) & _WORD
        for bits in (14, 11, 25, 16, 4, 14, 24):
            a, b, c = b, (c ^ b) - _rotate(b, bits) & _WORD, a
        out[k] = b


@inline
def _put_word(word: int, out: U8, at: int) -> None:
    for k in range(4):
        out[at + k] = word >> 8 * k & 255


@kernel
def _fill(names: Strings, hashes: I64, tables: I64, records: U8, slots: NDArray[np.uint32]) -> None:
    """Write each name's record, and enter it in its hash table by linear probing."""
    for k in range(len(hashes)):
        at = names.starts[k] + 8 * k
        _put_word(k, records, at)
        _put_word(names.starts[k + 1] - names.starts[k], records, at + 4)
        copy_bytes(names.data, names.starts[k], names.starts[k + 1], records, at + 8)
        first = tables[hashes[k] % _TABLES]
        size = tables[hashes[k] % _TABLES + 1] - first
        slot = (hashes[k] >> 8) % size
        while slots[first + slot, 1]:
            slot = (slot + 1) % size
        slots[first + slot, 0], slots[first + slot, 1] = hashes[k], _RECORDS_AT + at


def write_strings(names: Strings) -> bytes:
    """Return a table in which the id of each name is its position in `names`."""
    count = names.size
    hashes, records = np.empty(count, np.int64), np.empty(len(names.data) + 8 * count, np.uint8)
    _hash(names, hashes)
    sizes = 2 * np.bincount(hashes % _TABLES, minlength=_TABLES)
    tables, slots = offsets(sizes), np.zeros((2 * count, 2), np.uint32)
    _fill(names, hashes, tables, records, slots)
    slots_at = _RECORDS_AT + len(records)
    ids_at = slots_at + slots.nbytes
    directory = np.stack(((slots_at + 8 * tables[:-1]) * (sizes > 0), sizes), axis=1)
    ids = _RECORDS_AT + names.starts[:-1] + 8 * np.arange(count)
    head = _HEAD.pack(b"CQDB", ids_at + 4 * count, 0, _MARKER, count, ids_at if count else 0)
    parts = (directory.astype("<u4"), records, slots, ids.astype("<u4"))
    return head + b"".join(part.tobytes() for part in parts)
