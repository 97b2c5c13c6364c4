"""The GPU's `Lattice`, which keeps a batch in GPU memory and launches the kernels."""

import functools
from typing import NamedTuple

import numpy as np
import torch

from fewlabel.lattice.cpu.lattice import CpuLattice
from fewlabel.lattice.gpu import card, covariance, exact, gradient, paths, posterior, scaled
from fewlabel.lattice.gpu.chain import CLOSES, OPENS, Chain, Edges
from fewlabel.lattice.gpu.tables import (
    GpuFeatures,
    GpuTable,
    place_features,
    place_table,
    score_tokens,
    sizes_for,
)
from fewlabel.lattice.layout import dense_table, live_flags
from fewlabel.lattice.types import (
    NO_VALUES,
    Batch,
    Direction,
    Features,
    Layout,
    Masks,
    Paths,
    Windows,
)
from fewlabel.runtime.arrays import F32, F64, I64, U8, aligned_zeros, padded
from fewlabel.runtime.numba_internals import counted_as_compiling


def lattice_bytes(batch: Batch, layout: Layout, learns: bool) -> int:
    """Return a lattice's peak use of GPU memory, not counting the weights."""
    n_tokens, width = int(batch.bounds[-1]), padded(layout.n_labels)
    arrays = (*batch.nodes, *batch.edges, *layout.nodes[3:], *layout.edges[3:], batch.bounds)
    persistent = sum(array.nbytes for array in arrays) + 32 * len(batch.bounds) + 64 * width**2
    persistent += n_tokens * (8 * width + 48)  # Scores, and marginals or residuals.
    temporary = 16 * n_tokens * width  # The log-space messages are larger than the scaled ones.
    if learns:
        entries = len(batch.nodes.rows) + len(batch.edges.rows)
        features = min(entries, layout.nodes.n_rows + layout.edges.n_rows)
        persistent += 9 * entries + 24 * features + 4 * layout.nodes.offset
        rows = len(batch.nodes.rows) + (len(batch.edges.rows) + n_tokens) * layout.n_labels
        partials = min(gradient.MAX_PARTIALS, 2 * rows * width // gradient.RUN)
        # The second term is for sorting the features.
        temporary = max(temporary + 5 * partials, 36 * entries + 96 * features)
    return persistent + temporary


class _GpuLayout(NamedTuple):
    layout: Layout
    nodes: GpuTable
    edges: GpuTable
    moves: torch.Tensor


_last_layout: _GpuLayout | None = None


def _place_layout(layout: Layout) -> _GpuLayout:
    """Upload a layout. The last one is cached, because tagging builds a lattice for every batch."""
    global _last_layout
    cached = _last_layout
    if cached is None or cached.layout is not layout:
        tables = place_table(layout.nodes), place_table(layout.edges)
        cached = _last_layout = _GpuLayout(layout, *tables, card.upload(layout.moves))
    return cached


def _mark_ends(bounds: I64) -> U8:
    ends, filled = np.zeros(bounds[-1], np.uint8), np.diff(bounds) > 0
    ends[bounds[:-1][filled]] = OPENS.value
    ends[bounds[1:][filled] - 1] |= CLOSES.value
    return ends


@functools.cache
def _warm_up_sorting() -> None:
    """Load PyTorch's sorting kernels now, so that loading them is not counted as training time."""
    entries = 1 << 13  # Short arrays are sorted by another kernel.
    features = Features(np.array([0, entries]), np.arange(entries, dtype=np.int32), NO_VALUES)
    with counted_as_compiling():
        if on_gpu := place_features(features):
            gradient.plan_sums(features, on_gpu, 0, 1, sizes_for(1))


class _Masked(NamedTuple):
    masks: Masks | None
    chain: Chain
    path_counts: torch.Tensor | None  # [L, L] transition counts, if the masks allow only one path.


class GpuLattice:
    """A `Lattice` on the GPU. Weights and gradients are GPU tensors.

    If `learns` is set, uploaded masks are cached by identity, so do not modify them in place.
    """

    @card.guarded
    def __init__(
        self, batch: Batch, layout: Layout, threads: int = 1, learns: bool = False
    ) -> None:
        card.require_memory(lattice_bytes(batch, layout, learns))
        self._batch, self._layout, self._threads, self._learns = batch, layout, threads, learns
        self._n_tokens, self._sizes = int(batch.bounds[-1]), sizes_for(layout.n_labels)
        _, self._node_table, edge_table, moves = _place_layout(layout)
        self._nodes = place_features(batch.nodes)
        self._edge_features = place_features(batch.edges)
        self._edges = Edges(None, edge_table, self._edge_features or GpuFeatures(None, None, None))
        self._node_sums: gradient.SumPlan | None = None
        self._edge_sums: gradient.SumPlan | None = None
        if learns:
            self._prepare_to_learn()
        bounds, ends = card.upload(batch.bounds), card.upload(_mark_ends(batch.bounds))
        self._order = bounds.diff().argsort(descending=True, stable=True)
        scores = card.zeros(self._n_tokens, padded(layout.n_labels))
        # Keyed by id(masks). Each entry keeps its masks alive, so an id is never reused.
        self._uploaded_masks: dict[int, _Masked] = {}
        self._free = _Masked(None, Chain(bounds, ends, scores, moves, None, None), None)

    def _prepare_to_learn(self) -> None:
        batch, layout, n_labels = self._batch, self._layout, self._layout.n_labels
        if layout.edges.dense_rows < n_labels:
            raise ValueError("training on the GPU needs the plain transitions in dense rows")
        _warm_up_sorting()
        if self._nodes:
            self._node_sums = gradient.plan_sums(batch.nodes, self._nodes, 0, 1, self._sizes)
        if features := self._edge_features:
            self._edge_sums = gradient.plan_sums(batch.edges, features, 1, n_labels, self._sizes)
        # One array, so that one launch clears both.
        size = layout.nodes.offset
        self._accumulators = card.empty(size + self._n_tokens * padded(n_labels))
        self._edge_gradient = self._accumulators[:size]
        self._residuals = self._accumulators[size:].view(self._n_tokens, padded(n_labels))
        self._plain_gradient = self._accumulators[: n_labels**2].view(n_labels, n_labels)
        live = layout.edges.live[: n_labels * padded(n_labels) // 16]
        plain = layout.edges._replace(dense_rows=n_labels, live=live)
        self._plain_live = card.upload(live_flags(plain).astype(np.float32))

    @functools.cached_property
    def _transition_sums(self) -> gradient.SumPlan:
        return gradient.plan_transitions(self._n_tokens, self._sizes)

    def _with_masks(self, masks: Masks | None) -> _Masked:
        if masks is None or not len(masks.ids):
            return self._free
        if id(masks) in self._uploaded_masks:
            return self._uploaded_masks[id(masks)]
        n_labels, counts = self._layout.n_labels, None
        ids = card.upload(masks.ids)
        chain = self._free.chain._replace(ids=ids, sets=card.upload(masks.sets))
        if self._learns and not self._edge_features and masks.ids.max() < n_labels:
            pairs = (ids[:-1] * n_labels + ids[1:])[(chain.ends[1:] & OPENS.value) == 0]
            counts = pairs.bincount(minlength=n_labels**2).view(n_labels, n_labels).float()
        masked = _Masked(masks, chain, counts)
        return self._uploaded_masks.setdefault(id(masks), masked) if self._learns else masked

    @card.guarded
    def load(self, weights: torch.Tensor) -> None:
        self._edges = self._edges._replace(weights=weights)
        if self._nodes:
            scores = self._free.chain.scores
            score_tokens(weights, self._node_table, self._sizes, self._nodes, scores)
        if self._learns:
            self._accumulators.zero_()

    def _add_scaled(
        self, chain: Chain, scale: float, out: torch.Tensor, pairs: bool
    ) -> torch.Tensor:
        messages = scaled.pass_messages(chain, self._edges, self._sizes, self._order)
        log_z, pair_weights = posterior.add_marginals(
            chain.bounds, self._sizes, messages, scale, out
        )
        if pairs:
            counts = posterior.count_transitions(self._sizes, messages, pair_weights)
            self._plain_gradient.addcmul_(counts, self._plain_live, value=scale)
        return log_z

    def _expect(self, chain: Chain, scale: float, out: torch.Tensor, pairs: bool) -> F64:
        """Use the scaled method where it applies and is accurate, and log space for the rest."""
        if self._edge_features:
            log_z, remaining = card.empty(len(self._order), dtype=torch.float64), self._order
        else:
            log_z = self._add_scaled(chain, scale, out, pairs)
            host_log_z = card.download(log_z)
            if not np.isnan(host_log_z).any():
                return host_log_z
            remaining = card.upload(np.flatnonzero(np.isnan(host_log_z)))
        scoring = chain, self._edges, self._sizes
        logs = exact.add_marginals(*scoring, remaining, scale, out, log_z)
        if pairs:
            for plan in filter(None, (self._transition_sums, self._edge_sums)):
                exact.add_pairs(*scoring, logs, plan, scale, self._edge_gradient)
        return card.download(log_z)

    @card.guarded
    def expect(self, masks: Masks | None, scale: float) -> F64:
        _, chain, counts = self._with_masks(masks)
        scale = float(scale)  # Triton would compile the kernels again for an integer.
        if counts is None:
            return self._expect(chain, scale, self._residuals, pairs=True)
        weights = self._edges.weights
        log_z = paths.add_given_path(chain, weights, self._sizes, scale, self._residuals)
        self._plain_gradient.addcmul_(counts, self._plain_live, value=scale)
        return card.download(log_z)

    @card.guarded
    def covary(self, direction: Direction) -> F64:
        scoring, out = (self._free.chain, self._edges, self._sizes), self._residuals
        log_z = card.empty(len(self._order), dtype=torch.float64)
        logs = exact.add_marginals(*scoring, self._order, 0.0, out, log_z)
        tangent, means = covariance.add_changes(*scoring, logs, direction, out)
        for plan in filter(None, (self._transition_sums, self._edge_sums)):
            exact.add_pairs(*scoring, logs, plan, 1.0, self._edge_gradient, tangent)
        return card.download(torch.stack((log_z, means), dim=1))

    @card.guarded
    def gradient(self, out: torch.Tensor) -> None:
        nodes, plan = self._layout.nodes, self._node_sums
        # No kernel writes the rows of features that do not occur in the batch.
        if plan is None or plan.n_features < nodes.n_rows:
            out[nodes.offset : nodes.end].zero_()
        if plan:
            gradient.finish_sums(plan, self._residuals, self._node_table, self._sizes, out)
        out[: nodes.offset].copy_(self._edge_gradient)

    @card.guarded
    def marginals_on_card(self, masks: Masks | None) -> tuple[torch.Tensor, F64]:
        chain = self._with_masks(masks).chain
        marginals = torch.zeros_like(chain.scores)
        log_z = self._expect(chain, 1.0, marginals, pairs=False)
        return marginals.clamp_(max=1), log_z

    def marginals(self, masks: Masks | None) -> tuple[F32, F64]:
        marginals, log_z = self.marginals_on_card(masks)
        return card.download(marginals), log_z

    @card.guarded
    def best_path_on_card(self, masks: Masks | None) -> tuple[torch.Tensor, torch.Tensor]:
        return paths.best_path(self._with_masks(masks).chain, self._edges, self._sizes, self._order)

    def best_paths(self, masks: Masks | None, count: int) -> Paths:
        if count > 1:
            return self.on_host().best_paths(masks, count)
        labels, scores = self.best_path_on_card(masks)
        return Paths(card.download(labels)[None], card.download(scores)[None])

    def window_probabilities(self, masks: Masks | None, wanted: Windows) -> F64:
        return self.on_host().window_probabilities(masks, wanted)

    @card.guarded
    def on_host(self) -> CpuLattice:
        """Return an equivalent `CpuLattice`, for the operations that have no GPU kernel.

        Each token gets one feature of its own, whose weights are the scores computed on the GPU.
        """
        n_tokens = self._n_tokens
        n_labels = self._layout.n_labels
        offset = self._layout.nodes.offset
        table = dense_table(n_tokens, n_labels)._replace(offset=offset)
        layout = self._layout._replace(nodes=table)
        weights = aligned_zeros(layout.size)
        weights[:offset] = card.download(self._edges.weights[:offset])
        weights[offset : table.end] = card.download(self._free.chain.scores[:, :n_labels]).ravel()
        identity = Features(np.arange(n_tokens + 1), np.arange(n_tokens, dtype=np.int32), NO_VALUES)
        lattice = CpuLattice(self._batch._replace(nodes=identity), layout, self._threads)
        lattice.load(weights)
        return lattice
