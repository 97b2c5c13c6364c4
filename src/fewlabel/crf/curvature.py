"""Estimates of the objective's Hessian, which L-BFGS uses as a preconditioner."""

import numpy as np

from fewlabel.crf.likelihood import Dataset, Usage, largest_value
from fewlabel.lattice.cpu.gradient import Occurrences, count_rows, node_gradient, transpose
from fewlabel.lattice.layout import live_flags, row_lengths
from fewlabel.lattice.types import NO_VALUES, DeviceVector, Features, Lattice, Layout, Table
from fewlabel.optimize.blocks import Blocks
from fewlabel.optimize.control import Penalty
from fewlabel.optimize.vectors import Metric
from fewlabel.runtime.arrays import F32, F64, I64, aligned_zeros, padded

_LARGE = 8  # Feature values up to this size need only the estimate from counts.
_MAX_BLOCKS, _MAX_CELLS = 1024, 1 << 22
_MIN_CURVATURE = 1e-8  # Without a penalty, a weight's curvature may be 0.
# A label that is near certain now may not be after the next step, so earlier estimates decay
# gradually.
_MAX_GROWTH, _BLOCK_DECAY = 30, 100
# Curvature below this fraction would turn rounding errors in the gradient into steps.
_ROUNDING = 1e-5
# Under L1 a weight stops at 0, which spoils a step that needs all of a feature's weights to move
# together. A larger ridge keeps such steps short.
_RIDGE, _L1_RIDGE = 1e-6, 0.1


def _counts(features: Features, n_rows: int) -> F64:
    counts = count_rows(features.rows, n_rows)
    if not len(features.values):
        return np.array((counts, counts), np.float64)
    squares = np.bincount(features.rows, np.square(features.values, dtype=float), n_rows)
    return np.array((counts, squares), np.float64)


