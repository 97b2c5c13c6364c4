"""Viterbi for a record in which some types of span may open at most once.

The state is a label and the set of those types that have opened so far, as bits.
"""

import numpy as np
from numpy.typing import NDArray

from fewlabel.lattice.cpu.chain import (
    SCORES,
    Chain,
    allowed_score,
    has_edges,
    mask_of,
    move_to,
    start_chain,
)
from fewlabel.lattice.types import Masks
from fewlabel.runtime.arrays import F32, F64, I32, I64
from fewlabel.runtime.jit import NO, float32, kernel


@kernel
def best_path_once(
    chain: Chain,
    bounds: I64,
    scores: F32,
    masks: Masks,
    opens: I64,
    best: F64,
    back: NDArray[np.int16],
    path: I32,
) -> float:
    """Fill the part of `path` that the sequences in `bounds` cover. Returns its score, or -inf.

    `opens[i, j]` is the bit of the type that label j opens after label i, and row L serves a
    sequence's first token. `best` is [2, sets, L] and `back` is [tokens, sets, L].
    """
    n_labels, n_sets, origin = chain.table.n_labels, best.shape[1], bounds[0]
    start_chain(chain, float32(0), NO)
    transitions, before, after = chain.matrices[SCORES], best[0], best[1]
    for seen in range(n_sets):
        for j in range(n_labels):
            before[seen, j] = 0 if seen == 0 and j == 0 else -np.inf
    for s in range(len(bounds) - 1):
        own = scores[bounds[s] : bounds[s + 1]]
        for t in range(len(own)):
            token = bounds[s] + t
            if t and has_edges(chain):
                move_to(chain, token, NO)
            for seen in range(n_sets):
                for j in range(n_labels):
                    after[seen, j] = -np.inf
            for seen in range(n_sets):
                for i in range(n_labels):
                    for j in range(n_labels if before[seen, i] > -np.inf else 0):
                        bit = opens[i if t else n_labels, j]
                        reached = before[seen, i] + (transitions[i, j] if t else 0.0)
                        if not seen & bit and reached > after[seen | bit, j]:
                            after[seen | bit, j], back[token - origin, seen | bit, j] = reached, i
            mask = mask_of(masks, token, n_labels)
            for j in range(n_labels):
                score = allowed_score(own, t, j, masks.sets, mask, chain.moves)
                for seen in range(n_sets):
                    before[seen, j] = after[seen, j] + score

    score, seen, label = -np.inf, 0, 0
    for each in range(n_sets):
        for j in range(n_labels):
            if before[each, j] > score:
                score, seen, label = before[each, j], each, j
    for s in range(len(bounds) - 2 if score > -np.inf else -1, -1, -1):
        for token in range(bounds[s + 1] - 1, bounds[s] - 1, -1):
            path[token], previous = label, back[token - origin, seen, label]
            seen ^= opens[previous if token > bounds[s] else n_labels, label]
            label = previous
    return score
