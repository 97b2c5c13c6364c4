"""Every use of Numba's private API. `pyproject.toml` bounds Numba's version because of this file.

`tests/test_numba_internals.py` says which of these names a new release of Numba has changed.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core import caching, event, serialize

from fewlabel.runtime.errors import log
from fewlabel.runtime.kernel_files import KernelFiles

_COMPILING = "numba:compiler_lock"  # Numba holds this lock while it compiles or loads a function.


def compile_lazily(function: Callable[..., Any], for_python: bool, **options: Any) -> Any:
    """Apply `numba.njit` without reference counting. Only if `for_python` can Python call it."""
    return numba.njit(
        _nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=not for_python, **options
    )(function)


@functools.cache
def _announce_compiling() -> None:
    log.info(
        "Compiling what this job needs. It takes under half a minute, and later runs reuse it."
    )


@functools.cache
def _warn_of_unsaved_kernels() -> None:
    log.warning(
        "compiled code cannot be saved, so each run will compile it again; set NUMBA_CACHE_DIR to "
        "a writable folder with free space"
    )


class _DiskCache(caching.NullCache):  # type: ignore[misc]
    """Numba's disk cache, stored in `KernelFiles` so that a disk error never stops a run."""

    def __init__(self, function: Callable[..., Any], stamp: Callable[[], bytes]) -> None:
        self._function, self._stamp = function, stamp

    @functools.cached_property
    def _cache(self) -> Any:
        """Return Numba's cache for the function, or None if no cache folder is writable."""
        try:
            cache = caching.FunctionCache(self._function)
        except RuntimeError:
            return None
        prefix = Path(cache.cache_path, cache._impl.filename_base)
        stamp = numba.__version__.encode() + self._stamp()
        cache._cache_file = KernelFiles(prefix, stamp, serialize.dumps)
        return cache

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's public `load_overload` first imports the whole compiler, which is slow.
        compiled = self._cache and self._cache._load_overload(sig, target_context)
        if compiled is None:
            _announce_compiling()
        return compiled

    def save_overload(self, sig: Any, cres: Any) -> None:
        if self._cache:
            with contextlib.suppress(OSError):
                self._cache.save_overload(sig, cres)
                return
        _warn_of_unsaved_kernels()


def cache_on_disk(dispatcher: Any, stamp: Callable[[], bytes]) -> None:
    """Keep a function's compiled code between runs, for as long as `stamp()` stays the same."""
    dispatcher._cache = _DiskCache(dispatcher.py_func, stamp)


@contextlib.contextmanager
def time_compiling() -> Iterator[Callable[[], float]]:
    """Yield a function that gives the seconds spent so far on compiling or loading kernels."""
    with event.install_listener(_COMPILING, listener := event.TimingListener()):
        yield lambda: listener.duration if listener.done else 0.0


def counted_as_compiling() -> contextlib.AbstractContextManager[object]:
    """Return a context manager whose duration `time_compiling` counts as compilation."""
    return event.trigger_event(_COMPILING)


def lowering(
    emit: Callable[..., Any], result: Any, parameters: Sequence[Any]
) -> Callable[..., Any]:
    """Adapt `emit(builder, *values)` to what `numba.extending.lower_builtin` registers.

    Scalars are converted to `parameters`; an array arrives as Numba's record of it.
    """

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [
            context.make_array(actual)(context, builder, value)
            if expected is types.Array
            else context.cast(builder, value, actual, expected)
            for value, actual, expected in zip(arguments, signature.args, parameters, strict=True)
        ]
        value = emit(builder, *values)
        return context.get_dummy_value() if result is types.none else value

    return lower
