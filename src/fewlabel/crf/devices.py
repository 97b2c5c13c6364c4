"""The devices, CPU and GPU, that hold the lattice and the optimiser's vectors."""

from typing import Protocol

from fewlabel.lattice.cpu.lattice import CpuLattice
from fewlabel.lattice.types import Batch, DeviceVector, Lattice, Layout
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
        """Return a lattice that takes weights on this device and returns results on the host."""

    def vectors(
        self, start: F32 | None, metric: Metric, penalty: Penalty, pairs: int, threads: int
    ) -> Vectors:
        """Return the vectors for a run of L-BFGS from `start`, or from 0 if that is None."""

    def require_memory(self, batch: Batch, layout: Layout, extra_bytes: int) -> None:
        """Raise `TooBigError` unless a training lattice and `extra_bytes` fit on the device."""

    def place(self, weights: F32) -> DeviceVector:
        """Return the weights as a vector on this device."""

    def fetch(self, weights: DeviceVector) -> F32:
        """Return the weights as a NumPy array."""


class _Cpu:
    def lattice(
        self, batch: Batch, layout: Layout, threads: int = 1, learns: bool = False
    ) -> Lattice:
        return CpuLattice(batch, layout, threads, learns)

    def vectors(
        self, start: F32 | None, metric: Metric, penalty: Penalty, pairs: int, threads: int
    ) -> Vectors:
        return CpuVectors(start, metric, penalty, pairs, threads)

    def require_memory(self, batch: Batch, layout: Layout, extra_bytes: int) -> None:
        """Do nothing. Callers check the host's memory with `solve.bytes_needed`."""

    def place(self, weights: F32) -> F32:
        return weights

    def fetch(self, weights: F32) -> F32:
        return weights

    def __reduce__(self) -> str:
        return "CPU"  # Pickle as the singleton, so that `device is CPU` holds for a copied model.


CPU: Device = _Cpu()


class _Cuda:
    """The GPU. Its modules are imported lazily, so that PyTorch is loaded only when needed."""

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

    def require_memory(self, batch: Batch, layout: Layout, extra_bytes: int) -> None:
        card.require_memory(lattice.lattice_bytes(batch, layout, learns=True) + extra_bytes)

    def place(self, weights: F32) -> DeviceVector:
        card.require_memory(weights.nbytes)
        return card.guarded(card.upload)(weights)

    def fetch(self, weights: DeviceVector) -> F32:
        return card.download(weights)


def open_device(name: str) -> Device:
    require_choice("the device", name, DEVICES)
    return CPU if name == "cpu" else _Cuda()
