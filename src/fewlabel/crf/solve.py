"""Minimises the training objective with dual ascent where that applies, and otherwise L-BFGS.

If dual ascent stalls, L-BFGS continues from its result.
"""

import functools
from collections.abc import Sequence

import numpy as np

from fewlabel.crf import ascent
from fewlabel.crf.curvature import (
    HessianEstimator,
    estimator_bytes,
    has_large_values,
    initial_metric,
    usage_of,
)
from fewlabel.crf.devices import CPU, Device
from fewlabel.crf.likelihood import Dataset, loss_and_gradient
from fewlabel.lattice.cpu.lattice import edge_copies
from fewlabel.lattice.types import DeviceVector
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
    estimator = estimator_bytes(data) if has_large_values(data) else 0
    return lattice + estimator + vector_bytes(layout.size, lbfgs.PAIRS)


def bytes_needed(data: Dataset, penalty: Penalty, optimiser: str, device: Device = CPU) -> int:
    """Return the host memory that training needs. `solve` checks the GPU's memory itself."""
    if device is not CPU:
        weights = 3 * 4 * data.layout.size  # The starting, best and final weights.
        return weights + (estimator_bytes(data) if has_large_values(data) else 0)
    # The longest sequence's messages take 7 float32 and a float64 for each token and label.
    messages = int(np.diff(data.batch.bounds).max(initial=0)) * padded(data.layout.n_labels) * 36
    suits = _suits_ascent(data, penalty, optimiser)
    return messages + (ascent.bytes_needed(data) if suits else lbfgs_bytes(data))


def summed_terms(
    data: Dataset, terms: Sequence[lbfgs.Loss], threads: int, device: Device
) -> lbfgs.Loss:
    """Return the sum of the likelihood term and `terms` as one loss.

    With no labelled tokens and no terms, the loss is 0 and does not write the gradient.
    """
    terms = list(terms)
    if data.batch.bounds[-1]:
        lattice = device.lattice(data.batch, data.layout, threads, learns=True)
        terms.insert(
            0, functools.partial(loss_and_gradient, lattice, data.gold, rivals=data.rivals)
        )
    term_gradient = device.place(aligned_zeros(data.layout.size)) if len(terms) > 1 else None

    def loss(weights: DeviceVector, gradient: DeviceVector) -> float:
        value = terms[0](weights, gradient) if terms else 0.0
        for term in terms[1:]:
            value += term(weights, term_gradient)
            gradient += term_gradient
        return value

    return loss


def _loss_with_prior(
    data: Dataset, penalty: Penalty, terms: Sequence[lbfgs.Loss], threads: int, device: Device
) -> lbfgs.Loss:
    """Return the objective without the zero-centred penalty, which the optimiser adds.

    With a prior p, l2 |w - p|^2 / 2 differs from that penalty by l2 (|p|^2 / 2 - p'w).
    """
    summed = summed_terms(data, terms, threads, device)
    if data.prior is None:
        return summed
    scaled_prior = device.place(np.float32(penalty.l2) * data.prior)
    constant = penalty.value(0, np.square(data.prior).sum(dtype=float))

    def loss(weights: DeviceVector, gradient: DeviceVector) -> float:
        value = summed(weights, gradient) + constant - float((scaled_prior * weights).sum())
        gradient -= scaled_prior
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
    loss = _loss_with_prior(data, penalty, terms, threads, device)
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
    """Minimise the penalised negative log-likelihood plus any further `terms`.

    It starts from `start`, or else from the prior, or else from zeros.
    """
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
    return _run_lbfgs(data, penalty, control, start, device, terms, passes)


def _run_lbfgs(
    data: Dataset,
    penalty: Penalty,
    control: Control,
    start: F32 | None,
    device: Device,
    terms: Sequence[lbfgs.Loss],
    passes: int,
) -> Outcome:
    """Minimise with L-BFGS. `passes` is the number of passes already spent."""
    layout, threads, pairs = data.layout, control.threads, lbfgs.PAIRS
    device.require_memory(data.batch, layout, vector_bytes(layout.size, pairs))
    usage = data.usage or usage_of(data)
    guess = initial_metric(layout, usage, penalty)
    vectors = device.vectors(data.prior if start is None else start, guess, penalty, pairs, threads)
    remeasure = None
    if has_large_values(data):
        estimator = HessianEstimator(
            data, penalty, device.lattice(data.batch, layout, threads), guess
        )
        vectors = blocked = BlockVectors(
            vectors, estimator.blocks, estimator.measure, penalty, device
        )
        remeasure = blocked.remeasure
    loss = _loss_with_prior(data, penalty, terms, threads, device)
    outcome = lbfgs.minimise(loss, vectors, penalty, control, passes, usage.tokens, remeasure)
    return outcome._replace(weights=device.fetch(outcome.weights))
