"""Random lattices, and brute-force reference results for testing the kernels."""

import itertools
from dataclasses import dataclass

import numpy as np

from fewlabel.lattice.layout import (
    dense_table,
    make_layout,
    make_masks,
    nonzero_cells,
    put_cells,
    sparse_table,
)
from fewlabel.lattice.types import NO_FEATURES, NO_VALUES, Batch, Features, Layout, Masks
from fewlabel.runtime.arrays import offsets

SHAPES = [(1, 3), (2, 6), (3, 5), (5, 4), (16, 2), (17, 2), (35, 2)]


@dataclass
class Problem:
    batch: Batch
    layout: Layout
    weights: np.ndarray
    masks: Masks

    @property
    def sequences(self):
        return list(itertools.pairwise(self.batch.bounds.tolist()))


def random_features(rng, n_tokens, n_rows, valued):
    starts = offsets(rng.integers(0, 4, n_tokens))
    rows = rng.integers(0, n_rows, starts[-1]).astype(np.int32)
    values = rng.normal(size=len(rows)).astype(np.float32) if valued else NO_VALUES
    return Features(starts, rows, values)


def random_table(rng, n_rows, n_labels, sparse, least_dense=0):
    if not sparse:
        return dense_table(n_rows, n_labels)
    cells = np.flatnonzero(rng.random(n_rows * n_labels) < 0.6)
    return sparse_table(n_rows, n_labels, cells, int(rng.integers(least_dense, n_rows + 1)))


def random_masks(rng, n_tokens, n_labels):
    sets = [rng.choice(n_labels, rng.integers(1, n_labels + 1), replace=False) for _ in range(3)]
    kinds = [
        rng.integers(0, n_labels, n_tokens),
        np.full(n_tokens, n_labels),
        n_labels + 1 + rng.integers(0, 3, n_tokens),
    ]
    ids = np.choose(rng.choice(3, n_tokens, p=rng.dirichlet([0.5] * 3)), kinds)
    return make_masks(ids.astype(np.int32), n_labels, sets)


def random_problem(seed, scale=1.0, forbid=True, shape=None, edged=None, varied=None, sequences=3):
    """Return a random problem. Seeds vary the edge features, sparsity, values and label count.

    `shape` is the number of labels and the longest sequence's length. By default the paths are few
    enough to enumerate. `edged` and `varied` (sparse tables and valued features) are chosen at
    random unless given.
    """
    rng = np.random.default_rng(seed)

    def by_chance(probability, given):
        drawn = rng.random() < probability
        return drawn if given is None else given

    n_labels, longest = shape or SHAPES[seed % len(SHAPES)]
    bounds = offsets([*rng.integers(0, longest + 1, sequences - 1), longest])
    n_tokens, edged, sparse = bounds[-1], by_chance(0.4, edged), by_chance(0.5, varied)
    nodes = random_features(rng, n_tokens, 6, by_chance(0.5, varied))
    edges = random_features(rng, n_tokens, 2, by_chance(0.5, varied)) if edged else NO_FEATURES
    legal = rng.random((n_labels + 2, n_labels)) < 0.8 if forbid and rng.random() < 0.5 else None
    layout = make_layout(
        random_table(rng, (3 if edged else 1) * n_labels, n_labels, sparse, n_labels),
        random_table(rng, 6, n_labels, sparse),
        legal,
    )
    weights = np.zeros(layout.size, np.float32)
    for table in (layout.edges, layout.nodes):
        cells = np.arange(table.n_rows * n_labels)
        put_cells(table, weights, cells, (scale * rng.normal(size=len(cells))).astype(np.float32))
    masks = random_masks(rng, n_tokens, n_labels)
    return Problem(Batch(bounds, nodes, edges), layout, weights, masks)


def as_matrix(table, weights):
    matrix = np.zeros(table.n_rows * table.n_labels)
    cells, values = nonzero_cells(table, weights)
    matrix[cells] = values
    return matrix.reshape(-1, table.n_labels)


def _listed(features, token):
    if not len(features.rows):
        return []
    places = range(features.starts[token], features.starts[token + 1])
    return [(features.rows[k], features.values[k] if len(features.values) else 1) for k in places]


def all_paths(problem, first, last, masks=None, weights=None):
    """Return {path: float64 score} for every path that the masks and moves allow."""
    layout, n_labels = problem.layout, problem.layout.n_labels
    weights = problem.weights if weights is None else weights
    nodes = as_matrix(layout.nodes, weights)
    edges = as_matrix(layout.edges, weights).reshape(-1, n_labels, n_labels)
    if first == last:
        return {(): 0.0}
    moves = layout.moves[:, :n_labels].astype(float)
    paths = np.array(list(itertools.product(range(n_labels), repeat=last - first)))
    scores = moves[n_labels, paths[:, 0]] + moves[n_labels + 1, paths[:, -1]]
    for t, token in enumerate(range(first, last)):
        j = paths[:, t]
        if masks is not None:
            scores += masks.sets[masks.ids[token], j]
        for row, value in _listed(problem.batch.nodes, token):
            scores += value * nodes[row, j]
        if t:
            i = paths[:, t - 1]
            scores += edges[0, i, j] + moves[i, j]
            for row, value in _listed(problem.batch.edges, token):
                scores += value * edges[row + 1, i, j]
    return {tuple(p): s for p, s in zip(paths.tolist(), scores, strict=True) if s > -np.inf}


def log_sum(scores):
    return np.logaddexp.reduce([-np.inf, *scores])


def probabilities(paths):
    log_z = log_sum(paths.values())
    return {path: np.exp(score - log_z) for path, score in paths.items()}
