"""The best paths.

    best[t, j] = score[t, j] + max_i (best[t - 1, i] + transition[i, j])

Each row is kept relative to its maximum, so precision does not fall with length. No pointers are
stored: walking back, each choice is made again for the one label that needs it.

Every further path is a detour from an earlier one (Lawler's partition): the same labels after some
position, another label there, and the best way to reach it. Its loss is known at once from `best`.
"""

from typing import NamedTuple

import numpy as np

from fewlabel.lattice.cpu.chain import (
    SCORES,
    SCORES_BACK,
    Chain,
    allowed_scores,
    has_edges,
    mask_of,
    move_to,
    start_chain,
)
from fewlabel.lattice.types import Masks, Paths
from fewlabel.runtime.arrays import F32, F64, I32, I64, LANES, aligned_zeros, padded
from fewlabel.runtime.jit import NO, float32, helper, inline, kernel, unsigned
from fewlabel.runtime.simd import first_equal, largest, load, maximum, splat, store


class Trellis(NamedTuple):
    """One thread's room for one sequence."""

    best: F32  # [tokens + 1, W]; the last row holds the options at one position.
    losses: F64  # [paths]: how far each candidate falls short of the best path, in rising order.
    detours: I64  # [paths, 3]: the path it leaves, where, and for which label.


def make_trellis(tokens: int, n_labels: int, paths: int) -> Trellis:
    best = aligned_zeros(tokens + 1, padded(n_labels))
    return Trellis(best, np.empty(paths), np.empty((paths, 3), np.int64))


@inline
def _rebase(best: F32, t: int) -> float:
    tops = splat(-np.inf)
    for block in range(0, best.shape[1], LANES):
        tops = maximum(tops, load(best, t, block))
    top = largest(tops)
    for block in range(0, best.shape[1], LANES):
        store(best, t, block, load(best, t, block) - splat(top))
    return top


@helper
def fill_trellis(chain: Chain, scores: F32, masks: Masks, first: int, best: F32) -> float:
    """Fill `best`. Returns the best path's score, or -inf if the masks leave no path."""
    n_labels, transitions = chain.table.n_labels, chain.matrices[SCORES]
    score = 0.0
    for t in range(len(scores)):
        mask = mask_of(masks, first + t, n_labels)
        for block in range(0, best.shape[1], LANES):
            store(best, t, block, allowed_scores(scores, t, block, masks.sets, mask, chain.moves))
        score += _rebase(best, t)  # First alone, lest a huge score swamp what came before.
        if t > 0:
            if has_edges(chain):
                move_to(chain, first + t, NO)
            before = unsigned(t - 1)
            for block in range(0, best.shape[1], LANES):
                even = odd = splat(-np.inf)
                for i in range(0, n_labels, 2):  # Past the last label, `best` is -inf.
                    reached = splat(best[before, unsigned(i)])
                    even = maximum(even, reached + load(transitions, i, block))
                    reached = splat(best[before, unsigned(i + 1)])
                    odd = maximum(odd, reached + load(transitions, i + 1, block))
                store(best, t, block, load(best, t, block) + maximum(even, odd))
            score += _rebase(best, t)
        if not score > -np.inf:
            return -np.inf
    return score


@inline
def _list_options(chain: Chain, first: int, t: int, path: I32, best: F32) -> None:
    """Put in the last row how far each label at t falls short, given the labels after t."""
    options, follows = len(best) - 1, t + 1 < len(path)
    if follows and has_edges(chain):
        move_to(chain, first + t + 1, NO)
    for block in range(0, best.shape[1], LANES):
        reached = load(best, t, block)
        if follows:
            reached += load(chain.matrices[SCORES_BACK], path[t + 1], block)
        store(best, options, block, reached)
    _rebase(best, options)


@helper
def walk_back(chain: Chain, first: int, end: int, path: I32, best: F32) -> None:
    """Fill `path[:end]` with the best way to reach the rest of it."""
    for t in range(end - 1, -1, -1):
        _list_options(chain, first, t, path, best)
        label = 0
        for block in range(best.shape[1] - LANES, -1, -LANES):
            lane = first_equal(load(best, len(best) - 1, block), splat(0))
            label = block + lane if lane < LANES else label
        path[t] = label


@helper
def _offer_detours(
    chain: Chain, first: int, rank: int, end: int, path: I32, trellis: Trellis
) -> None:
    """Add the detours from a path before position `end` to the candidates, if they are good."""
    losses, detours = trellis.losses, trellis.detours
    for t in range(end):
        _list_options(chain, first, t, path, trellis.best)
        for label in range(chain.table.n_labels):
            loss = losses[rank] - trellis.best[len(trellis.best) - 1, label]
            place = len(losses) - 1
            if loss < losses[place] and label != path[t]:
                while losses[place - 1] > loss:
                    losses[place] = losses[place - 1]
                    for field in range(3):
                        detours[place, field] = detours[place - 1, field]
                    place -= 1
                losses[place] = loss
                detours[place, 0], detours[place, 1], detours[place, 2] = rank, t, label


@kernel
def best_paths(
    chain: Chain, bounds: I64, scores: F32, masks: Masks, trellis: Trellis, offset: int, out: Paths
) -> None:
    """Fill `out`, in which these sequences start at number `offset`."""
    start_chain(chain, float32(0), NO)
    losses, count = trellis.losses, len(trellis.losses)
    for s in range(len(bounds) - 1):
        first, last = bounds[s], bounds[s + 1]
        score = fill_trellis(chain, scores[first:last], masks, first, trellis.best)
        for rank in range(count):
            losses[rank] = 0 if rank == 0 else np.inf
        for rank in range(count):
            out.scores[rank, offset + s] = score - losses[rank]
            if score == -np.inf or losses[rank] == np.inf:
                continue
            path, end = out.labels[rank][first:last], last - first
            if rank > 0:
                parent, end = trellis.detours[rank, 0], trellis.detours[rank, 1]
                for t in range(end + 1, len(path)):
                    path[t] = out.labels[parent, first + t]
                path[end] = trellis.detours[rank, 2]
            walk_back(chain, first, end, path, trellis.best)
            if rank + 1 < count:
                _offer_detours(chain, first, rank, end, path, trellis)
