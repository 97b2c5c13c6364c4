"""The CPU's `Lattice`, which splits a batch into shards and runs the kernels on threads."""

import functools

import numpy as np

from fewlabel.lattice.cpu import covariance, gradient, once, posterior, viterbi, windows
from fewlabel.lattice.cpu.chain import (
    SCORES,
    Chain,
    has_edges,
    load_transitions,
    make_matrices,
    start_chain,
)
from fewlabel.lattice.cpu.scaled import Messages, make_messages
from fewlabel.lattice.cpu.tables import score_tokens
from fewlabel.lattice.layout import free_masks
from fewlabel.lattice.types import (
    NO_VALUES,
    Batch,
    Direction,
    Features,
    Layout,
    Masks,
    Paths,
    Table,
    Windows,
)
from fewlabel.runtime.arrays import F32, F64, I32, I64, LANES, aligned_zeros, cut_evenly, padded
from fewlabel.runtime.jit import NO, float32, kernel
from fewlabel.runtime.threads import run_shards

_SHARD_TOKENS = 2048
_MAX_SHARDS = 64
# Each shard sums into its own copy of the edge gradient. This limits their combined size.
_EDGE_COPY_WEIGHTS = 1 << 25
_ONE = float32(1)


@kernel
def _score(weights: F32, table: Table, features: Features, first: int, out: F32) -> None:
    score_tokens(weights, table, features, first, float32(0), out)


@kernel
def _score_pairs(chain: Chain, token: int) -> None:
    start_chain(chain, float32(0), NO)
    if has_edges(chain):
        load_transitions(chain, token, NO)


