"""What a model is trained on, and the term of the objective that labels give."""

from typing import NamedTuple

from fewlabel.lattice.types import Batch, Lattice, Layout, Masks, Placed


class Dataset(NamedTuple):
    batch: Batch
    gold: Masks
    layout: Layout


def likelihood_term(lattice: Lattice, gold: Masks) -> float:
    """-log p(the paths that the labels allow). With full labels, that is one path."""
    return float((lattice.expect(None, 1) - lattice.expect(gold, -1)).sum())


def loss_and_gradient(lattice: Lattice, gold: Masks, weights: Placed, gradient: Placed) -> float:
    lattice.load(weights)
    value = likelihood_term(lattice, gold)
    lattice.gradient(gradient)
    return value
