"""Learning from a model's own opinion of raw text."""

import numpy as np

from fewlabel.lattice.layout import make_masks
from fewlabel.lattice.types import Lattice, Masks, Placed


def confident_labels(lattice: Lattice, given: Masks | None, n_labels: int, least: float) -> Masks:
    """Each token's label where, under `given`, it is that probable; else what `given` says."""
    marginals, _ = lattice.marginals(given)
    best = marginals.argmax(axis=1)
    masks = given or make_masks(np.full(len(best), n_labels, np.int32), n_labels)
    sure = marginals[np.arange(len(best)), best] >= least
    return masks._replace(ids=np.where(sure, best, masks.ids).astype(np.int32))


class SoftLabels:
    """A term: `weight` times the cross-entropy from a teacher's posterior to the model's."""

    def __init__(self, lattice: Lattice, teacher: Placed, counts: Placed, weight: float) -> None:
        """`counts` is room for a vector."""
        self._lattice, self._counts, self._weight = lattice, counts, weight
        lattice.load(teacher)
        lattice.expect(None, weight)
        lattice.gradient(counts)

    def __call__(self, weights: Placed, gradient: Placed) -> float:
        self._lattice.load(weights)
        log_z = float(self._lattice.expect(None, self._weight).sum())
        self._lattice.gradient(gradient)
        gradient -= self._counts
        return self._weight * log_z - float((self._counts * weights).sum())
