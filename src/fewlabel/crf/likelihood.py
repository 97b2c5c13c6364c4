"""The training data in array form, and its negative log-likelihood."""

from typing import NamedTuple

import numpy as np

from fewlabel.lattice.types import Batch, DeviceVector, Lattice, Layout, Masks
from fewlabel.runtime.arrays import F32, F64


class Usage(NamedTuple):
    """Each feature's count and sum of squared values, as [2, features], and the token count."""

    nodes: F64
    edges: F64
    tokens: int


class Dataset(NamedTuple):
    batch: Batch
    gold: Masks
    layout: Layout
    # Masks for log Z that add a cost to wrong labels. See `with_margin`.
    rivals: Masks | None = None
    prior: F32 | None = None  # The weights that the L2 penalty pulls towards. None means 0.
    # Replaces the batch's own statistics when the text is held elsewhere, as on a cluster.
    usage: Usage | None = None


def largest_value(data: Dataset) -> float:
    """Return the largest magnitude of any node feature's value, or 1 if that is more."""
    values = data.batch.nodes.values
    return float(max(values.max(initial=1), -values.min(initial=0)))


def with_margin(data: Dataset, margin: float) -> Dataset:
    """Apply a softmax margin: in log Z, add `margin` to the score of every wrong label."""
    if not margin:
        return data
    sets, n_labels = data.gold.sets, data.layout.n_labels
    bonuses = np.where(sets < 0, np.float32(margin), 0) + sets[n_labels]
    return data._replace(rivals=Masks(data.gold.ids + len(sets), np.vstack((sets, bonuses))))


def likelihood_term(lattice: Lattice, gold: Masks, rivals: Masks | None = None) -> float:
    """Return -log p(the paths that `gold` allows), and accumulate its gradient in `lattice`."""
    return float((lattice.expect(rivals, 1) - lattice.expect(gold, -1)).sum())


def loss_and_gradient(
    lattice: Lattice,
    gold: Masks,
    weights: DeviceVector,
    gradient: DeviceVector,
    rivals: Masks | None = None,
) -> float:
    lattice.load(weights)
    value = likelihood_term(lattice, gold, rivals)
    lattice.gradient(gradient)
    return value
