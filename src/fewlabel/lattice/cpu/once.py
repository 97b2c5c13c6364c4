"""Viterbi decoding of a document's sequences together, with at most one span of certain types.

A state is a label together with a bit set of the limited types that have occurred so far.
"""

import numpy as np
from numpy.typing import NDArray

from fewlabel.lattice.cpu.chain import (
    SCORES,
    Chain,
    allowed_score,
    has_edges,
    load_transitions,
    mask_of,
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
    """Write the best path for the sequences in `bounds` to `path`. Return its score, or -inf.

    `opens[i, j]` is the bit of the type whose span starts when label j follows label i, and row L
    applies to a sequence's first token. `best` ([2, sets, L]) and the back pointers `back`
    ([tokens, sets, L]) are scratch space.
    """
    n_labels, n_sets, origin = chain.table.n_labels, best.shape[1], bounds[0]
    start_chain(chain, float32(0), NO)
    transitions, before, after = chain.matrices[SCORES], best[0], best[1]
    for seen in range(n_sets):
        for j in range(n_labels):
            before[seen, j] = 0 if seen == 0 and j == 0 else -np.inf
    for s in range(len(bounds) - 1):
        sequence_scores = scores[bounds[s] : bounds[s + 1]]
        for t in range(len(sequence_scores)):
            token = bounds[s] + t
            if t and has_edges(chain):
                load_transitions(chain, token, NO)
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
                score = allowed_score(sequence_scores, t, j, masks.sets, mask, chain.moves)
                for seen in range(n_sets):
                    before[seen, j] = after[seen, j] + score

    score, seen, label = -np.inf, 0, 0
    for final_set in range(n_sets):
        for j in range(n_labels):
            if before[final_set, j] > score:
                score, seen, label = before[final_set, j], final_set, j
    for s in range(len(bounds) - 2 if score > -np.inf else -1, -1, -1):
        for token in range(bounds[s + 1] - 1, bounds[s] - 1, -1):
            path[token], previous = label, back[token - origin, seen, label]
            seen ^= opens[previous if token > bounds[s] else n_labels, label]
            label = previous
    return score
