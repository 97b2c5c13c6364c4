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
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache

from fewlabel.runtime.errors import log

Function = TypeVar("Function", bound=Callable[..., Any])

# NumPy's scalar types, as kernels use them: to fix a width, to spare an index the check for being
# negative, or to keep Numba from compiling a helper anew for each constant that it is called with.
float32: Callable[[Any], float] = cast(Any, np.float32)
int64: Callable[[Any], int] = cast(Any, np.int64)
unsigned: Callable[[Any], int] = cast(Any, np.uint64)
YES, NO = cast(tuple[bool, bool], (np.True_, np.False_))

_PACKAGE = Path(__file__).parent.parent
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    # Infinities mark forbidden labels, so the flags that assume them away stay off.
    "fastmath": {"contract", "reassoc", "nsz"},
}


@functools.cache
def _checksum(folder: Path) -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py"))))


@functools.cache
def _announce() -> None:
    log.info("Compiling for this processor. It is done once and takes under half a minute.")


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, made to notice edited helpers and to load quickly."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba watches the kernel's own file, but a kernel also holds code from its neighbours.
        folder = Path(function.__code__.co_filename).parent
        sources = (folder, _PACKAGE / "runtime")
        self._cache_file._source_stamp = tuple(map(_checksum, sources))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first imports all of Numba's compiler, which a cached kernel never uses.
        with self._guard_against_spurious_io_errors():
            if (compiled := self._load_overload(signature, context)) is not None:
                return compiled
        _announce()
        return None


def kernel(function: Function) -> Function:
    """A compiled function that Python calls."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """A compiled function that only kernels call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """A helper that is called too often to afford a call."""
    compile_inline = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
    return cast(Function, compile_inline(function))


@contextlib.contextmanager
def stopwatch() -> Iterator[Callable[[], float]]:
    """Gives the seconds since it started, less those spent compiling or loading kernels."""
    started, loading = time.perf_counter(), event.TimingListener()
    with event.install_listener("numba:compiler_lock", loading):
        yield lambda: max(0, time.perf_counter() - started - (loading.done and loading.duration))
