"""Array type aliases, and helpers for ragged arrays.

A ragged array is one flat array plus an array `starts` of offsets. Its k-th run, such as the tokens
of sentence k, is `flat[starts[k]:starts[k + 1]]`.
"""

import math

import numpy as np
from numpy.typing import NDArray

type F32 = NDArray[np.float32]
type F64 = NDArray[np.float64]
type I32 = NDArray[np.int32]
type I64 = NDArray[np.int64]
type U8 = NDArray[np.uint8]
type U16 = NDArray[np.uint16]
type U64 = NDArray[np.uint64]
type Flags = NDArray[np.bool_]
type Integers = NDArray[np.integer]

LANES = 16  # The float32 values in one SIMD vector.
CACHE_LINE = 64  # In bytes.


def padded(length: int) -> int:
    """Round `length` up to a whole number of SIMD vectors."""
    return -(-length // LANES) * LANES


def aligned_zeros(*shape: int) -> F32:
    """Return float32 zeros that start on a cache line, so that no SIMD vector straddles two."""
    size = math.prod(shape)
    if size < 1 << 14:  # Aligning costs more than it saves on a small array.
        return np.zeros(shape, np.float32)
    buffer = np.zeros(size + LANES, np.float32)
    skip = -buffer.ctypes.data % CACHE_LINE // buffer.itemsize
    return buffer[skip : skip + size].reshape(shape)


def offsets(lengths: Integers | list[int]) -> I64:
    """Return the `starts` of runs with these lengths, followed by the end of the last run."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=starts[1:], dtype=np.int64)
    return starts


def owners(starts: I64) -> I32:
    """Return, for each element of a ragged array, the index of the run that it belongs to."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def ranges(firsts: Integers, lengths: Integers) -> I64:
    """Return the concatenation of `range(firsts[k], firsts[k] + lengths[k])` for all k."""
    starts = offsets(lengths)
    return np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])


def take_runs(starts: I64, chosen: I64) -> tuple[I64, I64]:
    """Select runs of a ragged array. Return their new `starts` and their elements' old indices."""
    lengths = starts[chosen + 1] - starts[chosen]
    return offsets(lengths), ranges(starts[chosen], lengths)


def cut_evenly(starts: I64, parts: int) -> I64:
    """Return run indices that split a ragged array into at most `parts` groups of similar size."""
    runs = len(starts) - 1
    if parts <= 1:
        return np.array([0, runs])
    inner = np.searchsorted(starts, np.linspace(starts[0], starts[-1], parts + 1)[1:-1])
    cuts = np.concatenate(([0], inner, [runs]))
    return cuts[np.diff(cuts, prepend=-1) > 0]
