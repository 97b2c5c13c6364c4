"""Accelerated stochastic dual coordinate ascent, the fastest solver for models whose transition
weights do not depend on the input.

Each pass works on a better-conditioned problem, with a proximal term that pulls the weights towards
a centre. That keeps the dual steps long for any C, and supplies the strong convexity that L1 lacks.
Between passes, the centre moves to the current weights plus momentum.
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

VECTORS = 3  # The number of vectors as long as the weights.
_UNIFORM_PASSES = 2  # The first passes visit every group once.
_UNIFORM_SHARE = 0.2  # Later, this share of visits is uniform. The rest follow the duality gap.
_STEP_FACTOR = 1.2
_PATIENCE = 8  # Passes without a smaller gap before the step factor and momentum are halved.
_MAX_SETBACKS = 3
_MAX_WARM_START_SHIFT = 0.4
_MAX_VALUE = 1000
_MIN_SHARD_TOKENS = 2048  # Fewer tokens than this are not worth a thread.
_MOMENTUM = 0.7  # A fraction of Nesterov's momentum, as each inner problem is only roughly solved.
# With partial labels the loss is not convex, and the gap is an underestimate.
_PARTIAL_GAP_FACTOR = 5


def group_sequences(bounds: I64, n_labels: int) -> I64:
    """Return the bounds of groups of sequences that are updated together.

    Each group stores L x L pair residuals, so short sequences are grouped to save memory.
    """
    bucket = bounds // max(1, n_labels // 2)
    return np.flatnonzero(np.concatenate(([True], np.diff(bucket)[:-1] > 0, [True])))


def bytes_needed(data: Dataset) -> int:
    bounds, n_labels = data.batch.bounds, data.layout.n_labels
    rows = int(bounds[-1]) + len(group_sequences(bounds, n_labels)) * n_labels
    return 4 * (VECTORS * data.layout.size + rows * padded(n_labels))


def suits(data: Dataset) -> bool:
    """Return whether dual ascent can train on this data.

    It has no support for edge features. And one step size serves all of a token's features, so a
    very large value would stop the others from moving.
    """
    return not len(data.batch.edges.rows) and largest_value(data) <= _MAX_VALUE


def _square_norm(data: Dataset) -> float:
    """Return the mean squared norm of a token's feature vector, or 1 if that is more."""
    nodes = data.batch.nodes
    total = np.square(nodes.values).sum(dtype=float) if len(nodes.values) else len(nodes.rows)
    return max(1.0, float(total / data.batch.bounds[-1]))