def usage_of(data: Dataset) -> Usage:
    """Return the count and the sum of squared values of each feature in the data."""
    layout, batch = data.layout, data.batch
    edges = _counts(batch.edges, layout.edges.n_rows // layout.n_labels - 1)
    return Usage(_counts(batch.nodes, layout.nodes.n_rows), edges, int(batch.bounds[-1]))


def _row_curvature(usage: F64) -> F64:
    """Estimate each row's second derivative from its feature's count and values.

    It grows more slowly than the count, because frequent features make labels more certain.
    """
    counts, squares = usage
    return 0.3 * np.where(counts > 0, squares, 1) / np.maximum(1, counts) ** 0.7


def initial_metric(layout: Layout, usage: Usage, penalty: Penalty) -> Metric:
    """Return a diagonal preconditioner, estimated from the features' counts and values alone."""
    edges = np.concatenate(([0.3 * usage.tokens**0.3], _row_curvature(usage.edges))).repeat(
        layout.n_labels
    )
    nodes = _row_curvature(usage.nodes)
    # An infinite curvature keeps the padding between and after the tables at 0.
    gap, margin = layout.nodes.offset - layout.edges.end, layout.size - layout.nodes.end
    curvatures = np.concatenate((edges, [np.inf], nodes, [np.inf]))
    lengths = np.concatenate(
        (row_lengths(layout.edges), [gap], row_lengths(layout.nodes), [margin])
    )
    return Metric((1 / (max(penalty.l2, 0.01) + curvatures)).astype(np.float32), lengths)


def has_large_values(data: Dataset) -> bool:
    return largest_value(data) > _LARGE


def estimator_bytes(data: Dataset) -> int:
    per_token = 4 * int(data.batch.bounds[-1]) * padded(data.layout.n_labels)
    return 4 * (6 * data.layout.size + per_token + 3 * len(data.batch.nodes.rows))


class HessianEstimator:
    """Estimates the Hessian from the marginals, for data where some features have large values.

    The penalty barely constrains such a feature's weights. As labels become certain, their
    curvature falls by many orders of magnitude, and by a different amount for each combination of
    labels, so no fixed estimate works. Each such feature gets a dense block over its labels, and
    every other weight gets a diagonal entry.
    """

    def __init__(self, data: Dataset, penalty: Penalty, lattice: Lattice, guess: Metric) -> None:
        self._data, self._lattice = data, lattice
        table, n_labels = data.layout.nodes, data.layout.n_labels
        self._ridge = _L1_RIDGE if penalty.l1 else _RIDGE
        self._min_curvature = max(penalty.curvature, _MIN_CURVATURE)
        occurrences = transpose(data.batch.nodes, table.n_rows)
        self._squared = occurrences._replace(values=np.square(occurrences.values))
        largest = np.zeros(table.n_rows, np.float32)
        np.maximum.at(largest, data.batch.nodes.rows, np.abs(data.batch.nodes.values))
        rows = np.argsort(-largest, kind="stable")[: min(_MAX_BLOCKS, _MAX_CELLS // n_labels**2)]
        self._rows = rows[largest[rows] > _LARGE]
        indices = np.array([_weight_indices(table, row) for row in self._rows], np.int64).reshape(
            -1, n_labels
        )
        self.blocks = Blocks(indices >= 0, indices[indices >= 0])
        self._diagonal = guess.values.repeat(guess.lengths)
        self._hessians = np.zeros((len(self._rows), n_labels, n_labels))

    def _row_sums(self, occurrences: Occurrences, variances: F32) -> F32:
        layout = self._data.layout
        sums, scratch = aligned_zeros(layout.size), aligned_zeros(1, variances.shape[1])
        node_gradient(variances, occurrences, layout.nodes, 0, layout.nodes.n_rows, scratch, sums)
        return sums

    def _measure_diagonal(self, marginals: F32) -> F32:
        layout, n_labels = self._data.layout, self._data.layout.n_labels
        variances = marginals * (1 - marginals)
        diagonal = self._row_sums(self._squared, variances)
        counted = self._row_sums(self._squared._replace(values=NO_VALUES), variances)
        pairs = (variances[:-1].T @ marginals[1:] + marginals[:-1].T @ variances[1:]) / 2
        diagonal[: n_labels**2] = counted[: n_labels**2] = pairs[:n_labels, :n_labels].ravel()
        # The exact diagonal would slow common features too much, as they overlap with rare ones.
        inverse = np.sqrt(1 + counted / self._min_curvature) / (diagonal + self._min_curvature)
        for part in (slice(n_labels**2), slice(layout.nodes.offset, layout.nodes.end)):
            self._diagonal[part] = np.minimum(inverse[part], _MAX_GROWTH * self._diagonal[part])
        return self._diagonal

    def _measure_blocks(self, marginals: F32) -> F64:
        occurrences, n_labels, live = self._squared, self._data.layout.n_labels, self.blocks.live
        labels = np.arange(n_labels)
        self._hessians /= _BLOCK_DECAY
        counted = np.zeros(len(self._rows))
        for k, (hessian, row) in enumerate(zip(self._hessians, self._rows, strict=True)):
            part = slice(occurrences.starts[row], occurrences.starts[row + 1])
            p = marginals[occurrences.tokens[part], :n_labels].astype(float)
            outer = p.T @ (p * occurrences.values[part, None])
            # The sum of x^2 (diag(p) - p p').
            hessian += np.diag(outer.sum(axis=1) * (1 + _ROUNDING)) - outer
            counted[k] = (p * (1 - p)).sum() / n_labels
        hessians = self._hessians * (live[:, :, None] & live[:, None, :])
        hessians[:, labels, labels] *= 1 + self._ridge
        hessians[:, labels, labels] += self._min_curvature
        # Between the gains of rare and of common features.
        gains = (1 + counted / self._min_curvature) ** 0.25
        return np.linalg.inv(hessians) * gains[:, None, None]

    def measure(self, weights: DeviceVector) -> tuple[F32, F64]:
        """Return the inverse Hessian's diagonal and blocks at `weights`."""
        self._lattice.load(weights)
        marginals = self._lattice.marginals(self._data.rivals)[0]
        return self._measure_diagonal(marginals), self._measure_blocks(marginals)


def _weight_indices(table: Table, row: int) -> I64:
    """Return the index of the row's weight for each label, or -1 where it has none."""
    indices = np.full(table.n_labels, -1)
    if row < table.dense_rows:
        width = len(table.live) // table.dense_rows
        bits = table.live[row * width : (row + 1) * width]
        labels = np.flatnonzero(live_flags(table._replace(dense_rows=1, live=bits)))
        indices[labels] = table.offset + row * table.n_labels + labels
    else:
        entries = np.arange(*table.starts[row - table.dense_rows :][:2])
        indices[table.labels[entries]] = table.end - len(table.labels) + entries
    return indices
