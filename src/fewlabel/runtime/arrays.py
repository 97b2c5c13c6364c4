"""Array types, and the helpers that ragged arrays need."""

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

LANES = 16
CACHE_LINE = 64


def padded(length: int) -> int:
    return -(-length // LANES) * LANES


def aligned_zeros(*shape: int) -> F32:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    if size < 1 << 14:  # Finding the address costs more than a small job would gain.
        return np.zeros(shape, np.float32)
    spare = np.zeros(size + LANES, np.float32)
    skip = -spare.ctypes.data % CACHE_LINE // spare.itemsize
    return spare[skip : skip + size].reshape(shape)


def offsets(lengths: Integers | list[int]) -> I64:
    """Where each of consecutive runs starts, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=starts[1:], dtype=np.int64)
    return starts


def owners(starts: I64) -> I32:
    """For each element of consecutive runs, the number of its run."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def ranges(firsts: Integers, lengths: Integers) -> I64:
    """The integers of every range, one range after another."""
    starts = offsets(lengths)
    return np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])


def take_runs(starts: I64, chosen: I64) -> tuple[I64, I64]:
    """The starts of some runs when put together, and where their elements were."""
    lengths = starts[chosen + 1] - starts[chosen]
    return offsets(lengths), ranges(starts[chosen], lengths)


def cut_evenly(starts: I64, parts: int) -> I64:
    """Bounds that group consecutive runs into at most `parts` groups of like size."""
    runs = len(starts) - 1
    if parts <= 1:
        return np.array([0, runs])
    inner = np.searchsorted(starts, np.linspace(starts[0], starts[-1], parts + 1)[1:-1])
    cuts = np.concatenate(([0], inner, [runs]))
    return cuts[np.diff(cuts, prepend=-1) > 0]
