"""Computes the probability that a range of tokens takes given labels, such as those of a span."""

import math

import numpy as np

from fewlabel.lattice.cpu.chain import FACTORS, Chain, has_edges, load_transitions, start_chain
from fewlabel.lattice.cpu.exact import log_backward, walk_forward
from fewlabel.lattice.cpu.scaled import AHEAD, BACKWARD, FORWARD, Messages, scaled_posterior
from fewlabel.lattice.types import Masks, Windows
from fewlabel.runtime.arrays import F32, F64, I64
from fewlabel.runtime.jit import YES, float32, inline, kernel


@inline
def _store_exact_marginals(chain: Chain, first: int, length: int, messages: Messages) -> None:
    """After `log_backward`, store the marginals in the form that `scaled_posterior` leaves."""
    for t in range(length):
        if t > 0:
            walk_forward(chain, first + t, messages.logs[t], messages.rows)
        for j in range(chain.table.n_labels):
            if t == 0:
                messages.rows[0, j] = math.exp(messages.logs[0, j])
            messages.scaled[FORWARD, t, j] = messages.rows[0, j]
            messages.scaled[AHEAD, t, j] = messages.norms[t] = 1


@inline
def _step_forward(chain: Chain, token: int, t: int, scaled: F32, rows: F64) -> None:
    """Advance the probabilities in `rows[0]` like `walk_forward`, using the scaled messages."""
    n_labels, factors = chain.table.n_labels, chain.matrices[FACTORS]
    if has_edges(chain):
        load_transitions(chain, token, YES)
    for j in range(n_labels):
        rows[1, j] = 0
    for i in range(n_labels):
        weight = rows[0, i] / scaled[AHEAD, t - 1, i]
        for j in range(n_labels if weight > 0 else 0):
            rows[1, j] += weight * factors[i, j]
    for j in range(n_labels):
        rows[0, j] = rows[1, j] * scaled[BACKWARD, t, j]


@kernel
def window_probabilities(
    chain: Chain,
    bounds: I64,
    scores: F32,
    masks: Masks,
    messages: Messages,
    windows: Windows,
    out: F64,
) -> None:
    """Write each window's probability to `out`.

    It starts from the marginals of the window's first token and follows the posterior Markov chain,
    zeroing the labels that the window's masks rule out. The mass that remains is the probability.
    """
    n_labels, scaled = chain.table.n_labels, messages.scaled
    rows, logs = messages.rows, messages.logs
    top = start_chain(chain, float32(0), YES)
    w = 0
    for s in range(len(bounds) - 1):
        first, last = bounds[s], bounds[s + 1]
        if w == len(out) or windows.firsts[w] >= last:
            continue
        log_z = scaled_posterior(chain, top, scores[first:last], masks, first, messages)
        exact = math.isnan(log_z)
        if exact:
            log_z = log_backward(chain, scores[first:last], masks, first, logs)
            _store_exact_marginals(chain, first, last - first, messages)
        while w < len(out) and windows.firsts[w] < last:
            t = windows.firsts[w] - first
            for j in range(n_labels):
                rows[0, j] = scaled[FORWARD, t, j] * scaled[AHEAD, t, j] * messages.norms[t]
            for k in range(windows.bounds[w], windows.bounds[w + 1]):
                if k > windows.bounds[w]:
                    t += 1
                    if exact:
                        walk_forward(chain, first + t, logs[t], rows)
                    else:
                        _step_forward(chain, first + t, t, scaled, rows)
                for j in range(n_labels):
                    if windows.masks.sets[windows.masks.ids[k], j] < 0:
                        rows[0, j] = 0
            mass = 0.0
            for j in range(n_labels if log_z > -np.inf else 0):
                mass += rows[0, j]
            out[w] = min(mass, 1.0)
            w += 1
