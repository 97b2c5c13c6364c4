"""The online learners: averaged perceptron, passive-aggressive, AROW and MIRA."""

from typing import NamedTuple

import numpy as np

from fewlabel.crf.likelihood import Dataset
from fewlabel.lattice.cpu import online
from fewlabel.lattice.cpu.chain import Chain, make_matrices
from fewlabel.lattice.types import Features
from fewlabel.runtime.arrays import F32, I64, aligned_zeros, padded


class Totals(NamedTuple):
    """The sums over one pass, in the order of the kernel's `totals` array."""

    loss: float
    wrong_tokens: float
    wrong_sequences: float
    visited: float
    capped: float
    violation: float


def bytes_needed(data: Dataset) -> int:
    return 24 * data.layout.size


def _max_features(features: Features, bounds: I64) -> int:
    return int(np.diff(features.starts[bounds]).max()) if len(features.rows) else 0


class OnlineLearner:
    """Trains weights with one update rule, a pass at a time."""

    def __init__(
        self, data: Dataset, rule: online.Rule, averaged: bool = False, variance: float = 1
    ) -> None:
        self._data, self._rule, self._steps = data, rule, 0
        layout, bounds = data.layout, data.batch.bounds
        self.sequences = len(bounds) - 1
        weights, matrices = aligned_zeros(layout.size), make_matrices(layout.n_labels)
        self._chain = Chain(weights, layout.edges, data.batch.edges, layout.moves, matrices)
        self._state = online.LearnerState(
            np.zeros(layout.size if averaged else 0),
            np.full(layout.size if rule.learner == online.AROW else 0, variance, np.float32),
            np.zeros(self.sequences, np.int64),
            np.zeros(self.sequences),
        )
        longest, width = int(np.diff(bounds).max()), padded(layout.n_labels)
        sides = (data.batch.nodes, data.batch.edges)
        max_entries = 2 * (longest + sum(_max_features(side, bounds) for side in sides))
        self._scratch = online.Workspace(
            aligned_zeros(longest, width),
            aligned_zeros(longest + 1, width),
            np.empty(longest, np.int32),
            aligned_zeros(layout.size),
            np.empty(max_entries, np.int64),
            np.empty(max_entries, np.float32),
        )

    def run_pass(self, order: I64) -> Totals:
        data, totals = self._data, np.zeros(len(Totals._fields))
        online.run_pass(
            order,
            self._steps,
            self._rule,
            self._chain,
            data.layout.nodes,
            data.batch,
            data.gold,
            self._state,
            self._scratch,
            totals,
        )
        self._steps += len(order)
        return Totals(*totals.tolist())

    def recheck_all(self) -> None:
        """Stop skipping the sequences that have been decoded correctly many times in a row."""
        self._state.streaks[:] = 0

    @property
    def current_weights(self) -> F32:
        return self._chain.weights

    def weights(self) -> F32:
        """Return the weights so far or, if `averaged`, their mean over all steps."""
        if not (len(self._state.moments) and self._steps):
            return self.current_weights
        return (self.current_weights - self._state.moments / self._steps).astype(np.float32)
