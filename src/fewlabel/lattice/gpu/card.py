"""Starts the GPU and manages its memory. With TRITON_INTERPRET=1, the CPU emulates it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton
from numpy.typing import NDArray

from fewlabel.runtime.errors import InputError, TooBigError, log
from fewlabel.runtime.memory import available_bytes, describe_bytes

INTERPRETED = bool(triton.knobs.runtime.interpret)
PLACE = "cpu" if INTERPRETED else "cuda"
_MIN_CAPABILITY = (8, 0)
# Allocations smaller than this are assumed to fit, which saves querying the driver.
_NEGLIGIBLE = 32 << 20
_REMEDY = "use less data or fewer features, or pass --device cpu"


def _too_big(need: str) -> TooBigError:
    return TooBigError(f"the job is too big for the GPU: {need}; {_REMEDY}")


def guarded[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Wrap `function` so that running out of GPU memory raises `TooBigError`."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except RuntimeError as error:
            # PyTorch's allocator, the CUDA runtime and Triton raise different classes for this.
            if "out of memory" not in str(error):
                raise
        # Raised outside the handler, so that the failed call's tensors are freed.
        raise _too_big("it ran out of memory there")

    return call


@guarded
def start() -> None:
    """Initialise CUDA and Triton, or raise an `InputError` that says what is missing."""
    if INTERPRETED:
        log.warning("TRITON_INTERPRET is set, so the GPU's kernels run on the CPU, very slowly.")
        return
    if not torch.cuda.is_available():
        cause = "no NVIDIA GPU was found; check that nvidia-smi lists one"
        if torch.version.cuda is None:
            cause = f"PyTorch {torch.__version__} is built without CUDA; install a build with it"
        raise InputError(f"the device is 'cuda', but {cause}, or pass --device cpu")
    if (capability := torch.cuda.get_device_capability()) < _MIN_CAPABILITY:
        raise InputError(
            f"the device is 'cuda', but the {torch.cuda.get_device_name()} has compute capability "
            f"{capability[0]}.{capability[1]}; use a GPU with {_MIN_CAPABILITY[0]}.0 or more, "
            "or pass --device cpu"
        )
    zeros(1)
    try:
        triton.runtime.driver.active.get_current_target()
    except Exception as error:  # Triton builds its launcher here, with the system's C compiler.
        raise InputError(
            f"the device is 'cuda', but Triton could not start ({error}); "
            "install a C compiler and Python's headers, or pass --device cpu"
        ) from error


def free_bytes() -> int:
    if INTERPRETED:
        return available_bytes()
    cached = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    return torch.cuda.mem_get_info()[0] + cached


def require_memory(size: int) -> None:
    if size >= _NEGLIGIBLE and size > (free := free_bytes()):
        raise _too_big(f"it needs {describe_bytes(size)} there and {describe_bytes(free)} is free")


def empty(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device=PLACE)


def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.zeros(shape, dtype=dtype, device=PLACE)


def upload(array: NDArray[Any]) -> torch.Tensor:
    signed = array.view(np.int16) if array.dtype == np.uint16 else array
    return torch.tensor(np.ascontiguousarray(signed), device=PLACE)


def upload_any(array: NDArray[Any]) -> torch.Tensor | None:
    """Upload an array, or return None if it is empty. Triton compiles away code for a None."""
    return upload(array) if len(array) else None


def download(tensor: torch.Tensor) -> NDArray[Any]:
    """Copy a tensor to the host. This waits for all the kernels launched so far."""
    return tensor.to("cpu", copy=True).numpy()
