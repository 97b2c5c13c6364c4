"""Finding the weights: which optimiser runs, and what finishes its work."""

import functools

import numpy as np

from fewlabel.crf import ascent
from fewlabel.crf.devices import CPU, Device
from fewlabel.crf.likelihood import Dataset, likelihood_term, loss_and_gradient
from fewlabel.lattice.cpu.gradient import count_rows
from fewlabel.lattice.cpu.lattice import CpuLattice, edge_copies
from fewlabel.lattice.layout import row_lengths
from fewlabel.lattice.types import Features
from fewlabel.optimize import lbfgs
from fewlabel.optimize.control import Control, Outcome, Penalty, Stopped
from fewlabel.optimize.vectors import CpuVectors
from fewlabel.runtime.arrays import F32, F64, aligned_zeros, padded
from fewlabel.runtime.memory import fits

OPTIMISERS = ("auto", "lbfgs")


def _suits_ascent(data: Dataset, penalty: Penalty, optimiser: str) -> bool:
    return optimiser == "auto" and not len(data.batch.edges.rows) and any(penalty)


def _lbfgs_bytes(data: Dataset) -> int:
    layout, nodes = data.layout, data.batch.nodes
    vectors = (CpuVectors.FIXED + 2 * lbfgs.PAIRS + 1) * layout.size
    per_token = 2 * int(data.batch.bounds[-1]) * padded(layout.n_labels)
    index = len(nodes.rows) + len(nodes.values)
    return 4 * (vectors + edge_copies(layout) * layout.nodes.offset + per_token + index)


def bytes_needed(data: Dataset, penalty: Penalty, optimiser: str, device: Device = CPU) -> int:
    # The messages of the longest sequence: 7 float32 a label, and a float64.
    messages = int(np.diff(data.batch.bounds).max()) * padded(data.layout.n_labels) * 36
    suits = _suits_ascent(data, penalty, optimiser)
    return messages + (ascent.bytes_needed(data) if suits else _lbfgs_bytes(data))


def _curvatures(features: Features, n_rows: int) -> F64:
    """A guess at each row's second derivative: it grows with the count, but labels get surer."""
    counts = np.maximum(1, count_rows(features.rows, n_rows))
    squares = counts
    if len(features.values):
        squares = np.bincount(features.rows, np.square(features.values, dtype=float), n_rows)
    return 0.3 * squares / counts**0.7


def _metric(data: Dataset, penalty: Penalty) -> F32:
    layout, batch = data.layout, data.batch
    edges = _curvatures(batch.edges, layout.edges.n_rows // layout.n_labels - 1)
    edges = np.concatenate(([0.3 * batch.bounds[-1] ** 0.3], edges)).repeat(layout.n_labels)
    nodes = _curvatures(batch.nodes, layout.nodes.n_rows)
    metric = aligned_zeros(layout.size)
    for table, curvatures in ((layout.edges, edges), (layout.nodes, nodes)):
        inverse = (1 / (max(penalty.l2, 0.01) + curvatures)).astype(np.float32)
        metric[table.offset : table.end] = inverse.repeat(row_lengths(table))
    return metric


def objective_at(data: Dataset, penalty: Penalty, weights: F32, threads: int) -> float:
    lattice = CpuLattice(data.batch, data.layout, threads, learns=True)
    lattice.load(weights)
    sums = np.abs(weights).sum(dtype=float), np.square(weights).sum(dtype=float)
    return likelihood_term(lattice, data.gold) + penalty.value(*map(float, sums))


def solve(
    data: Dataset,
    penalty: Penalty,
    control: Control,
    start: F32 | None = None,
    seed: int = 0,
    optimiser: str = "auto",
    device: Device = CPU,
) -> Outcome:
    """Minimise the penalised likelihood, from `start` or from zeros."""
    origin = aligned_zeros(data.layout.size) if start is None else start
    if not control.max_passes:
        objective = objective_at(data, penalty, origin, control.threads)
        return Outcome(origin, objective, 0, Stopped.MAX_PASSES)
    passes = 0
    if _suits_ascent(data, penalty, optimiser):
        outcome = ascent.ascend(data, penalty, start, seed, control)
        if outcome.stopped != Stopped.STALLED or not fits(_lbfgs_bytes(data)):
            return outcome
        passes = outcome.passes
        if outcome.objective < objective_at(data, penalty, origin, control.threads):
            origin = outcome.weights
    lattice = CpuLattice(data.batch, data.layout, control.threads, learns=True)
    vectors = CpuVectors(origin, _metric(data, penalty), penalty, lbfgs.PAIRS, control.threads)
    loss = functools.partial(loss_and_gradient, lattice, data.gold)
    return lbfgs.minimise(loss, vectors, penalty, control, passes)
