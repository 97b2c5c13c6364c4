"""Finding the weights: which optimiser runs, and what finishes its work."""

import functools
from collections.abc import Sequence

import numpy as np

from fewlabel.crf import ascent
from fewlabel.crf.curvature import Gauge, gauge_bytes, guessed_metric, has_large_values, usage_of
from fewlabel.crf.devices import CPU, Device
from fewlabel.crf.likelihood import Dataset, loss_and_gradient
from fewlabel.lattice.cpu.lattice import edge_copies
from fewlabel.lattice.types import Placed
from fewlabel.optimize import lbfgs
from fewlabel.optimize.blocks import BlockVectors
from fewlabel.optimize.control import Control, Outcome, Penalty, Stopped
from fewlabel.optimize.vectors import vector_bytes
from fewlabel.runtime.arrays import F32, aligned_zeros, padded
from fewlabel.runtime.memory import fits

OPTIMISERS = ("auto", "lbfgs")


def _suits_ascent(data: Dataset, penalty: Penalty, optimiser: str) -> bool:
    return optimiser == "auto" and any(penalty) and ascent.suits(data)


def lbfgs_bytes(data: Dataset) -> int:
    layout, nodes = data.layout, data.batch.nodes
    per_token = 2 * int(data.batch.bounds[-1]) * padded(layout.n_labels)
    index = len(nodes.rows) + len(nodes.values)
    lattice = 4 * (edge_copies(layout) * layout.nodes.offset + per_token + index)
    gauge = gauge_bytes(data) if has_large_values(data) else 0
    return lattice + gauge + vector_bytes(layout.size, lbfgs.PAIRS)


def bytes_needed(data: Dataset, penalty: Penalty, optimiser: str, device: Device = CPU) -> int:
    """Of the host's memory. `solve` refuses a job that is too big for a GPU's."""
    if device is not CPU:
        weights = 3 * 4 * data.layout.size  # At the start, at their best, and at the end.
        return weights + (gauge_bytes(data) if has_large_values(data) else 0)
    # The messages of the longest sequence: 7 float32 a label, and a float64.
    messages = int(np.diff(data.batch.bounds).max(initial=0)) * padded(data.layout.n_labels) * 36
    suits = _suits_ascent(data, penalty, optimiser)
    return messages + (ascent.bytes_needed(data) if suits else lbfgs_bytes(data))


def summed_terms(
    data: Dataset, terms: Sequence[lbfgs.Loss], threads: int, device: Device
) -> lbfgs.Loss:
    """The likelihood and the further terms. With neither, it leaves the gradient as it is."""
    terms = list(terms)
    if data.batch.bounds[-1]:
        lattice = device.lattice(data.batch, data.layout, threads, learns=True)
        terms.insert(
            0, functools.partial(loss_and_gradient, lattice, data.gold, rivals=data.rivals)
        )
    spare = device.place(aligned_zeros(data.layout.size)) if len(terms) > 1 else None

    def loss(weights: Placed, gradient: Placed) -> float:
        value = terms[0](weights, gradient) if terms else 0.0
        for term in terms[1:]:
            value += term(weights, spare)
            gradient += spare
        return value

    return loss


def _whole_loss(
    data: Dataset, penalty: Penalty, terms: Sequence[lbfgs.Loss], threads: int, device: Device
) -> lbfgs.Loss:
    """All of the objective but the penalty about 0, which the optimiser adds."""
    summed = summed_terms(data, terms, threads, device)
    if data.prior is None:
        return summed
    pull = device.place(np.float32(penalty.l2) * data.prior)
    rest = penalty.value(0, np.square(data.prior).sum(dtype=float))

    def loss(weights: Placed, gradient: Placed) -> float:
        value = summed(weights, gradient) + rest - float((pull * weights).sum())
        gradient -= pull
        return value

    return loss


def objective_at(
    data: Dataset,
    penalty: Penalty,
    weights: F32,
    threads: int,
    device: Device = CPU,
    terms: Sequence[lbfgs.Loss] = (),
) -> float:
    loss = _whole_loss(data, penalty, terms, threads, device)
    sums = np.abs(weights).sum(dtype=float), np.square(weights).sum(dtype=float)
    return loss(device.place(weights), device.place(np.zeros_like(weights))) + penalty.value(
        *map(float, sums)
    )


def solve(
    data: Dataset,
    penalty: Penalty,
    control: Control,
    start: F32 | None = None,
    seed: int = 0,
    optimiser: str = "auto",
    device: Device = CPU,
    terms: Sequence[lbfgs.Loss] = (),
) -> Outcome:
    """Minimise the penalised likelihood and any further `terms`, from `start` or from zeros."""
    origin = (
        start
        if start is not None
        else data.prior
        if data.prior is not None
        else aligned_zeros(data.layout.size)
    )
    if not control.max_passes:
        objective = objective_at(data, penalty, origin, control.threads, device, terms)
        return Outcome(origin, objective, 0, Stopped.MAX_PASSES)
    passes = 0
    if device is CPU and not terms and _suits_ascent(data, penalty, optimiser):
        outcome = ascent.ascend(data, penalty, start, seed, control)
        if outcome.stopped != Stopped.STALLED or not fits(lbfgs_bytes(data)):
            return outcome
        passes = outcome.passes
        if outcome.objective < objective_at(data, penalty, origin, control.threads):
            start = outcome.weights
    return _descend(data, penalty, control, start, device, terms, passes)


def _descend(
    data: Dataset,
    penalty: Penalty,
    control: Control,
    start: F32 | None,
    device: Device,
    terms: Sequence[lbfgs.Loss],
    passes: int,
) -> Outcome:
    """By L-BFGS, counting on from `passes`."""
    layout, threads, pairs = data.layout, control.threads, lbfgs.PAIRS
    device.require_room(data.batch, layout, vector_bytes(layout.size, pairs))
    usage = data.usage or usage_of(data)
    guess = guessed_metric(layout, usage, penalty)
    vectors = device.vectors(data.prior if start is None else start, guess, penalty, pairs, threads)
    remeasure = None
    if has_large_values(data):
        gauge = Gauge(data, penalty, device.lattice(data.batch, layout, threads), guess)
        vectors = blocked = BlockVectors(vectors, gauge.blocks, gauge.measure, penalty, device)
        remeasure = blocked.remeasure
    loss = _whole_loss(data, penalty, terms, threads, device)
    outcome = lbfgs.minimise(loss, vectors, penalty, control, passes, usage.tokens, remeasure)
    return outcome._replace(weights=device.fetch(outcome.weights))
