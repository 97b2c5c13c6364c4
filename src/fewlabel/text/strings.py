"""Packs many strings into one byte array, so that kernels can read, hash and write them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewlabel.runtime.arrays import I32, I64, U8, U64, Integers, offsets
from fewlabel.runtime.jit import inline, kernel
from fewlabel.runtime.simd import multiply_high

# Invalid UTF-8 survives a round trip, which CRF++ models in other encodings need.
_ERRORS = "surrogateescape"
_PRIME = np.uint64(2**61 - 1)
_BASE = 0x0F3A_9C55_61D2_7B4B
_STEP = 7  # Bytes hashed per step. The sum of this many 61-bit terms fits in 64 bits.
_POWERS = [pow(_BASE, power, int(_PRIME)) for power in range(_STEP + 1)]
# _TERMS[p, byte] is (byte + 1) * _BASE^p mod _PRIME.
_TERMS = (np.outer(np.array(_POWERS, object), range(1, 257)) % int(_PRIME)).astype(np.uint64)


class Strings(NamedTuple):
    """Packed strings. String k is `data[starts[k]:starts[k + 1] - 1]`, and a NUL follows it."""

    data: U8
    starts: I64

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def text(self, k: int) -> str:
        return decode(self.data[self.starts[k] : self.starts[k + 1] - 1])

    def to_list(self) -> list[str]:
        texts = decode(self.data).split("\0")[:-1]
        return texts if len(texts) == self.size else [self.text(k) for k in range(self.size)]

    def take(self, which: Integers) -> Strings:
        return cut(self.data, self.starts[which], self.starts[1:][which] - 1)


def encode(text: str) -> bytes:
    try:
        return text.encode("utf-8", _ERRORS)
    except UnicodeEncodeError:  # A lone surrogate, which a truncated JSON string may contain.
        return text.encode("utf-8", "replace")


def decode(data: U8 | bytes) -> str:
    return bytes(data).decode("utf-8", _ERRORS)


def as_array(data: bytes) -> U8:
    # A writable copy: Numba would compile each kernel once more for read-only arrays.
    return np.frombuffer(bytearray(data), np.uint8)


@kernel
def _find_ends(data: U8, starts: I64) -> int:
    """Fill `starts` from the positions of the NULs in `data`, and return how many there are."""
    count = starts[0] = 0
    for k in range(len(data)):
        if data[k] == 0:
            count += 1
            starts[min(count, len(starts) - 1)] = k + 1
    return count


def pack(texts: Sequence[str]) -> Strings:
    data = as_array(encode("\0".join(texts) + "\0") if texts else b"")
    starts = np.empty(len(texts) + 1, np.int64)
    if _find_ends(data, starts) != len(texts):  # Some text contains a NUL itself.
        starts = offsets([len(encode(text)) + 1 for text in texts])
    return Strings(data, starts)


def concatenate(parts: Sequence[Strings]) -> Strings:
    if len(parts) == 1:
        return parts[0]
    shifts = offsets([len(part.data) for part in parts])
    starts = [part.starts[:-1] + shift for part, shift in zip(parts, shifts, strict=False)]
    data = np.concatenate([part.data for part in parts])
    return Strings(data, np.concatenate([*starts, shifts[-1:]]))


@inline
def copy_bytes(source: U8, first: int, last: int, out: U8, at: int) -> int:
    """Copy `source[first:last]` to `out[at:]`, and return the offset after the copy."""
    for k in range(last - first):
        out[np.uint64(at + k)] = source[np.uint64(first + k)]
    return at + last - first


@kernel
def _cut(data: U8, firsts: I64, lasts: I64, out: Strings) -> None:
    for k in range(len(firsts)):
        out.data[copy_bytes(data, firsts[k], lasts[k], out.data, out.starts[k])] = 0


def cut(data: U8, firsts: I64, lasts: I64) -> Strings:
    """Return the strings `data[firsts[k]:lasts[k]]`, packed."""
    starts = offsets(lasts - firsts + 1)
    out = Strings(np.empty(starts[-1], np.uint8), starts)
    _cut(data, firsts, lasts, out)
    return out


@inline
def multiply_add(a: np.uint64, b: np.uint64, c: np.uint64) -> np.uint64:
    """Return (a * b + c) mod (2^61 - 1), for operands of about 61 bits."""
    low = a * b
    folded = (low & _PRIME) + (multiply_high(a, b) << np.uint64(3) | low >> np.uint64(61)) + c
    folded = (folded & _PRIME) + (folded >> np.uint64(61))
    return folded - _PRIME if folded >= _PRIME else folded


@inline
def key_of(strings: Strings, k: int) -> np.uint64:
    """Return the polynomial hash of string k.

    It is the sum over bytes of (byte + 1) * BASE^(number of later bytes), mod 2^61 - 1.
    """
    key, end = np.uint64(0), strings.starts[k + 1] - 1
    for first in range(strings.starts[k], end, _STEP):
        size, terms = min(_STEP, end - first), np.uint64(0)
        for at in range(size):
            terms += _TERMS[np.uint64(size - 1 - at), strings.data[np.uint64(first + at)]]
        key = multiply_add(key, _TERMS[size, 0], (terms & _PRIME) + (terms >> np.uint64(61)))
    return key


@kernel
def _fingerprint(strings: Strings, out: U64) -> None:
    for k in range(len(out)):
        length = strings.starts[k + 1] - strings.starts[k] - 1
        shift = _TERMS[length % _STEP, 0]
        for _ in range(length // _STEP):
            shift = multiply_add(shift, _TERMS[_STEP, 0], np.uint64(0))
        out[k, 0], out[k, 1] = key_of(strings, k), shift


def fingerprints(strings: Strings) -> U64:
    """Return [strings, 2]: each string's polynomial hash, and its factor BASE^length.

    The hash of a + b is `multiply_add(hash(a), factor(b), hash(b))`, so a feature's key can be
    computed without building its name. Model files store these keys, so the constants are part of
    the file format.
    """
    out = np.empty((strings.size, 2), np.uint64)
    _fingerprint(strings, out)
    return out


@inline
def _same(data: U8, a: int, b: int, length: int) -> bool:
    for k in range(length):  # noqa: SIM110
        if data[np.uint64(a + k)] != data[np.uint64(b + k)]:
            return False
    return True


@kernel
def _intern(data: U8, firsts: I64, lasts: I64, slots: I32, ids: I32, examples: I64) -> int:
    """Fill `ids`, and return the number of distinct strings, or -1 if `slots` is too small.

    `examples` receives the index of each distinct string's first occurrence.
    """
    wrap, distinct = np.uint64(len(slots) - 1), 0
    for k in range(len(firsts)):
        first, length = firsts[k], lasts[k] - firsts[k]
        mixed = np.uint64(length)
        for at in range(first, first + length):
            mixed = (mixed ^ np.uint64(data[np.uint64(at)])) * np.uint64(0x9E3779B97F4A7C15)
        slot = mixed >> np.uint64(32) & wrap
        while slots[slot]:
            other = examples[slots[slot] - 1]
            if lasts[other] - firsts[other] == length and _same(data, firsts[other], first, length):
                break
            slot = slot + np.uint64(1) & wrap
        if not slots[slot]:
            if 2 * distinct >= len(slots):
                return -1
            examples[distinct] = k
            distinct += 1
            slots[slot] = distinct
        ids[k] = slots[slot] - 1
    return distinct


def intern(data: U8, firsts: I64, lasts: I64) -> tuple[I32, Strings]:
    """Deduplicate the strings `data[firsts[k]:lasts[k]]`.

    Returns each one's id, and the distinct strings in order of first appearance.
    """
    ids = np.empty(len(firsts), np.int32)
    size = 1 << min(17, (2 * len(ids)).bit_length())
    while True:
        examples = np.empty(size // 2 + 1, np.int64)
        distinct = _intern(data, firsts, lasts, np.zeros(size, np.int32), ids, examples)
        if distinct >= 0:
            return ids, cut(data, firsts[examples[:distinct]], lasts[examples[:distinct]])
        size *= 4
