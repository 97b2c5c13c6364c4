"""Triton helpers that compute the scores of labels and of transitions."""

import math
from typing import NamedTuple

import torch
import triton.language as tl

from fewlabel.lattice.gpu.launch import helper
from fewlabel.lattice.gpu.tables import GpuFeatures, GpuTable, Sizes, bounded, read_rows

NEG_INF = tl.constexpr(-math.inf)
# The bits of `Chain.ends`.
OPENS, CLOSES = tl.constexpr(1), tl.constexpr(2)


class Chain(NamedTuple):
    """A batch's token scores and label masks. If `ids` is None, every label is allowed."""

    bounds: torch.Tensor
    ends: torch.Tensor  # For each token, whether it starts (OPENS) or ends (CLOSES) its sequence.
    scores: torch.Tensor
    moves: torch.Tensor
    ids: torch.Tensor | None
    sets: torch.Tensor | None


class Edges(NamedTuple):
    """The weights and features that score transitions."""

    weights: torch.Tensor
    table: GpuTable
    features: GpuFeatures  # Every field is None if there are no edge features.


@helper
def finite(top: tl.tensor) -> tl.tensor:
    """Replace -inf with 0, so that subtracting a maximum never gives NaN."""
    return tl.where(top > NEG_INF, top, 0.0)


@helper
def allowed_scores(chain: Chain, sizes: Sizes, t: tl.tensor, j: tl.tensor) -> tl.tensor:
    """Return token t's scores, with -inf for labels that its mask or position rules out."""
    inside, ends = j < sizes.width, tl.load(chain.ends + t).to(tl.int32)
    allowed = tl.load(chain.scores + t * sizes.width + j, inside, 0.0)
    if chain.ids is not None:
        mask = tl.load(chain.ids + t).to(tl.int64)
        allowed += tl.load(chain.sets + mask * sizes.width + j, inside, 0.0)
    opening = chain.moves + sizes.n_labels * sizes.width + j
    allowed += tl.where((ends & OPENS) != 0, tl.load(opening, inside, 0.0), 0.0)
    allowed += tl.where((ends & CLOSES) != 0, tl.load(opening + sizes.width, inside, 0.0), 0.0)
    return tl.where(j < sizes.n_labels, allowed, NEG_INF)


@helper
def plain_transitions(
    chain: Chain, edges: Edges, sizes: Sizes, i: tl.tensor, j: tl.tensor
) -> tl.tensor:
    """Return the [i, j] tile of plain transition scores, with -inf for illegal transitions."""
    real = i < sizes.n_labels
    inside = real[:, None] & (j < sizes.width)[None, :]
    moves = tl.load(chain.moves + i[:, None] * sizes.width + j[None, :], inside, NEG_INF)
    return moves + bounded(read_rows(edges.weights, edges.table, sizes, i.to(tl.int64), real, j))


@helper
def transitions(
    chain: Chain, edges: Edges, sizes: Sizes, t: tl.tensor, i: tl.tensor, j: tl.tensor
) -> tl.tensor:
    """Return the [i, j] tile of scores for the transition into token t, with edge features."""
    plain = plain_transitions(chain, edges, sizes, i, j)
    scores = plain
    if edges.features.starts is not None:
        low = tl.load(edges.features.starts + t)
        for k in range(tl.load(edges.features.starts + t + 1) - low):
            rows = (tl.load(edges.features.rows + low + k).to(tl.int64) + 1) * sizes.n_labels + i
            part = read_rows(edges.weights, edges.table, sizes, rows, i < sizes.n_labels, j)
            if edges.features.amounts is not None:
                part *= tl.load(edges.features.amounts + low + k)
            scores = bounded(scores + part)
        scores = tl.where(plain > NEG_INF, scores, NEG_INF)
    return scores
