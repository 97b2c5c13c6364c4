"""Decorators that declare and launch Triton kernels.

In a kernel, compare a tuple's field with None, never the tuple itself: Triton 3.6 cannot compile
`is None` on a tuple that contains a None.
"""

import contextlib
import inspect
import threading
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import triton

from fewlabel.runtime.numba_internals import counted_as_compiling

# Launches are serialised, because Triton's interpreter and its compile hook are global state.
_LAUNCHING = threading.Lock()


def blocks(size: int, block: int) -> int:
    """Return the number of blocks needed to cover `size` elements."""
    return -(-size // block)


class Kernel:
    """A Triton kernel. Calling it launches a grid of programs asynchronously."""

    def __init__(self, function: Callable[..., None]) -> None:
        # By default, Triton compiles a separate version for an integer that is 1 or a multiple of
        # 16.
        annotations = inspect.get_annotations(function, eval_str=True)
        counts = [name for name, kind in annotations.items() if kind is int]
        self.jitted = triton.jit(function, do_not_specialize=counts)

    def __call__(self, grid: tuple[int, ...], *arguments: object, warps: int = 4) -> None:
        if not all(grid):
            return
        hooks = triton.knobs.runtime
        with _LAUNCHING, contextlib.ExitStack() as stack:
            stack.callback(setattr, hooks, "jit_cache_hook", hooks.jit_cache_hook)

            def before_compiling(**_details: object) -> None:
                stack.enter_context(counted_as_compiling())

            hooks.jit_cache_hook = before_compiling
            if hooks.interpret:  # The kernels rely on log(0) being -inf.
                stack.enter_context(np.errstate(divide="ignore", over="ignore"))
            # Use one stage, because pipelining could move a load above the barrier that it must
            # follow.
            self.jitted[grid](*arguments, num_warps=warps, num_stages=1, enable_fp_fusion=True)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Declare a Triton function that only kernels call."""
    return cast(Function, triton.jit(function))
