"""Forward-backward in float64 log space. It is slow, but accurate for any weights and masks.

The backward pass computes

    logs[t, j] = score[t, j] + log sum_k exp(transition[j, k] + logs[t + 1, k])

and subtracts each row's maximum, so that precision does not fall with length. The posterior is then
a Markov chain, which the forward pass follows in ordinary probabilities:

    p(y[t] = j | y[t - 1] = i) = softmax_j(transition[i, j] + logs[t, j])
"""

import math

import numpy as np

from fewlabel.lattice.cpu.chain import (
    PAIRS,
    SCORES,
    Chain,
    allowed_score,
    has_edges,
    load_transitions,
    mask_of,
)
from fewlabel.lattice.types import Masks
from fewlabel.runtime.arrays import F32, F64
from fewlabel.runtime.jit import NO, helper


@helper
def _max_and_sum_exp(logs: F64, scores: F32) -> tuple[float, float]:
    """Return the maximum m of `logs + scores`, and the sum of exp(logs + scores - m)."""
    best, mass = -np.inf, 0.0
    for j in range(len(logs)):
        best = max(best, logs[j] + scores[j])
    for j in range(len(logs)):
        if logs[j] + scores[j] > -np.inf:
            mass += math.exp(min(logs[j] + scores[j] - best, 0.0))
    return best, mass


@helper
def log_backward(chain: Chain, scores: F32, masks: Masks, first: int, logs: F64) -> float:
    """Run the backward pass into `logs`. Return log Z, or -inf if no path is allowed.

    Row 0 is normalised, so it holds the log marginals of the first token.
    """
    n_labels, length = chain.table.n_labels, len(scores)
    log_z = 0.0
    for t in range(length - 1, -1, -1):
        if has_edges(chain) and t + 1 < length:
            load_transitions(chain, first + t + 1, NO)
        mask, top = mask_of(masks, first + t, n_labels), -np.inf
        for j in range(n_labels):
            logs[t, j] = allowed_score(scores, t, j, masks.sets, mask, chain.moves)
            if t + 1 < length and logs[t, j] > -np.inf:
                best, mass = _max_and_sum_exp(logs[t + 1], chain.matrices[SCORES, j])
                logs[t, j] += best + math.log(mass)
            top = max(top, logs[t, j])
        if top == -np.inf:
            return top
        for j in range(n_labels):
            logs[t, j] -= top
        log_z += top
    mass = 0.0
    for j in range(n_labels):
        mass += math.exp(logs[0, j])
    for j in range(n_labels):
        logs[0, j] -= math.log(mass)
    return log_z + math.log(mass)


@helper
def walk_forward(chain: Chain, token: int, logs: F64, rows: F64) -> None:
    """Advance the marginals in `rows[0]` to `token`, and write the pair marginals to PAIRS.

    `logs` is that token's row from `log_backward`, and `rows[1]` is scratch space.
    """
    if has_edges(chain):
        load_transitions(chain, token, NO)
    scores, pairs = chain.matrices[SCORES], chain.matrices[PAIRS]
    for j in range(len(logs)):
        rows[1, j] = 0
    for i in range(len(logs)):
        best, mass = _max_and_sum_exp(logs, scores[i]) if rows[0, i] > 0 else (0.0, 0.0)
        for j in range(len(logs)):
            pair = 0.0
            if mass > 0:
                pair = rows[0, i] * math.exp(min(logs[j] + scores[i, j] - best, 0.0)) / mass
            pairs[i, j] = pair
            rows[1, j] += pair
    for j in range(len(logs)):
        rows[0, j] = rows[1, j]
