"""The lattice interface on the card: it holds a batch there and launches the kernels."""

import functools
from typing import NamedTuple

import numpy as np
import torch

from fewlabel.lattice.cpu.lattice import CpuLattice
from fewlabel.lattice.gpu import card, covariance, exact, gradient, paths, posterior, scaled
from fewlabel.lattice.gpu.chain import CLOSES, OPENS, Chain, Edges
from fewlabel.lattice.gpu.tables import (
    CardFeatures,
    CardTable,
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
    """The most that a lattice holds on the card at one time, its weights aside."""
    n_tokens, width = int(batch.bounds[-1]), padded(layout.n_labels)
    arrays = (*batch.nodes, *batch.edges, *layout.nodes[3:], *layout.edges[3:], batch.bounds)
    held = sum(array.nbytes for array in arrays) + 32 * len(batch.bounds) + 64 * width**2
    held += n_tokens * (8 * width + 48)  # Scores, and marginals or residuals.
    passing = 16 * n_tokens * width  # The exact way's logarithms outweigh the scaled messages.
    if learns:
        entries = len(batch.nodes.rows) + len(batch.edges.rows)
        features = min(entries, layout.nodes.n_rows + layout.edges.n_rows)
        held += 9 * entries + 24 * features + 4 * layout.nodes.offset
        rows = len(batch.nodes.rows) + (len(batch.edges.rows) + n_tokens) * layout.n_labels
        partials = min(gradient.MOST_PARTIALS, 2 * rows * width // gradient.RUN)
        passing = max(passing + 5 * partials, 36 * entries + 96 * features)  # Or, the sorting.
    return held + passing


class _PlacedLayout(NamedTuple):
    layout: Layout
    nodes: CardTable
    edges: CardTable
    moves: torch.Tensor


_last_layout: _PlacedLayout | None = None


def _place_layout(layout: Layout) -> _PlacedLayout:
    """Tagging makes a lattice for each batch, so the last model's tables are kept."""
    global _last_layout
    placed = _last_layout
    if placed is None or placed.layout is not layout:
        tables = place_table(layout.nodes), place_table(layout.edges)
        placed = _last_layout = _PlacedLayout(layout, *tables, card.upload(layout.moves))
    return placed


def _mark_ends(bounds: I64) -> U8:
    ends, filled = np.zeros(bounds[-1], np.uint8), np.diff(bounds) > 0
    ends[bounds[:-1][filled]] = OPENS.value
    ends[bounds[1:][filled] - 1] |= CLOSES.value
    return ends


@functools.cache
def _load_sorting() -> None:
    """PyTorch loads each of its kernels on first use, which is no part of the time to optimise."""
    entries = 1 << 13  # Short arrays are sorted by another kernel.
    features = Features(np.array([0, entries]), np.arange(entries, dtype=np.int32), NO_VALUES)
    with counted_as_compiling():
        if placed := place_features(features):
            gradient.plan_sums(features, placed, 0, 1, sizes_for(1))


class _Masked(NamedTuple):
    masks: Masks | None
    chain: Chain
    path_counts: torch.Tensor | None  # [L, L] of transitions, if the masks leave just one path.


class GpuLattice:
    """See `Lattice`. Weights and gradients are tensors on the card.

    A lattice that learns keeps the masks it has used on the card: do not change them in place.
    """

    @card.guarded
    def __init__(
        self, batch: Batch, layout: Layout, threads: int = 1, learns: bool = False
    ) -> None:
        card.require_room(lattice_bytes(batch, layout, learns))
        self._batch, self._layout, self._threads, self._learns = batch, layout, threads, learns
        self._n_tokens, self._sizes = int(batch.bounds[-1]), sizes_for(layout.n_labels)
        _, self._node_table, edge_table, moves = _place_layout(layout)
        self._nodes = place_features(batch.nodes)
        self._edge_features = place_features(batch.edges)
        self._edges = Edges(None, edge_table, self._edge_features or CardFeatures(None, None, None))
        self._node_sums: gradient.Sums | None = None
        self._edge_sums: gradient.Sums | None = None
        if learns:
            self._prepare_to_learn()
        bounds, ends = card.upload(batch.bounds), card.upload(_mark_ends(batch.bounds))
        self._order = bounds.diff().argsort(descending=True, stable=True)
        scores = card.zeros(self._n_tokens, padded(layout.n_labels))
        self._placed: dict[int, _Masked] = {}  # By the identity of the masks, which each holds.
        self._free = _Masked(None, Chain(bounds, ends, scores, moves, None, None), None)

    def _prepare_to_learn(self) -> None:
        batch, layout, n_labels = self._batch, self._layout, self._layout.n_labels
        if layout.edges.dense_rows < n_labels:
            raise ValueError("to learn on the GPU, the plain transitions must be whole rows")
        _load_sorting()
        if self._nodes:
            self._node_sums = gradient.plan_sums(batch.nodes, self._nodes, 0, 1, self._sizes)
        if features := self._edge_features:
            self._edge_sums = gradient.plan_sums(batch.edges, features, 1, n_labels, self._sizes)
        # One array, so that one launch clears both.
        size = layout.nodes.offset
        self._gathered = card.empty(size + self._n_tokens * padded(n_labels))
        self._edge_gradient = self._gathered[:size]
        self._residuals = self._gathered[size:].view(self._n_tokens, padded(n_labels))
        self._plain_gradient = self._gathered[: n_labels**2].view(n_labels, n_labels)
        live = layout.edges.live[: n_labels * padded(n_labels) // 16]
        plain = layout.edges._replace(dense_rows=n_labels, live=live)
        self._plain_live = card.upload(live_flags(plain).astype(np.float32))

    @functools.cached_property
    def _transition_sums(self) -> gradient.Sums:
        return gradient.plan_transitions(self._n_tokens, self._sizes)

    def _under(self, masks: Masks | None) -> _Masked:
        if masks is None or not len(masks.ids):
            return self._free
        if id(masks) in self._placed:
            return self._placed[id(masks)]
        n_labels, counts = self._layout.n_labels, None
        ids = card.upload(masks.ids)
        chain = self._free.chain._replace(ids=ids, sets=card.upload(masks.sets))
        if self._learns and not self._edge_features and masks.ids.max() < n_labels:
            pairs = (ids[:-1] * n_labels + ids[1:])[(chain.ends[1:] & OPENS.value) == 0]
            counts = pairs.bincount(minlength=n_labels**2).view(n_labels, n_labels).float()
        masked = _Masked(masks, chain, counts)
        return self._placed.setdefault(id(masks), masked) if self._learns else masked

    @card.guarded
    def load(self, weights: torch.Tensor) -> None:
        self._edges = self._edges._replace(weights=weights)
        if self._nodes:
            scores = self._free.chain.scores
            score_tokens(weights, self._node_table, self._sizes, self._nodes, scores)
        if self._learns:
            self._gathered.zero_()

    def _add_scaled(
        self, chain: Chain, scale: float, out: torch.Tensor, pairs: bool
    ) -> torch.Tensor:
        messages = scaled.pass_messages(chain, self._edges, self._sizes, self._order)
        log_z, shares = posterior.add_marginals(chain.bounds, self._sizes, messages, scale, out)
        if pairs:
            counts = posterior.count_transitions(self._sizes, messages, shares)
            self._plain_gradient.addcmul_(counts, self._plain_live, value=scale)
        return log_z

    def _expect(self, chain: Chain, scale: float, out: torch.Tensor, pairs: bool) -> F64:
        if self._edge_features:
            log_z, left = card.empty(len(self._order), dtype=torch.float64), self._order
        else:
            log_z = self._add_scaled(chain, scale, out, pairs)
            found = card.download(log_z)
            if not np.isnan(found).any():
                return found
            left = card.upload(np.flatnonzero(np.isnan(found)))
        scoring = chain, self._edges, self._sizes
        logs = exact.add_marginals(*scoring, left, scale, out, log_z)
        if pairs:
            for plan in filter(None, (self._transition_sums, self._edge_sums)):
                exact.add_pairs(*scoring, logs, plan, scale, self._edge_gradient)
        return card.download(log_z)

    @card.guarded
    def expect(self, masks: Masks | None, scale: float) -> F64:
        _, chain, counts = self._under(masks)
        scale = float(scale)  # Triton would compile anew for an integer.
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
        if plan is None or plan.n_features < nodes.n_rows:  # No kernel visits the other rows.
            out[nodes.offset : nodes.end].zero_()
        if plan:
            gradient.finish_sums(plan, self._residuals, self._node_table, self._sizes, out)
        out[: nodes.offset].copy_(self._edge_gradient)

    @card.guarded
    def marginals_on_card(self, masks: Masks | None) -> tuple[torch.Tensor, F64]:
        chain = self._under(masks).chain
        marginals = torch.zeros_like(chain.scores)
        log_z = self._expect(chain, 1.0, marginals, pairs=False)
        return marginals.clamp_(max=1), log_z

    def marginals(self, masks: Masks | None) -> tuple[F32, F64]:
        marginals, log_z = self.marginals_on_card(masks)
        return card.download(marginals), log_z

    @card.guarded
    def best_path_on_card(self, masks: Masks | None) -> tuple[torch.Tensor, torch.Tensor]:
        return paths.best_path(self._under(masks).chain, self._edges, self._sizes, self._order)

    def best_paths(self, masks: Masks | None, count: int) -> Paths:
        if count > 1:
            return self.on_host().best_paths(masks, count)
        labels, scores = self.best_path_on_card(masks)
        return Paths(card.download(labels)[None], card.download(scores)[None])

    def window_probabilities(self, masks: Masks | None, wanted: Windows) -> F64:
        return self.on_host().window_probabilities(masks, wanted)

    @card.guarded
    def on_host(self) -> CpuLattice:
        """The same lattice, in which each token's one feature has the card's scores for weights."""
        n_tokens = self._n_tokens
        n_labels = self._layout.n_labels
        offset = self._layout.nodes.offset
        table = dense_table(n_tokens, n_labels)._replace(offset=offset)
        layout = self._layout._replace(nodes=table)
        weights = aligned_zeros(layout.size)
        weights[:offset] = card.download(self._edges.weights[:offset])
        weights[offset : table.end] = card.download(self._free.chain.scores[:, :n_labels]).ravel()
        own = Features(np.arange(n_tokens + 1), np.arange(n_tokens, dtype=np.int32), NO_VALUES)
        lattice = CpuLattice(self._batch._replace(nodes=own), layout, self._threads)
        lattice.load(weights)
        return lattice
