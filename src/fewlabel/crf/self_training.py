"""Self-training: hard and soft pseudo-labels from a model's predictions on unlabelled text."""

import numpy as np

from fewlabel.lattice.layout import make_masks
from fewlabel.lattice.types import DeviceVector, Lattice, Masks


def confident_labels(
    lattice: Lattice, given: Masks | None, n_labels: int, threshold: float
) -> Masks:
    """Return masks that fix each token's best label if its marginal is at least `threshold`.

    The marginals are conditional on `given`, and all other tokens keep their masks from `given`.
    """
    marginals, _ = lattice.marginals(given)
    best = marginals.argmax(axis=1)
    masks = given or make_masks(np.full(len(best), n_labels, np.int32), n_labels)
    confident = marginals[np.arange(len(best)), best] >= threshold
    return masks._replace(ids=np.where(confident, best, masks.ids).astype(np.int32))


class SoftLabels:
    """An objective term: `weight` times the cross-entropy from a teacher's posterior."""

    def __init__(
        self, lattice: Lattice, teacher: DeviceVector, counts: DeviceVector, weight: float
    ) -> None:
        """Store the teacher's expected counts in `counts`, a vector as long as the weights."""
        self._lattice, self._counts, self._weight = lattice, counts, weight
        lattice.load(teacher)
        lattice.expect(None, weight)
        lattice.gradient(counts)

    def __call__(self, weights: DeviceVector, gradient: DeviceVector) -> float:
        self._lattice.load(weights)
        log_z = float(self._lattice.expect(None, self._weight).sum())
        self._lattice.gradient(gradient)
        gradient -= self._counts
        return self._weight * log_z - float((self._counts * weights).sum())
