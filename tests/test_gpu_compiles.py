"""The interpreter hides what the compiler would refuse, so every kernel is also compiled."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from device_fixtures import needs_extra

from fewlabel.lattice.layout import MAX_LABELS

pytestmark = [pytest.mark.gpu, needs_extra]

# Each way of cutting the labels into blocks, with each kind of table at the narrow and wide end.
CASES = {
    90: ["1:sparse", "22:plain", "22:edges", "45:plain", "300:sparse", f"{MAX_LABELS}:edges"],
    80: ["22:sparse", "9:plain-edges", f"{MAX_LABELS}:plain"],
}
SHARED_BYTES = 48 << 10  # What every card gives a program.
SPILLED_BYTES = 128  # A few registers, which stay in the nearest cache.


@pytest.mark.parametrize("capability", CASES)
def test_every_kernel_compiles_and_fits(capability):
    script = Path(__file__).with_name("compile_kernels.py")
    done = subprocess.run(
        [sys.executable, script, str(capability), *CASES[capability]],
        capture_output=True,
        text=True,
        env=os.environ | {"TRITON_INTERPRET": "0"},
    )
    assert not done.returncode, done.stderr
    *kernels, summary = map(json.loads, done.stdout.splitlines())
    assert {kernel["kernel"] for kernel in kernels} == set(summary["declared"])
    for kernel in kernels:
        assert kernel["shared"] <= SHARED_BYTES, kernel
        assert kernel["spilled"] <= SPILLED_BYTES, kernel
        assert not kernel["atomics"], kernel
