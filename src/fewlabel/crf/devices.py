"""Where the lattice and the optimiser's vectors live."""

from typing import Protocol

from fewlabel.lattice.cpu.lattice import CpuLattice
from fewlabel.lattice.types import Batch, Lattice, Layout, Placed
from fewlabel.optimize.control import Penalty
from fewlabel.optimize.vectors import CpuVectors, Metric, Vectors
from fewlabel.runtime.arrays import F32
from fewlabel.runtime.errors import InputError, require_choice
lazy from fewlabel.lattice.gpu import card, lattice
lazy from fewlabel.lattice.gpu.lattice import GpuLattice
lazy from fewlabel.optimize.gpu_vectors import GpuVectors

DEVICES = ("cpu", "cuda")


class Device(Protocol):
    def lattice(
        self, batch: Batch, layout: Layout, threads: int = 1, learns: bool = False
    ) -> Lattice:
        """It loads weights that are on this device, and gives its other results to the host."""

    def vectors(
        self, start: F32 | None, metric: Metric, penalty: Penalty, pairs: int, threads: int
    ) -> Vectors:
        """Those of a run of L-BFGS from `start`, or from 0."""

    def require_room(self, batch: Batch, layout: Layout, beside: int) -> None:
        """Refuse unless a lattice that learns and `beside` bytes fit in the device's own memory."""

    def place(self, weights: F32) -> Placed:
        """The weights, on this device."""

    def fetch(self, weights: Placed) -> F32:
        """The weights, on the host."""


class _Cpu:
    def lattice(
        self, batch: Batch, layout: Layout, threads: int = 1, learns: bool = False
    ) -> Lattice:
        return CpuLattice(batch, layout, threads, learns)

    def vectors(
        self, start: F32 | None, metric: Metric, penalty: Penalty, pairs: int, threads: int
    ) -> Vectors:
        return CpuVectors(start, metric, penalty, pairs, threads)

    def require_room(self, batch: Batch, layout: Layout, beside: int) -> None:
        """It has no memory but the host's, which callers check with `solve.bytes_needed`."""

    def place(self, weights: F32) -> F32:
        return weights

    def fetch(self, weights: F32) -> F32:
        return weights

    def __reduce__(self) -> str:
        return "CPU"  # A copy of a model still has the one CPU.


CPU: Device = _Cpu()


class _Cuda:
    """It imports as it goes, so that PyTorch is loaded only for those who ask for it."""

    def __init__(self) -> None:
        try:
            from fewlabel.lattice.gpu import card
        except ImportError as error:
            raise InputError(
                f"the device is 'cuda', which needs the extra gpu ({error}); in fewlabel's folder, "
                'run pip install ".[gpu]", or pass --device cpu'
            ) from error
        card.start()

    def lattice(
        self, batch: Batch, layout: Layout, threads: int = 1, learns: bool = False
    ) -> Lattice:
        return GpuLattice(batch, layout, threads, learns)

    def vectors(
        self, start: F32 | None, metric: Metric, penalty: Penalty, pairs: int, threads: int
    ) -> Vectors:
        return GpuVectors(start, metric, penalty, pairs)

    def require_room(self, batch: Batch, layout: Layout, beside: int) -> None:
        card.require_room(lattice.lattice_bytes(batch, layout, learns=True) + beside)

    def place(self, weights: F32) -> Placed:
        card.require_room(weights.nbytes)
        return card.guarded(card.upload)(weights)

    def fetch(self, weights: Placed) -> F32:
        return card.download(weights)


def open_device(name: str) -> Device:
    require_choice("the device", name, DEVICES)
    return CPU if name == "cpu" else _Cuda()
