"""What scores a label and a pair of labels, as the kernels see it."""

import math
from typing import NamedTuple

import torch
import triton.language as tl

from fewlabel.lattice.gpu.launch import helper
from fewlabel.lattice.gpu.tables import CardFeatures, CardTable, Sizes, bounded, read_rows

NEVER = tl.constexpr(-math.inf)
# The bits of `Chain.ends`.
OPENS, CLOSES = tl.constexpr(1), tl.constexpr(2)


class Chain(NamedTuple):
    """The labels of a batch under masks; with no `ids`, every label is allowed."""

    bounds: torch.Tensor
    ends: torch.Tensor  # For each token, whether it opens and whether it closes its sequence.
    scores: torch.Tensor
    moves: torch.Tensor
    ids: torch.Tensor | None
    sets: torch.Tensor | None


class Edges(NamedTuple):
    """What scores a pair of labels."""

    weights: torch.Tensor
    table: CardTable
    features: CardFeatures  # Every field is None if there are no edge features.


@helper
def finite(top: tl.tensor) -> tl.tensor:
    """A maximum that is safe to subtract, even where nothing was allowed."""
    return tl.where(top > NEVER, top, 0.0)


@helper
def allowed_scores(chain: Chain, sizes: Sizes, t: tl.tensor, j: tl.tensor) -> tl.tensor:
    """Scores, with -inf for what a token's mask or its place in the sequence rules out."""
    inside, ends = j < sizes.width, tl.load(chain.ends + t).to(tl.int32)
    allowed = tl.load(chain.scores + t * sizes.width + j, inside, 0.0)
    if chain.ids is not None:
        mask = tl.load(chain.ids + t).to(tl.int64)
        allowed += tl.load(chain.sets + mask * sizes.width + j, inside, 0.0)
    opening = chain.moves + sizes.n_labels * sizes.width + j
    allowed += tl.where((ends & OPENS) != 0, tl.load(opening, inside, 0.0), 0.0)
    allowed += tl.where((ends & CLOSES) != 0, tl.load(opening + sizes.width, inside, 0.0), 0.0)
    return tl.where(j < sizes.n_labels, allowed, NEVER)


@helper
def plain_transitions(
    chain: Chain, edges: Edges, sizes: Sizes, i: tl.tensor, j: tl.tensor
) -> tl.tensor:
    """[i, j], with -inf for forbidden moves."""
    real = i < sizes.n_labels
    inside = real[:, None] & (j < sizes.width)[None, :]
    moves = tl.load(chain.moves + i[:, None] * sizes.width + j[None, :], inside, NEVER)
    return moves + bounded(read_rows(edges.weights, edges.table, sizes, i.to(tl.int64), real, j))


@helper
def transitions(
    chain: Chain, edges: Edges, sizes: Sizes, t: tl.tensor, i: tl.tensor, j: tl.tensor
) -> tl.tensor:
    """[i, j]: the scores of the step into token t."""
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
        scores = tl.where(plain > NEVER, scores, NEVER)
    return scores
