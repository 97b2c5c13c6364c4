"""Where the lattice and the optimiser's vectors live."""

from typing import Any, Protocol

from fewlabel.lattice.cpu.lattice import CpuLattice
from fewlabel.lattice.types import Batch, Lattice, Layout
from fewlabel.runtime.arrays import F32
from fewlabel.runtime.errors import require_choice


class Device(Protocol):
    def lattice(
        self, batch: Batch, layout: Layout, threads: int = 1, learns: bool = False
    ) -> Lattice:
        """It loads weights that are on this device, and gives its other results to the host."""

    def place(self, weights: F32) -> Any:
        """The weights, on this device."""

    def fetch(self, weights: Any) -> F32:
        """The weights, on the host."""


class _Cpu:
    def lattice(
        self, batch: Batch, layout: Layout, threads: int = 1, learns: bool = False
    ) -> Lattice:
        return CpuLattice(batch, layout, threads, learns)

    def place(self, weights: F32) -> F32:
        return weights

    def fetch(self, weights: F32) -> F32:
        return weights


CPU: Device = _Cpu()


def open_device(name: str) -> Device:
    require_choice("the device", name, ["cpu"])
    return CPU
