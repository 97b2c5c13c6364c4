"""Objective terms for unlabelled text: generalized expectation and entropy regularisation.

Generalized expectation (Mann and McCallum, 2008) penalises label proportions that miss their
targets. Entropy regularisation (Jiao et al., 2006) penalises uncertain predictions. One covariance
pass of the lattice gives the gradient of their sum, however many targets there are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fewlabel.lattice.layout import make_masks
from fewlabel.lattice.types import DeviceVector, Direction, Lattice, Windows
from fewlabel.runtime.arrays import F64, I64, Flags, offsets, padded

# The kinds of penalty. KL_PART is one label's term in the KL divergence of a whole distribution.
L2, KL, KL_PART = range(3)
_EPSILON = 1e-7
SIZE = 5  # The column of `goal_table` that holds each goal's number of tokens.


class Goal(NamedTuple):
    """A constraint: the proportion of some tokens with given labels should be `low` to `high`."""

    parts: Sequence[tuple[I64, Flags]]  # Pairs of tokens and the labels that count for them.
    low: float
    high: float
    weight: float = 1.0
    penalty: int = L2
    before: Flags | None = None  # If given, the previous token must also have one of these labels.
    grows: bool = False  # Whether to multiply the weight by the square root of the token count.

    @property
    def size(self) -> int:
        return sum(len(tokens) for tokens, _ in self.parts)


class GoalProportions:
    """Computes the goals' expected proportions, and the `Direction` that gives their gradient."""

    def __init__(self, goals: Sequence[Goal], n_tokens: int, n_labels: int) -> None:
        self._width, self._n_goals, self._n_tokens = padded(n_labels), len(goals), n_tokens
        # Keyed by identity, because the goals of one distribution share an array of tokens.
        groups: dict[int, I64] = {}
        numbers: dict[int, int] = {}
        rows, columns, values = [], [], []
        for k, goal in enumerate(goals):
            for tokens, labels in goal.parts if goal.before is None else ():
                groups[id(tokens)] = tokens
                cells = numbers.setdefault(id(tokens), len(numbers)) * self._width + np.flatnonzero(
                    labels
                )
                rows += [k] * len(cells)
                columns += cells.tolist()
                values += [1 / goal.size] * len(cells)
        members = np.concatenate([np.empty(0, np.int64), *groups.values()])
        starts = offsets([len(tokens) for tokens in groups.values()])
        self._members = sparse.csr_array(
            (np.ones(len(members), np.float32), members, starts), (len(groups), n_tokens)
        )
        self._groups_of_tokens = self._members.T.tocsr()
        self._shares = sparse.csr_array(
            (values, (rows, columns)), (len(goals), len(groups) * self._width)
        )
        self._pairs = [(k, goal) for k, goal in enumerate(goals) if goal.before is not None]
        if self._pairs:
            self._prepare_pairs(n_labels)

    def _prepare_pairs(self, n_labels: int) -> None:
        parts = [
            (k, np.asarray(goal.before), *part) for k, goal in self._pairs for part in goal.parts
        ]
        which = np.repeat(np.arange(len(parts)), [len(tokens) for _, _, tokens, _ in parts])
        tokens = np.concatenate([tokens for _, _, tokens, _ in parts])
        order = np.argsort(tokens, kind="stable")
        sets = [np.flatnonzero(each) for _, before, _, labels in parts for each in (before, labels)]
        ids = (n_labels + 1 + 2 * which[order, None] + np.arange(2)).astype(np.int32).ravel()
        self._windows = Windows(
            tokens[order] - 1, 2 * np.arange(len(tokens) + 1), make_masks(ids, n_labels, sets)
        )
        self._part_goals = np.array([k for k, *_ in parts])
        self._window_goals = self._part_goals[which[order]]
        self._sizes = np.maximum(1, np.bincount(self._window_goals, minlength=self._n_goals))
        # Tokens that belong to the same set of parts share a matrix.
        membership = np.zeros((self._n_tokens, len(parts)), np.bool_)
        membership[tokens, which] = True
        self._combinations, combination_of = np.unique(membership, axis=0, return_inverse=True)
        self._pair_ids = combination_of.ravel().astype(np.int32)
        self._matrices = np.zeros((len(parts), self._width, self._width), np.float32)
        for matrix, (_, before, _, labels) in zip(self._matrices, parts, strict=True):
            matrix[:n_labels, :n_labels] = before[:, None] & labels

    def measure(self, lattice: Lattice) -> F64:
        shares = self._shares @ (self._members @ lattice.marginals(None)[0]).ravel()
        if self._pairs:
            probabilities = lattice.window_probabilities(None, self._windows)
            shares += np.bincount(self._window_goals, probabilities, self._n_goals) / self._sizes
        return shares

    def direction(self, slopes: F64) -> Direction:
        """Return the direction whose expected value is `slopes` times the proportions, summed."""
        nodes = self._groups_of_tokens @ (slopes @ self._shares).reshape(-1, self._width).astype(
            np.float32
        )
        if not self._pairs:
            return Direction(nodes)
        pairs = np.tensordot(
            self._combinations * (slopes / self._sizes)[self._part_goals], self._matrices, 1
        )
        return Direction(nodes, self._pair_ids, pairs.astype(np.float32))


