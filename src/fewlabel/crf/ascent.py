"""Accelerated dual coordinate ascent: the quick way to the optimum when there are no edge features.

Each pass works on an easier problem, whose weights are also pulled towards a centre. That keeps
the dual steps long at any C, and gives L1 the curvature that it lacks. Between passes the centre
moves to the weights and on beyond them, with momentum.
"""

import math

import numpy as np

from fewlabel.crf.likelihood import Dataset, largest_value
from fewlabel.lattice.cpu import dual
from fewlabel.lattice.cpu.chain import Chain, make_matrices
from fewlabel.lattice.layout import free_masks
from fewlabel.lattice.types import NO_FEATURES
from fewlabel.optimize.control import Control, Outcome, Penalty, Progress, Stopped
from fewlabel.optimize.vectors import sum_shards
from fewlabel.runtime.arrays import F32, I64, aligned_zeros, cut_evenly, padded
from fewlabel.runtime.jit import float32
from fewlabel.runtime.threads import run_shards

VECTORS = 3
_EVEN_PASSES = 2
_EVEN_SHARE = 0.2  # Of later visits; the rest go where the gap is.
_BOLDNESS = 1.2
_PATIENCE = 8  # Passes without a smaller gap before the steps are halved.
_SETBACKS = 3
_MOST_UPSET = 0.4
_LARGEST_VALUE = 1000
_LEAST_TOKENS = 2048  # Worth a thread.
_MOMENTUM = 0.7  # A share of Nesterov's, as each problem is only roughly solved.
_PARTIAL_CAUTION = 5  # With partial labels the loss is not convex, and the gap understates.


def group_sequences(bounds: I64, n_labels: int) -> I64:
    """Short sequences share a group, lest their L x L residuals outweigh their tokens'."""
    stretch = bounds // max(1, n_labels // 2)
    return np.flatnonzero(np.concatenate(([True], np.diff(stretch)[:-1] > 0, [True])))


def bytes_needed(data: Dataset) -> int:
    bounds, n_labels = data.batch.bounds, data.layout.n_labels
    rows = int(bounds[-1]) + len(group_sequences(bounds, n_labels)) * n_labels
    return 4 * (VECTORS * data.layout.size + rows * padded(n_labels))


def suits(data: Dataset) -> bool:
    """One step size serves all of a token's features, so a huge value would freeze the others."""
    return not len(data.batch.edges.rows) and largest_value(data) <= _LARGEST_VALUE


def _square_norm(data: Dataset) -> float:
    """Of an average token's features."""
    nodes = data.batch.nodes
    total = np.square(nodes.values).sum(dtype=float) if len(nodes.values) else len(nodes.rows)
    return max(1.0, float(total / data.batch.bounds[-1]))


