"""Viterbi decoding, and the score of a fully labelled path, with one program for each sequence.

    best[t, j] = score[t, j] + max_i (best[t - 1, i] + transition[i, j])

As on the CPU, each row's maximum is subtracted, so that precision does not fall with length.
"""

import torch
import triton.language as tl

from fewlabel.lattice.gpu import card
from fewlabel.lattice.gpu.chain import NEG_INF, Chain, Edges, allowed_scores, finite, transitions
from fewlabel.lattice.gpu.launch import Kernel
from fewlabel.lattice.gpu.tables import Sizes, bounded

_TOKENS = tl.constexpr(32)


@Kernel
def _viterbi(
    chain: Chain,
    edges: Edges,
    sizes: Sizes,
    order: tl.tensor,
    best: tl.tensor,
    pointers: tl.tensor,
    labels: tl.tensor,
    path_scores: tl.tensor,
) -> None:
    s = tl.load(order + tl.program_id(0))
    first, end = tl.load(chain.bounds + s), tl.load(chain.bounds + s + 1)
    lanes = tl.arange(0, sizes.tile)
    score = tl.full((), 0, tl.float64)
    shift, label = tl.full((), 0, tl.float32), tl.full((), 0, tl.int32)
    for k in range(end - first):
        t = first + k
        # Normalise the emissions first, or a huge one would round away the path scores.
        top_emission = tl.full((), NEG_INF, tl.float32)
        for column in range(0, sizes.width, sizes.tile):
            top_emission = tl.maximum(
                top_emission, tl.max(allowed_scores(chain, sizes, t, column + lanes))
            )
        top = tl.full((), NEG_INF, tl.float32)
        for column in range(0, sizes.width, sizes.tile):
            j = column + lanes
            reached = tl.full((sizes.tile,), 0, tl.float32)
            if k > 0:
                reached += NEG_INF
                origins = tl.full((sizes.tile,), 0, tl.int32)
                for row in range(0, sizes.width, sizes.tile):
                    i = row + lanes
                    before = tl.load(best + (t - 1) * sizes.width + i, i < sizes.width, NEG_INF)
                    steps = (before - shift)[:, None] + transitions(chain, edges, sizes, t, i, j)
                    best_step, origin = tl.max(steps, 0, return_indices=True)
                    origins = tl.where(best_step > reached, row + origin, origins)
                    reached = tl.maximum(reached, best_step)
                tl.store(pointers + t * sizes.width + j, origins.to(tl.int16), j < sizes.width)
            reached += allowed_scores(chain, sizes, t, j) - finite(top_emission)
            tl.store(best + t * sizes.width + j, reached, j < sizes.width)
            highest, lane = tl.max(reached, 0, return_indices=True)
            label = tl.where(highest > top, column + lane, label)
            top = tl.maximum(top, highest)
        score += top_emission.to(tl.float64) + top.to(tl.float64)
        shift = finite(top)
        tl.debug_barrier()
    tl.store(path_scores + s, score)
    for back in range(tl.where(score > NEG_INF, end - first, 0)):
        t = end - 1 - back
        tl.store(labels + t, label)
        label = tl.load(pointers + t * sizes.width + label, t > first, 0).to(tl.int32)


def best_path(
    chain: Chain, edges: Edges, sizes: Sizes, order: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each token's best label and each sequence's score. Ties go to the lower label."""
    shape = chain.scores.shape
    best, pointers = card.empty(*shape), card.empty(*shape, dtype=torch.int16)
    labels = card.zeros(shape[0], dtype=torch.int32)
    scores = card.empty(len(order), dtype=torch.float64)
    # With a single warp, the barrier at each step costs almost nothing.
    _viterbi((len(order),), chain, edges, sizes, order, best, pointers, labels, scores, warps=1)
    return labels, scores


@Kernel
def _add_given(
    chain: Chain, weights: tl.tensor, sizes: Sizes, scale: float, out: tl.tensor, log_z: tl.tensor
) -> None:
    s = tl.program_id(0)
    first, end = tl.load(chain.bounds + s), tl.load(chain.bounds + s + 1)
    sums = tl.full((_TOKENS,), 0, tl.float64)
    for start in range(0, end - first, _TOKENS):
        position = first + start + tl.arange(0, _TOKENS)
        t, inside = tl.minimum(position, end - 1), position < end
        follows = inside & (t > first)
        i, j = tl.load(chain.ids + t - 1, follows, 0), tl.load(chain.ids + t)
        sums += tl.where(inside, allowed_scores(chain, sizes, t, j), 0.0).to(tl.float64)
        step = bounded(tl.load(weights + i * sizes.n_labels + j, follows, 0.0))
        sums += (step + tl.load(chain.moves + i * sizes.width + j, follows, 0.0)).to(tl.float64)
        cells = out + t * sizes.width + j
        tl.store(cells, tl.load(cells, inside, 0.0) + scale, inside)
    tl.store(log_z + s, tl.sum(sums))


def add_given_path(
    chain: Chain, weights: torch.Tensor, sizes: Sizes, scale: float, out: torch.Tensor
) -> torch.Tensor:
    """Add `scale` to `out` at each token's given label, and return each sequence's score.

    The masks must allow exactly one label per token, and there must be no edge features.
    """
    log_z = card.empty(len(chain.bounds) - 1, dtype=torch.float64)
    _add_given((len(log_z),), chain, weights, sizes, scale, out, log_z, warps=1)
    return log_z
