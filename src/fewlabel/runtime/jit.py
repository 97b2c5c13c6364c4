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
from numba.core import event
from numba.core.caching import FunctionCache

from fewlabel.runtime.errors import log

# NumPy's scalar types, as kernels use them: to fix a width, to spare an index the check for being
# negative, or to keep Numba from compiling a helper anew for each constant that it is called with.
float32: Callable[[Any], float] = cast(Any, np.float32)
int64: Callable[[Any], int] = cast(Any, np.int64)
unsigned: Callable[[Any], int] = cast(Any, np.uint64)
YES, NO = cast(tuple[bool, bool], (np.True_, np.False_))

_FOUNDATIONS = {Path(__file__).with_name(name) for name in ("arrays.py", "jit.py", "simd.py")}
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    # Infinities mark forbidden labels, so the flags that assume them away stay off.
    "fastmath": {"contract", "reassoc", "nsz"},
}


@functools.cache
def _checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())


@functools.cache
def _sources(function: Callable[..., Any]) -> frozenset[Path]:
    """The files of a function and of the compiled functions that it calls, however deeply."""
    used = (function.__globals__.get(name, name) for name in function.__code__.co_names)
    called = (_sources(each.py_func) for each in used if numba.extending.is_jitted(each))
    return frozenset([Path(function.__code__.co_filename)]).union(*called)


@functools.cache
def _announce() -> None:
    log.info(
        "Compiling what this job needs. It takes under half a minute, and later runs reuse it."
    )


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, made to notice edited helpers and to load quickly."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba watches the kernel's own file, but a kernel also holds its helpers' code.
        sources = sorted(_sources(self._py_func) | _FOUNDATIONS)
        self._cache_file._source_stamp = tuple(map(_checksum, sources))
        # The base class first imports all of Numba's compiler, which a cached kernel never uses.
        with self._guard_against_spurious_io_errors():
            if (compiled := self._load_overload(signature, context)) is not None:
                return compiled
        _announce()
        return None


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A compiled function that Python calls."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A compiled function that only kernels call."""
    # Left unset, `forceinline` comes from the first caller, and speed depends on compile order.
    compile_apart = numba.njit(no_cpython_wrapper=True, forceinline=False, **_OPTIONS)
    return cast(Function, compile_apart(function))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that is called too often to afford a call."""
    compile_inline = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
    return cast(Function, compile_inline(function))


@contextlib.contextmanager
def stopwatch() -> Iterator[Callable[[], float]]:
    """Gives the seconds since it started, less those spent compiling or loading kernels."""
    started, loading = time.perf_counter(), event.TimingListener()
    with event.install_listener("numba:compiler_lock", loading):
        yield lambda: max(0, time.perf_counter() - started - (loading.done and loading.duration))