class _Ascent:
    def __init__(self, data: Dataset, penalty: Penalty, threads: int) -> None:
        self._data, self._penalty, self._threads = data, penalty, threads
        n_labels, bounds = data.layout.n_labels, data.batch.bounds
        groups = group_sequences(bounds, n_labels)
        self._starts = bounds[groups]
        self.lengths = np.diff(self._starts)
        self.beliefs = dual.Beliefs(
            groups,
            aligned_zeros(bounds[-1], padded(n_labels)),
            aligned_zeros(len(self.lengths), n_labels, padded(n_labels)),
            *np.zeros((2, len(self.lengths))),
        )
        self._unshrunk, self._centre, self.weights = (
            aligned_zeros(data.layout.size) for _ in range(VECTORS)
        )
        # This C balances the easier problem's passes against the centre's moves.
        self._cost = 1.8 / math.sqrt(_square_norm(data) * (penalty.l2 + penalty.l1))
        if penalty.l2:
            self._cost = min(self._cost, 1 / penalty.l2)
        self._pull = 1 - self._cost * penalty.l2
        self._curvature = penalty.curvature
        self._caution = _PARTIAL_CAUTION if data.gold.ids.max() >= n_labels else 1
        root = math.sqrt(self._cost * self._curvature)
        self.momentum = _MOMENTUM * max(0, 1 - root) / (1 + root)
        self.boldness = _BOLDNESS
        self.penalty = self.centre_gap = 0.0
        if data.prior is not None:
            self._rest_at(data.prior)

    def _visit(self, order: I64, action: int, weights: F32) -> None:
        layout = self._data.layout
        dead_zone = self._cost * self._penalty.l1 if action == dual.STEP else 0
        dual.visit(
            order,
            Chain(weights, layout.edges, NO_FEATURES, layout.moves, make_matrices(layout.n_labels)),
            layout.nodes,
            self._data.batch,
            (self._data.rivals or free_masks(layout.n_labels), self._data.gold),
            self.beliefs,
            dual.Step(action, *map(float32, (self._cost, dead_zone, self.boldness))),
            dual.make_room(int(self.lengths[order].max()), layout.n_labels),
            self._unshrunk,
        )

    def _rest_at(self, weights: F32) -> None:
        self._centre[:] = self.weights[:] = weights
        np.multiply(weights, self._pull, out=self._unshrunk)
        if self._data.prior is not None:
            self._unshrunk += np.float32(1 - self._pull) * self._data.prior

    def start_from(self, weights: F32) -> None:
        """Believe what these weights say. If they are the optimum, so is the state that results."""
        self._rest_at(weights)
        self._visit(np.arange(len(self.lengths)), dual.ADOPT, self.weights)
        # Much new data makes those beliefs a worse start than none; the centre still helps.
        if np.square(self._unshrunk - weights).sum() > _MOST_UPSET * np.square(weights).sum():
            self.beliefs.residuals[:] = self.beliefs.pair_residuals[:] = 0
            self._rest_at(weights)

    def run_pass(self, order: I64) -> None:
        self._visit(order, dual.STEP, self._unshrunk)
        dead_zone, pull = float32(self._cost * self._penalty.l1), float32(self._pull)

        def recentre(first: int, last: int) -> tuple[float, float, float]:
            raw, centre = self._unshrunk[first:last], self._centre[first:last]
            weights = self.weights[first:last]
            return dual.recentre(raw, centre, weights, dead_zone, pull, float32(self.momentum))

        absolute, square, distance = sum_shards(recentre, len(self.weights), self._threads)
        if self._data.prior is not None:
            square = np.square(self.weights - self._data.prior).sum()
        self.penalty = self._penalty.value(absolute, square)
        # The pull is a force that the true objective lacks; this is the energy left in it.
        self.centre_gap = distance * (self._pull / self._cost) ** 2 / (2 * self._curvature)

    def measure(self) -> None:
        """Bring every group's loss and gap up to the present weights."""
        shards = min(4 * self._threads, self._starts[-1] // _LEAST_TOKENS)
        cuts = cut_evenly(self._starts, shards)
        run_shards(
            lambda k: self._visit(np.arange(cuts[k], cuts[k + 1]), dual.MEASURE, self.weights),
            len(cuts) - 1,
            self._threads,
        )

    def objective(self) -> float:
        return float(self.beliefs.losses.sum() + self.penalty)

    def gap(self, lag: float = 1) -> float:
        gap = float(self.beliefs.gaps.sum() / lag + self.centre_gap)
        return self._caution * gap / max(self.objective(), 1e-6)


def _draw_visits(ascent: _Ascent, rng: np.random.Generator) -> I64:
    """A pass's worth of tokens, most of them where the gap per token is widest."""
    urgency = np.sqrt(ascent.beliefs.gaps / (ascent.lengths + 4)) + 1e-30
    urgency *= ascent.lengths.sum() / (urgency * ascent.lengths).sum()
    visits = np.floor(np.cumsum(_EVEN_SHARE + (1 - _EVEN_SHARE) * urgency) + rng.random())
    counts = np.diff(visits.astype(np.int64), prepend=0)
    counts[urgency.argmax()] += not counts.any()
    return rng.permutation(np.repeat(np.arange(len(counts)), counts))


def ascend(
    data: Dataset, penalty: Penalty, start: F32 | None, seed: int, control: Control
) -> Outcome:
    """Minimise the penalised likelihood. It gives up, as STALLED, if the gap stops closing."""
    ascent, rng = _Ascent(data, penalty, control.threads), np.random.default_rng(seed)
    if start is not None:
        ascent.start_from(start)
    passes = setbacks = best_pass = 0
    best_gap = math.inf
    while True:
        even = passes < _EVEN_PASSES
        ascent.run_pass(rng.permutation(len(ascent.lengths)) if even else _draw_visits(ascent, rng))
        passes += 1
        # What a pass records is about twice as bad as what it leaves.
        measured = (
            control.exact
            or passes >= control.max_passes
            or not ascent.gap(lag=2) > control.tolerance
        )
        if measured:
            ascent.measure()
        gap = ascent.gap(lag=1 if measured else 2)
        reason = control.interruption(Progress(passes, ascent.weights, ascent.objective(), gap))
        if measured and gap <= control.tolerance:
            reason = Stopped.GAP
        if gap < 0.9 * best_gap:
            best_gap, best_pass = gap, passes
        elif passes - best_pass >= _PATIENCE or not math.isfinite(gap):
            setbacks, best_pass = setbacks + 1, passes
            ascent.boldness /= 2
            ascent.momentum /= 2
            if setbacks == _SETBACKS or not math.isfinite(gap):
                reason = reason or Stopped.STALLED
        if reason:
            if not measured:
                ascent.measure()
            return Outcome(ascent.weights, ascent.objective(), passes, reason)
