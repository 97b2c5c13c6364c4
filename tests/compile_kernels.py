"""Compile the GPU kernels without a GPU, and print each one's resource use as JSON lines.

    python tests/compile_kernels.py CAPABILITY LABELS:KIND...

The lattice and the optimiser are driven as in training and tagging, but each launch stops once its
kernel is compiled. The configurations are therefore real ones, and the numerical results are
meaningless. KIND is `plain`, `sparse` (sparse tables and valued features), `edges` (edge features
as well) or `plain-edges` (edge features with no values, as `B` templates give).
"""

import json
import re
import subprocess
import sys
import tempfile

import numpy as np
import triton
from naive import random_problem
from triton.backends.compiler import GPUTarget

from fewlabel.lattice.gpu import card, launch
from fewlabel.lattice.gpu.lattice import GpuLattice
from fewlabel.lattice.layout import make_masks
from fewlabel.lattice.types import Direction
from fewlabel.optimize.control import Penalty
from fewlabel.optimize.gpu_vectors import GpuVectors
from fewlabel.optimize.lbfgs import PAIRS
from fewlabel.optimize.vectors import Metric


class StubDriver:
    """A stub with everything that Triton asks of its driver before it calls `triton.compile`."""

    def __init__(self, capability):
        self.get_current_target = lambda: GPUTarget("cuda", capability, 32)
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda _device: 0


def describe(compiled):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as binary:
        binary.write(compiled.asm["cubin"])
        binary.flush()
        usage = subprocess.check_output(
            [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", binary.name], text=True
        )
    registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())
    return {
        "kernel": compiled.name,
        "registers": registers,
        "spilled": stack,
        "shared": compiled.metadata.shared,
        "atomics": bool(re.search(r"\b(atom|red)\.", compiled.asm["ptx"])),
    }


def compile_instead_of_launching(compiled_kernels):
    run = triton.JITFunction.run

    def compile_only(self, *arguments, warmup, **options):
        compiled = run(self, *arguments, warmup=True, **options)
        compiled_kernels[compiled.hash] = compiled

    triton.JITFunction.run = compile_only
    card.PLACE = "cpu"
    card.free_bytes = lambda: 1 << 40
    # A NaN log Z makes the lattice run the log-space kernels after the scaled ones.
    card.download = lambda tensor: np.full(tensor.shape, np.nan)


def drive_lattice(n_labels, kind):
    varied = not kind.startswith("plain")
    problem = random_problem(0, shape=(n_labels, 300), edged="edges" in kind, varied=varied)
    lattice = GpuLattice(problem.batch, problem.layout, learns=True)
    weights = card.upload(problem.weights)
    lattice.load(weights)
    ids = np.arange(problem.batch.bounds[-1], dtype=np.int32)
    gold = make_masks(ids % (n_labels + varied), n_labels)
    lattice.expect(None, 1)
    lattice.expect(gold, -1)
    width = problem.layout.moves.shape[1]
    pairs = (ids % 1, np.zeros((1, width, width), np.float32)) if varied else ()
    lattice.covary(Direction(np.zeros((len(ids), width), np.float32), *pairs))
    lattice.gradient(weights)
    lattice.best_paths(gold if varied else None, 1)


def drive_vectors(l1):
    metric = Metric(np.ones(1, np.float32), np.array([32]))
    vectors = GpuVectors(None, metric, Penalty(l1, 1), PAIRS)
    vectors.advance(0)
    for used in range(PAIRS + 1):
        vectors.accept(0, used)
        vectors.combine(-1, np.zeros(used), np.zeros(used))


def main(capability, *cases):
    triton.runtime.driver.set_active(StubDriver(int(capability)))
    compiled_kernels = {}
    compile_instead_of_launching(compiled_kernels)

    def report(case):
        for compiled in compiled_kernels.values():
            print(json.dumps({"case": case, **describe(compiled)}), flush=True)
        compiled_kernels.clear()

    for case in cases:
        n_labels, kind = case.split(":")
        drive_lattice(int(n_labels), kind)
        report(case)
    for l1 in (0, 1):
        drive_vectors(l1)
    report("vectors")
    modules = [module for name, module in sys.modules.items() if name.startswith("fewlabel.")]
    values = [value for module in modules for value in vars(module).values()]
    names = [value.jitted.__name__ for value in values if isinstance(value, launch.Kernel)]
    print(json.dumps({"declared": names}))


if __name__ == "__main__":
    main(*sys.argv[1:])
