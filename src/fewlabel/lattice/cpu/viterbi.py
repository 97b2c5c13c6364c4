"""Viterbi decoding, and the n best paths.

    best[t, j] = score[t, j] + max_i (best[t - 1, i] + transition[i, j])

Each row's maximum is subtracted, so that precision does not fall with length. No back pointers are
stored: the backtrace recomputes the argmax for the one label that it needs at each position.

Each further path is a detour from an earlier one (Lawler's partition). It keeps that path's labels
after some position, takes a different label there, and reaches it by the best prefix. Its loss in
score can be read directly from `best`.
"""

from typing import NamedTuple

import numpy as np

from fewlabel.lattice.cpu.chain import (
    SCORES,
    SCORES_BACK,
    Chain,
    allowed_scores,
    has_edges,
    load_transitions,
    mask_of,
    start_chain,
)
from fewlabel.lattice.types import Masks, Paths
from fewlabel.runtime.arrays import F32, F64, I32, I64, LANES, aligned_zeros, padded
from fewlabel.runtime.jit import NO, float32, helper, inline, kernel, unsigned
from fewlabel.runtime.simd import first_equal, largest, load, maximum, splat, store


class Trellis(NamedTuple):
    """One thread's scratch space for decoding one sequence."""

    best: F32  # [tokens + 1, W]. The last row is scratch space for `_score_alternatives`.
    losses: F64  # [paths]: each candidate's score below the best path's, in ascending order.
    detours: I64  # [paths, 3]: each candidate's parent path, position and label.


def make_trellis(tokens: int, n_labels: int, paths: int) -> Trellis:
    best = aligned_zeros(tokens + 1, padded(n_labels))
    return Trellis(best, np.empty(paths), np.empty((paths, 3), np.int64))


@inline
def _subtract_max(best: F32, t: int) -> float:
    tops = splat(-np.inf)
    for block in range(0, best.shape[1], LANES):
        tops = maximum(tops, load(best, t, block))
    top = largest(tops)
    for block in range(0, best.shape[1], LANES):
        store(best, t, block, load(best, t, block) - splat(top))
    return top


@helper
def fill_trellis(chain: Chain, scores: F32, masks: Masks, first: int, best: F32) -> float:
    """Run the Viterbi recurrence into `best`. Return the best score, or -inf with no legal path."""
    n_labels, transitions = chain.table.n_labels, chain.matrices[SCORES]
    score = 0.0
    for t in range(len(scores)):
        mask = mask_of(masks, first + t, n_labels)
        for block in range(0, best.shape[1], LANES):
            store(best, t, block, allowed_scores(scores, t, block, masks.sets, mask, chain.moves))
        # Normalise the emissions first, or a huge one would round away the path scores.
        score += _subtract_max(best, t)
        if t > 0:
            if has_edges(chain):
                load_transitions(chain, first + t, NO)
            before = unsigned(t - 1)
            for block in range(0, best.shape[1], LANES):
                even = odd = splat(-np.inf)
                for i in range(0, n_labels, 2):  # Past the last label, `best` is -inf.
                    reached = splat(best[before, unsigned(i)])
                    even = maximum(even, reached + load(transitions, i, block))
                    reached = splat(best[before, unsigned(i + 1)])
                    odd = maximum(odd, reached + load(transitions, i + 1, block))
                store(best, t, block, load(best, t, block) + maximum(even, odd))
            score += _subtract_max(best, t)
        if not score > -np.inf:
            return -np.inf
    return score


@inline
def _score_alternatives(chain: Chain, first: int, t: int, path: I32, best: F32) -> None:
    """Write to the last row of `best` each label's relative score at t, given the path after t."""
    last_row, follows = len(best) - 1, t + 1 < len(path)
    if follows and has_edges(chain):
        load_transitions(chain, first + t + 1, NO)
    for block in range(0, best.shape[1], LANES):
        reached = load(best, t, block)
        if follows:
            reached += load(chain.matrices[SCORES_BACK], path[t + 1], block)
        store(best, last_row, block, reached)
    _subtract_max(best, last_row)


@helper
def walk_back(chain: Chain, first: int, end: int, path: I32, best: F32) -> None:
    """Backtrace: fill `path[:end]` with the best prefix for the labels in `path[end:]`."""
    for t in range(end - 1, -1, -1):
        _score_alternatives(chain, first, t, path, best)
        label = 0
        for block in range(best.shape[1] - LANES, -1, -LANES):
            lane = first_equal(load(best, len(best) - 1, block), splat(0))
            label = block + lane if lane < LANES else label
        path[t] = label


@helper
def _add_detours(
    chain: Chain, first: int, rank: int, end: int, path: I32, trellis: Trellis
) -> None:
    """Insert path `rank`'s detours before position `end` into the sorted list of candidates."""
    losses, detours = trellis.losses, trellis.detours
    for t in range(end):
        _score_alternatives(chain, first, t, path, trellis.best)
        for label in range(chain.table.n_labels):
            loss = losses[rank] - trellis.best[len(trellis.best) - 1, label]
            slot = len(losses) - 1
            if loss < losses[slot] and label != path[t]:
                while losses[slot - 1] > loss:
                    losses[slot] = losses[slot - 1]
                    for field in range(3):
                        detours[slot, field] = detours[slot - 1, field]
                    slot -= 1
                losses[slot] = loss
                detours[slot, 0], detours[slot, 1], detours[slot, 2] = rank, t, label


@kernel
def best_paths(
    chain: Chain, bounds: I64, scores: F32, masks: Masks, trellis: Trellis, offset: int, out: Paths
) -> None:
    """Write each sequence's best paths to `out`, where the first sequence has index `offset`."""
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
                _add_detours(chain, first, rank, end, path, trellis)
