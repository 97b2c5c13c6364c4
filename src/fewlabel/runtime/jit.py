"""Decorators that compile kernels with Numba and cache them on disk.

Kernels release the GIL and never allocate. Callers pass in scratch space, so the inner loops need
no reference counting.
"""

import contextlib
import functools
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np

from fewlabel.runtime.numba_internals import cache_on_disk, compile_lazily, time_compiling

# NumPy scalar types for use in kernels. They fix a value's width, spare an index the check for
# negative values, and stop Numba from compiling a helper again for each literal argument.
float32: Callable[[Any], float] = cast(Any, np.float32)
int64: Callable[[Any], int] = cast(Any, np.int64)
unsigned: Callable[[Any], int] = cast(Any, np.uint64)
YES, NO = cast(tuple[bool, bool], (np.True_, np.False_))

_COMMON_SOURCES = frozenset(
    Path(__file__).with_name(name)
    for name in ("arrays.py", "jit.py", "numba_internals.py", "simd.py")
)
_OPTIONS = frozendict(
    nogil=True,
    error_model="numpy",
    # -inf marks forbidden labels, so the fast-math flags that assume finite values stay off.
    fastmath={"contract", "reassoc", "nsz"},
)


@functools.cache
def _checksum(path: Path) -> bytes:
    return zlib.crc32(path.read_bytes()).to_bytes(4)


@functools.cache
def _sources(function: Callable[..., Any]) -> frozenset[Path]:
    """Return the source files of `function` and of every compiled function that it can reach."""
    used = (function.__globals__.get(name, name) for name in function.__code__.co_names)
    called = (_sources(each.py_func) for each in used if numba.extending.is_jitted(each))
    return frozenset([Path(function.__code__.co_filename)]).union(*called)


def _source_checksums(function: Callable[..., Any]) -> bytes:
    """Return checksums of all the files that a kernel is compiled from.

    Numba alone would miss a change to a helper that is defined in another file.
    """
    return b"".join(map(_checksum, sorted(_sources(function) | _COMMON_SOURCES)))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use and cache it on disk. Python can call the result."""
    dispatcher = compile_lazily(function, for_python=True, **_OPTIONS)
    cache_on_disk(dispatcher, lambda: _source_checksums(function))
    return cast(Function, dispatcher)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for use by kernels only. Python cannot call the result."""
    # If unset, `forceinline` is inherited from the first caller, and speed varies with compile
    # order.
    return cast(Function, compile_lazily(function, for_python=False, forceinline=False, **_OPTIONS))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` like `helper`, and always inline it. This is for the innermost loops."""
    return cast(Function, compile_lazily(function, for_python=False, forceinline=True, **_OPTIONS))


@contextlib.contextmanager
def stopwatch() -> Iterator[Callable[[], float]]:
    """Yield a function that returns the elapsed seconds, not counting kernel compilation."""
    started = time.perf_counter()
    with time_compiling() as compiling:
        yield lambda: max(0, time.perf_counter() - started - compiling())
