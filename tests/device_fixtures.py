"""One suite for both devices. The GPU's kernels run on a card, or else in Triton's interpreter."""

import functools
import importlib.util
import os
import sys

import pytest

from fewlabel.crf.devices import open_device

HAS_EXTRA = all(importlib.util.find_spec(name) for name in ("torch", "triton"))
needs_extra = pytest.mark.skipif(not HAS_EXTRA, reason="needs the extra gpu: run make test-gpu")
DEVICE_NAMES = ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, needs_extra])]


@functools.cache
def _interpret_without_a_card():
    import torch

    if not torch.cuda.is_available():
        assert "triton" not in sys.modules or os.environ.get("TRITON_INTERPRET") == "1"
        os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it as it is imported.
        torch.use_deterministic_algorithms(True)  # This fills new arrays with NaN.


def open_for_tests(name):
    if name == "cuda":
        _interpret_without_a_card()
    return open_device(name)


def is_interpreted(device):
    return device is not open_device("cpu") and os.environ.get("TRITON_INTERPRET") == "1"


def on_each_device():
    """A module's `device` fixture."""

    @pytest.fixture(params=DEVICE_NAMES)
    def device(request):
        return open_for_tests(request.param)

    return device


def cuda_fixture():
    """A module's `cuda` fixture, for tests that are marked `gpu` and `needs_extra`."""

    @pytest.fixture
    def cuda():
        return open_for_tests("cuda")

    return cuda