def edge_copies(layout: Layout) -> int:
    """Return the largest number of shards to train with, each of which copies the edge gradient."""
    return max(2, min(_MAX_SHARDS, _EDGE_COPY_WEIGHTS // layout.nodes.offset))


class CpuLattice:
    """A `Lattice` on the CPU. Gradients are available only if `learns` is set.

    In training the shards depend only on the batch, so results do not vary with the thread count.
    """

    def __init__(
        self, batch: Batch, layout: Layout, threads: int = 1, learns: bool = False
    ) -> None:
        self._batch, self._layout, self._threads = batch, layout, threads
        self._n_tokens = int(batch.bounds[-1])
        shards = 1
        if learns or threads > 1:
            max_shards = edge_copies(layout) if learns else _MAX_SHARDS
            shards = min(max_shards, self._n_tokens // _SHARD_TOKENS)
        self._cuts = cut_evenly(batch.bounds, shards).tolist()
        self._shards = len(self._cuts) - 1
        self._weights = NO_VALUES
        self._scores = aligned_zeros(self._n_tokens, padded(layout.n_labels))
        self._learns = learns
        if learns:
            self._residuals = aligned_zeros(*self._scores.shape)
            self._edges = np.zeros((self._shards, layout.nodes.offset + LANES), np.float32)

    def _bounds(self, shard: int) -> I64:
        return self._batch.bounds[self._cuts[shard] : self._cuts[shard + 1] + 1]

    def _longest(self, shard: int) -> int:
        """Return an upper bound on the length of the shard's longest sequence."""
        bounds = self._bounds(shard)
        if bounds[-1] - bounds[0] < 256:
            return int(bounds[-1] - bounds[0])
        return int((bounds[1:] - bounds[:-1]).max())

    def _messages(self, shard: int) -> Messages:
        return make_messages(self._longest(shard), self._layout.n_labels)

    def _chain(self) -> Chain:
        layout = self._layout
        matrices = make_matrices(layout.n_labels)
        return Chain(self._weights, layout.edges, self._batch.edges, layout.moves, matrices)

    def _masks_or_free(self, masks: Masks | None) -> Masks:
        return free_masks(self._layout.n_labels) if masks is None else masks

    def load(self, weights: F32) -> None:
        self._weights = weights

        def score(shard: int) -> None:
            bounds = self._bounds(shard)
            first, last = bounds[0], bounds[-1]
            _score(weights, self._layout.nodes, self._batch.nodes, first, self._scores[first:last])
            if self._learns:
                self._residuals[first:last] = self._edges[shard] = 0

        run_shards(score, self._shards, self._threads)

    def token_scores(self) -> F32:
        return self._scores[:, : self._layout.n_labels]

    def pair_scores(self, token: int) -> F32:
        """Return the [L, L] scores of the transitions into `token`."""
        chain, n_labels = self._chain(), self._layout.n_labels
        _score_pairs(chain, token)
        return chain.matrices[SCORES, :n_labels, :n_labels]

    def _expect(self, masks: Masks | None, scale: float, out: F32, edges: bool) -> F64:
        log_z = np.empty(len(self._batch.bounds) - 1)
        run_shards(
            lambda shard: posterior.expect(
                self._chain(),
                self._bounds(shard),
                self._scores,
                self._masks_or_free(masks),
                self._messages(shard),
                scale,
                out,
                self._edges[shard] if edges else NO_VALUES,
                log_z[self._cuts[shard] :],
            ),
            self._shards,
            self._threads,
        )
        return log_z

    def expect(self, masks: Masks | None, scale: float) -> F64:
        return self._expect(masks, float32(scale), self._residuals, edges=True)

    def covary(self, direction: Direction) -> F64:
        results = np.empty((len(self._batch.bounds) - 1, 2))
        run_shards(
            lambda shard: covariance.covary(
                self._chain(),
                self._bounds(shard),
                self._scores,
                self._masks_or_free(None),
                direction._replace(score_weight=float(direction.score_weight)),
                self._messages(shard),
                np.empty((4, self._scores.shape[1]), np.float32),
                self._residuals,
                self._edges[shard],
                results[self._cuts[shard] :],
            ),
            self._shards,
            self._threads,
        )
        return results

    def marginals(self, masks: Masks | None) -> tuple[F32, F64]:
        marginals = aligned_zeros(*self._scores.shape)
        log_z = self._expect(masks, _ONE, marginals, edges=False)
        return np.minimum(marginals, _ONE, out=marginals), log_z

    @functools.cached_property
    def _occurrences(self) -> tuple[gradient.Occurrences, list[int]]:
        occurrences = gradient.transpose(self._batch.nodes, self._layout.nodes.n_rows)
        # Writing a row costs about as much as four occurrences.
        effort = occurrences.starts + 4 * np.arange(len(occurrences.starts))
        return occurrences, cut_evenly(effort, self._shards).tolist()

    def gradient(self, out: F32) -> None:
        nodes, (occurrences, cuts) = self._layout.nodes, self._occurrences
        self._edges[:, : nodes.offset].sum(axis=0, out=out[: nodes.offset])

        def sum_rows(shard: int) -> None:
            sums = np.empty((1, self._scores.shape[1]), np.float32)
            first, last = cuts[shard], cuts[shard + 1]
            gradient.node_gradient(self._residuals, occurrences, nodes, first, last, sums, out)

        run_shards(sum_rows, len(cuts) - 1, self._threads)

    def best_paths(self, masks: Masks | None, count: int) -> Paths:
        labels = np.zeros((count, self._n_tokens), np.int32)
        paths = Paths(labels, np.empty((count, len(self._batch.bounds) - 1)))
        run_shards(
            lambda shard: viterbi.best_paths(
                self._chain(),
                self._bounds(shard),
                self._scores,
                self._masks_or_free(masks),
                viterbi.make_trellis(self._longest(shard), self._layout.n_labels, count),
                self._cuts[shard],
                paths,
            ),
            self._shards,
            self._threads,
        )
        return paths

    def best_path_once(self, masks: Masks | None, bounds: I64, opens: I64, path: I32) -> float:
        """Run Viterbi with some span types limited to one span each. See `once.best_path_once`."""
        states = (1 << int(opens.max()).bit_length(), self._layout.n_labels)
        best, back = np.empty((2, *states)), np.empty((bounds[-1] - bounds[0], *states), np.int16)
        return once.best_path_once(
            self._chain(), bounds, self._scores, self._masks_or_free(masks), opens, best, back, path
        )

    def window_probabilities(self, masks: Masks | None, wanted: Windows) -> F64:
        out = np.empty(len(wanted.firsts))

        def measure(shard: int) -> None:
            bounds = self._bounds(shard)
            low, high = np.searchsorted(wanted.firsts, (bounds[0], bounds[-1]))
            shard_windows = Windows(
                wanted.firsts[low:high], wanted.bounds[low : high + 1], wanted.masks
            )
            windows.window_probabilities(
                self._chain(),
                bounds,
                self._scores,
                self._masks_or_free(masks),
                self._messages(shard),
                shard_windows,
                out[low:high],
            )

        run_shards(measure, self._shards, self._threads)
        return out
