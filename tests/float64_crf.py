"""The training objective in float64 with no kernels, and its optimum by SciPy's L-BFGS."""

import numpy as np
import scipy.optimize
import scipy.sparse
from naive import as_matrix

from fewlabel.lattice.layout import live_flags


def _free_cells(table):
    free = np.zeros((table.n_rows, table.n_labels), bool)
    free[: table.dense_rows] = live_flags(table)
    rows = np.arange(table.dense_rows, table.n_rows).repeat(np.diff(table.starts))
    free[rows, table.labels] = True
    return free


def _normalised(scores):
    """exp(scores) over its greatest value along the last axis, and the logarithm of that value."""
    top = scores.max(-1, keepdims=True)
    return np.exp(scores - top), top[..., 0]


class Objective:
    """Of a dataset with no edge features. Weights are [transitions and features, labels]."""

    def __init__(self, data, penalty):
        self.data, self.penalty, self.n_labels = data, penalty, data.layout.n_labels
        nodes, bounds = data.batch.nodes, data.batch.bounds
        values = nodes.values if len(nodes.values) else np.ones(len(nodes.rows))
        shape = (bounds[-1], data.layout.nodes.n_rows)
        self.x = scipy.sparse.csr_array((values.astype(float), nodes.rows, nodes.starts), shape)
        self.free = np.vstack([_free_cells(data.layout.edges), _free_cells(data.layout.nodes)])
        self.prior = 0 if data.prior is None else self.matrix(data.prior)
        self.moves = data.layout.moves[:, : self.n_labels].astype(float)
        lengths = np.diff(bounds)
        self.steps = [bounds[:-1][lengths > t] + t for t in range(lengths.max())]
        self.masks = np.zeros((2, bounds[-1], self.n_labels))
        for own, masks in zip(self.masks, (data.rivals, data.gold), strict=True):
            own[bounds[:-1]] += self.moves[-2]
            own[bounds[1:] - 1] += self.moves[-1]
            if masks is not None:
                own += masks.sets[masks.ids, : self.n_labels]

    def matrix(self, weights):
        layout = self.data.layout
        return np.vstack([as_matrix(layout.edges, weights), as_matrix(layout.nodes, weights)])

    def loss(self, w):
        """The likelihood and the L2 penalty, and their gradient."""
        factors = np.exp(w[: self.n_labels] + self.moves[:-2])
        emissions, tops = _normalised(self.x @ w[self.n_labels :] + self.masks)
        forward, backward, norms = emissions.copy(), np.ones_like(emissions), np.ones_like(tops)
        for t, at in enumerate(self.steps):
            here = emissions[:, at] * (forward[:, at - 1] @ factors if t else 1)
            norms[:, at] = sums = here.sum(-1)
            forward[:, at] = here / sums[..., None]
        emissions /= norms[..., None]
        pairs = np.zeros((2, *factors.shape))
        for at in self.steps[:0:-1]:
            after = emissions[:, at] * backward[:, at]
            backward[:, at - 1] = after @ factors.T
            pairs += forward[:, at - 1].mT @ after
        marginals, logs, away = forward * backward, tops + np.log(norms), w - self.prior
        counts = (pairs[0] - pairs[1]) * factors, self.x.T @ (marginals[0] - marginals[1])
        value = (logs[0] - logs[1]).sum() + self.penalty.l2 * np.square(away).sum() / 2
        return value, np.vstack(counts) + self.penalty.l2 * away

    def __call__(self, weights):
        w = self.matrix(weights)
        return self.loss(w)[0] + self.penalty.l1 * np.abs(w).sum()

    def optimum(self, start, steps=2000):
        """The least value that L-BFGS finds. It works on columns of equal scale."""
        largest = np.r_[np.ones(self.n_labels), abs(self.x).max(axis=0).toarray()]
        units = np.broadcast_to(1 / np.maximum(largest, 1)[:, None], self.free.shape)[self.free]
        # As w = plus - minus, with both at least 0, the L1 penalty is smooth.
        signs = np.array([[1], [-1]] if self.penalty.l1 else [[1]])

        def function(halves):
            halves = halves.reshape(len(signs), -1) * units
            w = np.zeros(self.free.shape)
            w[self.free] = (signs * halves).sum(0)
            with np.errstate(all="ignore"):  # A trial step may leave the range of float64.
                value, slopes = self.loss(w)
            if not np.isfinite(value + slopes.sum()):
                return 1e12, np.zeros(halves.size)
            slopes = (signs * slopes[self.free] + self.penalty.l1) * units
            return value + self.penalty.l1 * halves.sum(), slopes.ravel()

        least = 0 if self.penalty.l1 else -np.inf
        halves = np.maximum(signs * self.matrix(start)[self.free] / units, least).ravel()
        return scipy.optimize.minimize(
            function,
            halves,
            jac=True,
            method="L-BFGS-B",
            bounds=scipy.optimize.Bounds(least, np.inf) if self.penalty.l1 else None,
            options={"maxiter": steps, "maxcor": 20, "ftol": 1e-13, "gtol": 1e-10},
        ).fun