def goal_table(goals: Sequence[Goal]) -> F64:
    """Return a row for each goal: low, high, weight, penalty, grows and size."""
    return np.array([(*goal[1:5], goal.grows, goal.size) for goal in goals], np.float64).reshape(
        -1, SIZE + 1
    )


class Targets:
    """The penalty for missing the goals in a `goal_table`."""

    def __init__(self, table: F64) -> None:
        self._low, self._high, weights, kinds, grows, sizes = table.T
        self._weights = weights * np.where(grows, np.sqrt(sizes), sizes > 0)
        self._kinds = kinds.astype(int)

    def penalty(self, shares: F64) -> tuple[float, F64]:
        """Return the total penalty, and its derivative with respect to each proportion."""
        target = np.clip(shares, self._low, self._high)
        values, slopes = np.square(shares - target), 2 * (shares - target)
        share, rest = np.maximum(shares, 0) + _EPSILON, np.maximum(1 - shares, 0) + _EPSILON
        part = target * np.log((target + _EPSILON) / share), -target / share
        other = (1 - target) * np.log((1 - target + _EPSILON) / rest), (1 - target) / rest
        missed = shares != target
        values = np.choose(self._kinds, (values, missed * (part[0] + other[0]), part[0]))
        slopes = np.choose(self._kinds, (slopes, missed * (part[1] + other[1]), part[1]))
        return float(self._weights @ values), self._weights * slopes


class Expectations:
    """The objective's term for some goals, plus `entropy` times the entropy of each sequence.

    Goals with no tokens are ignored. If the text is split into shards, call `measure` on each,
    combine the proportions, and then call `pull` on each.
    """

    def __init__(
        self,
        lattice: Lattice,
        goals: Sequence[Goal],
        n_tokens: int,
        n_labels: int,
        entropy: float = 0,
    ) -> None:
        self.table = goal_table(goals)  # This includes the goals with no tokens.
        goals = [goal for goal in goals if goal.size]
        self._lattice, self._entropy = lattice, entropy
        self._shares, self._targets = (
            GoalProportions(goals, n_tokens, n_labels),
            Targets(goal_table(goals)),
        )

    def measure(self, weights: DeviceVector) -> F64:
        """Load `weights`, and return the expected proportion of each goal that has tokens."""
        self._lattice.load(weights)
        self._measured = self._shares.measure(self._lattice)
        return self._measured

    def pull(self, slopes: F64, gradient: DeviceVector) -> float:
        """Write the gradient at the weights last measured, and return the entropy term.

        `slopes` are the penalty's derivatives with respect to the proportions.
        """
        direction = self._shares.direction(slopes)._replace(score_weight=-self._entropy)
        log_z, means = self._lattice.covary(direction).sum(axis=0)
        self._lattice.gradient(gradient)
        # Entropy is log Z minus the expected score, which is found by subtracting the goals' part
        # from the direction's mean.
        return self._entropy * log_z + means - slopes @ self._measured if self._entropy else 0.0

    def __call__(self, weights: DeviceVector, gradient: DeviceVector) -> float:
        value, slopes = self._targets.penalty(self.measure(weights))
        return value + self.pull(slopes, gradient)
