"""Estimates of the objective's Hessian, which put all weights on one scale for L-BFGS."""

import numpy as np

from fewlabel.crf.likelihood import Dataset, Usage, largest_value
from fewlabel.lattice.cpu.gradient import Occurrences, count_rows, node_gradient, transpose
from fewlabel.lattice.layout import live_flags, row_lengths
from fewlabel.lattice.types import NO_VALUES, Features, Lattice, Layout, Placed, Table
from fewlabel.optimize.blocks import Blocks
from fewlabel.optimize.control import Penalty
from fewlabel.optimize.vectors import Metric
from fewlabel.runtime.arrays import F32, F64, I64, aligned_zeros, padded

_LARGE = 8  # Up to this size, a feature's values leave the guess good enough.
_MOST_BLOCKS, _MOST_CELLS = 1024, 1 << 22
_LEAST_CURVATURE = 1e-8  # With no penalty, a weight may have none.
# A label that is sure now may not be after the next step, so earlier measurements fade slowly.
_MOST_GROWTH, _BLOCK_FADING = 30, 100
_ROUNDING = 1e-5  # Less curvature than this share would turn the gradient's rounding into steps.
# Under L1 a weight stops at 0, which spoils a step that needs all labels to move together.
_RIDGE, _L1_RIDGE = 1e-6, 0.1


def _counts(features: Features, n_rows: int) -> F64:
    counts = count_rows(features.rows, n_rows)
    if not len(features.values):
        return np.array((counts, counts), np.float64)
    squares = np.bincount(features.rows, np.square(features.values, dtype=float), n_rows)
    return np.array((counts, squares), np.float64)