class _Ascent:
    """The weights, centre and dual variables of one run."""

    def __init__(self, data: Dataset, penalty: Penalty, threads: int) -> None:
        self._data, self._penalty, self._threads = data, penalty, threads
        n_labels, bounds = data.layout.n_labels, data.batch.bounds
        groups = group_sequences(bounds, n_labels)
        self._starts = bounds[groups]
        self.lengths = np.diff(self._starts)
        self.duals = dual.DualState(
            groups,
            aligned_zeros(bounds[-1], padded(n_labels)),
            aligned_zeros(len(self.lengths), n_labels, padded(n_labels)),
            *np.zeros((2, len(self.lengths))),
        )
        self._unshrunk, self._centre, self.weights = (
            aligned_zeros(data.layout.size) for _ in range(VECTORS)
        )
        # This C balances the passes that each inner problem needs against the number of centre
        # moves.
        self._cost = 1.8 / math.sqrt(_square_norm(data) * (penalty.l2 + penalty.l1))
        if penalty.l2:
            self._cost = min(self._cost, 1 / penalty.l2)
        self._pull = 1 - self._cost * penalty.l2
        self._curvature = penalty.curvature
        self._gap_factor = _PARTIAL_GAP_FACTOR if data.gold.ids.max() >= n_labels else 1
        root = math.sqrt(self._cost * self._curvature)
        self.momentum = _MOMENTUM * max(0, 1 - root) / (1 + root)
        self.step_factor = _STEP_FACTOR
        self.penalty = self.centre_gap = 0.0
        if data.prior is not None:
            self._centre_on(data.prior)

    def _visit(self, order: I64, action: int, weights: F32) -> None:
        layout = self._data.layout
        l1_threshold = self._cost * self._penalty.l1 if action == dual.STEP else 0
        dual.visit(
            order,
            Chain(weights, layout.edges, NO_FEATURES, layout.moves, make_matrices(layout.n_labels)),
            layout.nodes,
            self._data.batch,
            (self._data.rivals or free_masks(layout.n_labels), self._data.gold),
            self.duals,
            dual.Step(action, *map(float32, (self._cost, l1_threshold, self.step_factor))),
            dual.make_workspace(int(self.lengths[order].max()), layout.n_labels),
            self._unshrunk,
        )

    def _centre_on(self, weights: F32) -> None:
        self._centre[:] = self.weights[:] = weights
        np.multiply(weights, self._pull, out=self._unshrunk)
        if self._data.prior is not None:
            self._unshrunk += np.float32(1 - self._pull) * self._data.prior

    def start_from(self, weights: F32) -> None:
        """Warm-start from `weights`, by setting the dual variables to their marginals.

        If the weights are optimal, so is the resulting state.
        """
        self._centre_on(weights)
        self._visit(np.arange(len(self.lengths)), dual.ADOPT, self.weights)
        # With much new data, those dual variables are a worse start than zeros. The centre still
        # helps.
        if (
            np.square(self._unshrunk - weights).sum()
            > _MAX_WARM_START_SHIFT * np.square(weights).sum()
        ):
            self.duals.residuals[:] = self.duals.pair_residuals[:] = 0
            self._centre_on(weights)

    def run_pass(self, order: I64) -> None:
        self._visit(order, dual.STEP, self._unshrunk)
        l1_threshold, pull = float32(self._cost * self._penalty.l1), float32(self._pull)

        def recentre(first: int, last: int) -> tuple[float, float, float]:
            raw, centre = self._unshrunk[first:last], self._centre[first:last]
            weights = self.weights[first:last]
            return dual.recentre(raw, centre, weights, l1_threshold, pull, float32(self.momentum))

        absolute, square, distance = sum_shards(recentre, len(self.weights), self._threads)
        if self._data.prior is not None:
            square = np.square(self.weights - self._data.prior).sum()
        self.penalty = self._penalty.value(absolute, square)
        # The proximal term is not in the true objective, so add an estimate of the gap that it
        # leaves.
        self.centre_gap = distance * (self._pull / self._cost) ** 2 / (2 * self._curvature)

    def measure(self) -> None:
        """Recompute every group's loss and duality gap at the current weights."""
        shards = min(4 * self._threads, self._starts[-1] // _MIN_SHARD_TOKENS)
        cuts = cut_evenly(self._starts, shards)
        run_shards(
            lambda k: self._visit(np.arange(cuts[k], cuts[k + 1]), dual.MEASURE, self.weights),
            len(cuts) - 1,
            self._threads,
        )

    def objective(self) -> float:
        return float(self.duals.losses.sum() + self.penalty)

    def gap(self, lag: float = 1) -> float:
        """Return the relative duality gap, after dividing the groups' recorded gaps by `lag`."""
        gap = float(self.duals.gaps.sum() / lag + self.centre_gap)
        return self._gap_factor * gap / max(self.objective(), 1e-6)


def _draw_visits(ascent: _Ascent, rng: np.random.Generator) -> I64:
    """Sample the groups to visit in one pass, favouring those with a large gap per token."""
    priority = np.sqrt(ascent.duals.gaps / (ascent.lengths + 4)) + 1e-30
    priority *= ascent.lengths.sum() / (priority * ascent.lengths).sum()
    visits = np.floor(np.cumsum(_UNIFORM_SHARE + (1 - _UNIFORM_SHARE) * priority) + rng.random())
    counts = np.diff(visits.astype(np.int64), prepend=0)
    counts[priority.argmax()] += not counts.any()
    return rng.permutation(np.repeat(np.arange(len(counts)), counts))


def ascend(
    data: Dataset, penalty: Penalty, start: F32 | None, seed: int, control: Control
) -> Outcome:
    """Minimise the penalised negative log-likelihood. Stops as STALLED if the gap stops closing."""
    ascent, rng = _Ascent(data, penalty, control.threads), np.random.default_rng(seed)
    if start is not None:
        ascent.start_from(start)
    passes = setbacks = best_pass = 0
    best_gap = math.inf
    while True:
        uniform = passes < _UNIFORM_PASSES
        ascent.run_pass(
            rng.permutation(len(ascent.lengths)) if uniform else _draw_visits(ascent, rng)
        )
        passes += 1
        # The gaps recorded during a pass are about twice the gap at its end.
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
            ascent.step_factor /= 2
            ascent.momentum /= 2
            if setbacks == _MAX_SETBACKS or not math.isfinite(gap):
                reason = reason or Stopped.STALLED
        if reason:
            if not measured:
                ascent.measure()
            return Outcome(ascent.weights, ascent.objective(), passes, reason)
