"""Generalized expectation (Mann and McCallum, 2008) and entropy regularisation (Jiao et al., 2006).

The first penalises shares of labels that miss their targets, and the second doubt. The gradient of
both together is the covariance of the counts with one direction.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fewlabel.lattice.layout import make_masks
from fewlabel.lattice.types import Direction, Lattice, Placed, Windows
from fewlabel.runtime.arrays import F64, I64, Flags, offsets, padded

L2, KL, KL_PART = range(3)  # KL_PART is one label's term in a whole distribution's divergence.
_LEAST = 1e-7
SIZE = 5  # The last column of a table of goals.


class Goal(NamedTuple):
    """The share of some tokens that have the labels allowed for them should be from low to high."""

    parts: Sequence[tuple[I64, Flags]]  # Tokens, and the labels that count for them.
    low: float
    high: float
    weight: float = 1.0
    penalty: int = L2
    before: Flags | None = None  # If given, the token before must have one of these labels too.
    grows: bool = False  # Whether its weight is times the root of its size.

    @property
    def size(self) -> int:
        return sum(len(tokens) for tokens, _ in self.parts)


class Shares:
    """The goals' shares under a lattice's weights, and the direction that changes them."""

    def __init__(self, goals: Sequence[Goal], n_tokens: int, n_labels: int) -> None:
        self._width, self._n_goals, self._n_tokens = padded(n_labels), len(goals), n_tokens
        groups: dict[int, I64] = {}  # Goals often share their tokens: a distribution's all do.
        numbers: dict[int, int] = {}
        rows, columns, values = [], [], []
        for k, goal in enumerate(goals):
            for tokens, labels in goal.parts if goal.before is None else ():
                groups[id(tokens)] = tokens
                own = numbers.setdefault(id(tokens), len(numbers)) * self._width + np.flatnonzero(
                    labels
                )
                rows += [k] * len(own)
                columns += own.tolist()
                values += [1 / goal.size] * len(own)
        members = np.concatenate([np.empty(0, np.int64), *groups.values()])
        starts = offsets([len(tokens) for tokens in groups.values()])
        self._members = sparse.csr_array(
            (np.ones(len(members), np.float32), members, starts), (len(groups), n_tokens)
        )
        self._spread = self._members.T.tocsr()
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
        # Tokens that the same parts speak of share a matrix.
        spoken = np.zeros((self._n_tokens, len(parts)), np.bool_)
        spoken[tokens, which] = True
        self._mixes, mix_of = np.unique(spoken, axis=0, return_inverse=True)
        self._pair_ids = mix_of.ravel().astype(np.int32)
        self._matrices = np.zeros((len(parts), self._width, self._width), np.float32)
        for matrix, (_, before, _, labels) in zip(self._matrices, parts, strict=True):
            matrix[:n_labels, :n_labels] = before[:, None] & labels

    def measure(self, lattice: Lattice) -> F64:
        shares = self._shares @ (self._members @ lattice.marginals(None)[0]).ravel()
        if self._pairs:
            found = lattice.window_probabilities(None, self._windows)
            shares += np.bincount(self._window_goals, found, self._n_goals) / self._sizes
        return shares

    def direction(self, slopes: F64) -> Direction:
        """The one whose expectation is the sum of the shares times `slopes`."""
        nodes = self._spread @ (slopes @ self._shares).reshape(-1, self._width).astype(np.float32)
        if not self._pairs:
            return Direction(nodes)
        pairs = np.tensordot(
            self._mixes * (slopes / self._sizes)[self._part_goals], self._matrices, 1
        )
        return Direction(nodes, self._pair_ids, pairs.astype(np.float32))


def goal_table(goals: Sequence[Goal]) -> F64:
    return np.array([(*goal[1:5], goal.grows, goal.size) for goal in goals], np.float64).reshape(
        -1, SIZE + 1
    )


class Targets:
    """What it costs to miss goals."""

    def __init__(self, table: F64) -> None:
        self._low, self._high, weights, kinds, grows, sizes = table.T
        self._weights = weights * np.where(grows, np.sqrt(sizes), sizes > 0)
        self._kinds = kinds.astype(int)

    def penalty(self, shares: F64) -> tuple[float, F64]:
        """Their total, and its slope in each share."""
        target = np.clip(shares, self._low, self._high)
        values, slopes = np.square(shares - target), 2 * (shares - target)
        share, rest = np.maximum(shares, 0) + _LEAST, np.maximum(1 - shares, 0) + _LEAST
        part = target * np.log((target + _LEAST) / share), -target / share
        other = (1 - target) * np.log((1 - target + _LEAST) / rest), (1 - target) / rest
        missed = shares != target
        values = np.choose(self._kinds, (values, missed * (part[0] + other[0]), part[0]))
        slopes = np.choose(self._kinds, (slopes, missed * (part[1] + other[1]), part[1]))
        return float(self._weights @ values), self._weights * slopes


class Expectations:
    """A term of the objective. With `entropy`, it adds that multiple of each sequence's entropy.

    Goals with no token are left out. Where the text is in parts, each is measured, and then pulled.
    """

    def __init__(
        self,
        lattice: Lattice,
        goals: Sequence[Goal],
        n_tokens: int,
        n_labels: int,
        entropy: float = 0,
    ) -> None:
        self.table = goal_table(goals)  # Of all the goals, with or without tokens.
        goals = [goal for goal in goals if goal.size]
        self._lattice, self._entropy = lattice, entropy
        self._shares, self._targets = Shares(goals, n_tokens, n_labels), Targets(goal_table(goals))

    def measure(self, weights: Placed) -> F64:
        self._lattice.load(weights)
        self._measured = self._shares.measure(self._lattice)
        return self._measured

    def pull(self, slopes: F64, gradient: Placed) -> float:
        """Write the gradient at the weights last measured. Returns the entropy's term."""
        direction = self._shares.direction(slopes)._replace(own=-self._entropy)
        log_z, means = self._lattice.covary(direction).sum(axis=0)
        self._lattice.gradient(gradient)
        # The entropy is log Z less the expected score, which is what the goals leave of the mean.
        return self._entropy * log_z + means - slopes @ self._measured if self._entropy else 0.0

    def __call__(self, weights: Placed, gradient: Placed) -> float:
        value, slopes = self._targets.penalty(self.measure(weights))
        return value + self.pull(slopes, gradient)
