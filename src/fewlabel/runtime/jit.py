"""How kernels are compiled and cached.

Kernels release the GIL and never allocate: callers pass their scratch space in, which spares the
inner loops Numba's reference counting.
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

# NumPy's scalar types, as kernels use them: to fix a width, to spare an index the check for being
# negative, or to keep Numba from compiling a helper anew for each constant that it is called with.
float32: Callable[[Any], float] = cast(Any, np.float32)
int64: Callable[[Any], int] = cast(Any, np.int64)
unsigned: Callable[[Any], int] = cast(Any, np.uint64)
YES, NO = cast(tuple[bool, bool], (np.True_, np.False_))

_FOUNDATIONS = {
    Path(__file__).with_name(name)
    for name in ("arrays.py", "jit.py", "numba_internals.py", "simd.py")
}
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Infinities mark forbidden labels, so the flags that assume them away stay off.
    "fastmath": {"contract", "reassoc", "nsz"},
}


@functools.cache
def _checksum(path: Path) -> bytes:
    return zlib.crc32(path.read_bytes()).to_bytes(4)


@functools.cache
def _sources(function: Callable[..., Any]) -> frozenset[Path]:
    """The files of a function and of the compiled functions that it calls, however deeply."""
    used = (function.__globals__.get(name, name) for name in function.__code__.co_names)
    called = (_sources(each.py_func) for each in used if numba.extending.is_jitted(each))
    return frozenset([Path(function.__code__.co_filename)]).union(*called)


def _stamp(function: Callable[..., Any]) -> bytes:
    """Checksums of every file whose code a kernel holds. Numba watches only its own."""
    return b"".join(map(_checksum, sorted(_sources(function) | _FOUNDATIONS)))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A compiled function that Python calls."""
    dispatcher = compile_lazily(function, for_python=True, **_OPTIONS)
    cache_on_disk(dispatcher, lambda: _stamp(function))
    return cast(Function, dispatcher)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A compiled function that only kernels call."""
    # Left unset, `forceinline` comes from the first caller, and speed depends on compile order.
    return cast(Function, compile_lazily(function, for_python=False, forceinline=False, **_OPTIONS))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that is called too often to afford a call."""
    return cast(Function, compile_lazily(function, for_python=False, forceinline=True, **_OPTIONS))


@contextlib.contextmanager
def stopwatch() -> Iterator[Callable[[], float]]:
    """Gives the seconds since it started, less those spent compiling or loading kernels."""
    started = time.perf_counter()
    with time_compiling() as compiling:
        yield lambda: max(0, time.perf_counter() - started - compiling())
