"""How Triton kernels are declared and launched.

In a kernel, test a tuple's field against None, never the tuple itself: Triton 3.6 cannot compile
`is None` on a tuple that holds a None.
"""

import contextlib
import inspect
import threading
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import triton

from fewlabel.runtime.numba_internals import counted_as_compiling

# The interpreter keeps its state in globals, and so does the hook below.
_LAUNCHING = threading.Lock()


def blocks(size: int, block: int) -> int:
    return -(-size // block)


class Kernel:
    """A function that Python launches on a grid of programs, without waiting for it."""

    def __init__(self, function: Callable[..., None]) -> None:
        # Left to itself, Triton compiles anew for a count that is 1 or a multiple of 16.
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
            if hooks.interpret:  # The logarithm of 0 is meant.
                stack.enter_context(np.errstate(divide="ignore", over="ignore"))
            # One stage: pipelining could lift a load above the barrier that it must follow.
            self.jitted[grid](*arguments, num_warps=warps, num_stages=1, enable_fp_fusion=True)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only kernels call."""
    return cast(Function, triton.jit(function))
