"""What a model is trained on, and the term of the objective that labels give."""

from typing import NamedTuple

import numpy as np

from fewlabel.lattice.types import Batch, Lattice, Layout, Masks, Placed
from fewlabel.runtime.arrays import F32, F64


class Usage(NamedTuple):
    """Each node and edge feature's count and its values' sum of squares, as [2, features]."""

    nodes: F64
    edges: F64
    tokens: int


class Dataset(NamedTuple):
    batch: Batch
    gold: Masks
    layout: Layout
    rivals: Masks | None = None  # A head start for wrong labels; see `with_margin`.
    prior: F32 | None = None  # The weights that the L2 penalty pulls towards, if not 0.
    usage: Usage | None = None  # Of text that is held elsewhere, in place of that of the batch.


def largest_value(data: Dataset) -> float:
    """The size of the largest value of a node feature."""
    values = data.batch.nodes.values
    return float(max(values.max(initial=1), -values.min(initial=0)))


def with_margin(data: Dataset, margin: float) -> Dataset:
    """Softmax-margin: in log Z, each label that the gold ones rule out scores `margin` more."""
    if not margin:
        return data
    sets, n_labels = data.gold.sets, data.layout.n_labels
    bonuses = np.where(sets < 0, np.float32(margin), 0) + sets[n_labels]
    return data._replace(rivals=Masks(data.gold.ids + len(sets), np.vstack((sets, bonuses))))


def likelihood_term(lattice: Lattice, gold: Masks, rivals: Masks | None = None) -> float:
    """-log p(the paths that the labels allow). With full labels, that is one path."""
    return float((lattice.expect(rivals, 1) - lattice.expect(gold, -1)).sum())


def loss_and_gradient(
    lattice: Lattice, gold: Masks, weights: Placed, gradient: Placed, rivals: Masks | None = None
) -> float:
    lattice.load(weights)
    value = likelihood_term(lattice, gold, rivals)
    lattice.gradient(gradient)
    return value