def usage_of(data: Dataset) -> Usage:
    layout, batch = data.layout, data.batch
    edges = _counts(batch.edges, layout.edges.n_rows // layout.n_labels - 1)
    return Usage(_counts(batch.nodes, layout.nodes.n_rows), edges, int(batch.bounds[-1]))


def _guess(usage: F64) -> F64:
    """A guess at each row's second derivative: it grows with the count, but labels get surer."""
    counts, squares = usage
    return 0.3 * np.where(counts > 0, squares, 1) / np.maximum(1, counts) ** 0.7


def guessed_metric(layout: Layout, usage: Usage, penalty: Penalty) -> Metric:
    """From the features' counts and values alone."""
    edges = np.concatenate(([0.3 * usage.tokens**0.3], _guess(usage.edges))).repeat(layout.n_labels)
    nodes = _guess(usage.nodes)
    # No weight lies between the tables or after them, and an infinite curvature keeps that so.
    gap, margin = layout.nodes.offset - layout.edges.end, layout.size - layout.nodes.end
    curvatures = np.concatenate((edges, [np.inf], nodes, [np.inf]))
    lengths = np.concatenate(
        (row_lengths(layout.edges), [gap], row_lengths(layout.nodes), [margin])
    )
    return Metric((1 / (max(penalty.l2, 0.01) + curvatures)).astype(np.float32), lengths)


def has_large_values(data: Dataset) -> bool:
    return largest_value(data) > _LARGE


def gauge_bytes(data: Dataset) -> int:
    per_token = 4 * int(data.batch.bounds[-1]) * padded(data.layout.n_labels)
    return 4 * (6 * data.layout.size + per_token + 3 * len(data.batch.nodes.rows))


class Gauge:
    """Measures the Hessian from the marginals, for data in which some features have large values.

    The penalty barely holds such a feature's weights. As labels get sure, their curvature falls by
    many powers of ten, and differently for each mix of labels, so no guess can serve. Each such
    feature gets a block over its labels, and every other weight its diagonal entry.
    """

    def __init__(self, data: Dataset, penalty: Penalty, lattice: Lattice, guess: Metric) -> None:
        self._data, self._lattice = data, lattice
        table, n_labels = data.layout.nodes, data.layout.n_labels
        self._ridge = _L1_RIDGE if penalty.l1 else _RIDGE
        self._least = max(penalty.curvature, _LEAST_CURVATURE)
        where = transpose(data.batch.nodes, table.n_rows)
        self._squared = where._replace(values=np.square(where.values))
        largest = np.zeros(table.n_rows, np.float32)
        np.maximum.at(largest, data.batch.nodes.rows, np.abs(data.batch.nodes.values))
        rows = np.argsort(-largest, kind="stable")[: min(_MOST_BLOCKS, _MOST_CELLS // n_labels**2)]
        self._rows = rows[largest[rows] > _LARGE]
        places = np.array([_places(table, row) for row in self._rows], np.int64).reshape(
            -1, n_labels
        )
        self.blocks = Blocks(places >= 0, places[places >= 0])
        self._diagonal = guess.values.repeat(guess.lengths)
        self._hessians = np.zeros((len(self._rows), n_labels, n_labels))

    def _row_sums(self, where: Occurrences, variances: F32) -> F32:
        layout = self._data.layout
        sums, room = aligned_zeros(layout.size), aligned_zeros(1, variances.shape[1])
        node_gradient(variances, where, layout.nodes, 0, layout.nodes.n_rows, room, sums)
        return sums

    def _measure_diagonal(self, marginals: F32) -> F32:
        layout, n_labels = self._data.layout, self._data.layout.n_labels
        variances = marginals * (1 - marginals)
        true = self._row_sums(self._squared, variances)
        counted = self._row_sums(self._squared._replace(values=NO_VALUES), variances)
        pairs = (variances[:-1].T @ marginals[1:] + marginals[:-1].T @ variances[1:]) / 2
        true[: n_labels**2] = counted[: n_labels**2] = pairs[:n_labels, :n_labels].ravel()
        # The exact diagonal would slow common features too much, as they overlap with rare ones.
        found = np.sqrt(1 + counted / self._least) / (true + self._least)
        for own in (slice(n_labels**2), slice(layout.nodes.offset, layout.nodes.end)):
            self._diagonal[own] = np.minimum(found[own], _MOST_GROWTH * self._diagonal[own])
        return self._diagonal

    def _measure_blocks(self, marginals: F32) -> F64:
        where, n_labels, live = self._squared, self._data.layout.n_labels, self.blocks.live
        labels = np.arange(n_labels)
        self._hessians /= _BLOCK_FADING
        counted = np.zeros(len(self._rows))
        for k, (hessian, row) in enumerate(zip(self._hessians, self._rows, strict=True)):
            own = slice(where.starts[row], where.starts[row + 1])
            p = marginals[where.tokens[own], :n_labels].astype(float)
            both = p.T @ (p * where.values[own, None])
            # The sum of x^2 (diag(p) - p p').
            hessian += np.diag(both.sum(axis=1) * (1 + _ROUNDING)) - both
            counted[k] = (p * (1 - p)).sum() / n_labels
        hessians = self._hessians * (live[:, :, None] & live[:, None, :])
        hessians[:, labels, labels] *= 1 + self._ridge
        hessians[:, labels, labels] += self._least
        gains = (1 + counted / self._least) ** 0.25  # Midway between rare and common features'.
        return np.linalg.inv(hessians) * gains[:, None, None]

    def measure(self, weights: Placed) -> tuple[F32, F64]:
        self._lattice.load(weights)
        marginals = self._lattice.marginals(self._data.rivals)[0]
        return self._measure_diagonal(marginals), self._measure_blocks(marginals)


def _places(table: Table, row: int) -> I64:
    """Where the row's weight for each label lies in the weight vector, or -1 if it has none."""
    places = np.full(table.n_labels, -1)
    if row < table.dense_rows:
        width = len(table.live) // table.dense_rows
        bits = table.live[row * width : (row + 1) * width]
        labels = np.flatnonzero(live_flags(table._replace(dense_rows=1, live=bits)))
        places[labels] = table.offset + row * table.n_labels + labels
    else:
        own = np.arange(*table.starts[row - table.dense_rows :][:2])
        places[table.labels[own]] = table.end - len(table.labels) + own
    return places
