"""The kernel of the online learners: perceptron, passive-aggressive, AROW and MIRA.

Each decodes a sequence and, if the result is wrong, adds a multiple of D to the weights. D is the
gold path's feature counts minus the predicted path's. The learners differ in the multiple, which
depends on the number of wrong tokens and on the margin (predicted score minus gold score).
"""

import math
from typing import NamedTuple

import numpy as np

from fewlabel.lattice.cpu.chain import Chain, has_edges, start_chain
from fewlabel.lattice.cpu.tables import locate, score_tokens, value_at
from fewlabel.lattice.cpu.viterbi import fill_trellis, walk_back
from fewlabel.lattice.types import Batch, Masks, Table
from fewlabel.runtime.arrays import F32, F64, I32, I64
from fewlabel.runtime.jit import NO, float32, helper, inline, int64, kernel

PERCEPTRON, PASSIVE_AGGRESSIVE, AROW, MIRA = range(4)
# Indices into the totals that a pass accumulates.
LOSS, WRONG_TOKENS, WRONG_SEQUENCES, VISITED, CAPPED, VIOLATION = range(6)


class Rule(NamedTuple):
    """An update rule and its hyperparameters."""

    learner: int
    c: float = 1.0  # Caps each step (PA-I), damps it (PA-II), or caps a sequence's total (MIRA).
    pa_type: int = 1
    error_sensitive: bool = True
    gamma: float = 1.0  # AROW's regularisation parameter.
    # A sequence is skipped once it is decoded correctly this many times in a row.
    patience: int = 2**62


class LearnerState(NamedTuple):
    """The state that a learner keeps between passes, apart from the weights."""

    moments: F64  # For averaging: the sum of each update times its step number. May be empty.
    variances: F32  # For AROW: each weight's variance. Otherwise empty.
    streaks: I64  # For each sequence, how many times in a row it was decoded correctly.
    step_sums: F64  # For each sequence, the sum of its step sizes.


class Workspace(NamedTuple):
    """Scratch space for one sequence."""

    scores: F32
    best: F32
    path: I32
    difference: F32  # D as a dense vector. It is all 0 between sequences.
    indices: I64  # With `amounts`, D as a sparse vector.
    amounts: F32


@inline
def _add_difference(
    table: Table, row: int, label: int, amount: float, scratch: Workspace, touched: int
) -> int:
    index = locate(table, row, label)
    if index < 0:
        return touched
    scratch.difference[index] += amount
    scratch.indices[touched] = index
    return touched + 1


@helper
def _find_difference(
    chain: Chain, nodes: Table, batch: Batch, first: int, gold: I32, scratch: Workspace
) -> int:
    """Write D to the workspace's `indices` and `amounts`, and return the number of entries."""
    path, features, edges, touched = scratch.path, batch.nodes, chain.edges, 0
    for t in range(len(gold)):
        wrong = path[t] != gold[t]
        if not wrong and (t == 0 or path[t - 1] == gold[t - 1]):
            continue
        for labels, sign in ((gold, 1.0), (path, -1.0)):
            j = int64(labels[t])
            for k in range(features.starts[first + t], features.starts[first + t + wrong]):
                row, amount = int64(features.rows[k]), sign * value_at(features, k)
                touched = _add_difference(nodes, row, j, amount, scratch, touched)
            if t > 0:
                touched = _add_difference(
                    chain.table, int64(labels[t - 1]), j, sign, scratch, touched
                )
            if t > 0 and has_edges(chain):
                for k in range(edges.starts[first + t], edges.starts[first + t + 1]):
                    row = (edges.rows[k] + 1) * nodes.n_labels + labels[t - 1]
                    touched = _add_difference(
                        chain.table, row, j, sign * value_at(edges, k), scratch, touched
                    )
    for k in range(touched):  # A repeated index gets the amount 0 after its first entry.
        scratch.amounts[k] = scratch.difference[scratch.indices[k]]
        scratch.difference[scratch.indices[k]] = 0
    return touched


@inline
def _step(rule: Rule, wrong: int, length: int, margin: float, norm: float) -> tuple[float, float]:
    """Return the loss and the step size, which multiplies D. `norm` is |D|^2."""
    if rule.learner == PERCEPTRON:
        return wrong / length, 1.0
    if rule.learner == PASSIVE_AGGRESSIVE:
        loss = margin + (math.sqrt(wrong) if rule.error_sensitive else 1.0)
        step = loss / (norm + 0.5 / rule.c) if rule.pa_type == 2 else loss / norm
        return loss, min(step, rule.c) if rule.pa_type == 1 else step
    loss = margin + wrong
    return loss, loss / (norm + (rule.gamma if rule.learner == AROW else 0.0))


@kernel
def run_pass(
    order: I64,
    steps_before: int,
    rule: Rule,
    chain: Chain,
    nodes: Table,
    batch: Batch,
    gold: Masks,
    state: LearnerState,
    scratch: Workspace,
    totals: F64,
) -> None:
    """Train on the sequences in `order`, updating `chain.weights`. Labels must not be partial."""
    weights, variances, free = chain.weights, state.variances, Masks(gold.ids[:0], gold.sets)
    start_chain(chain, float32(0), NO)
    for visit in range(len(order)):
        s = order[visit]
        if state.streaks[s] >= rule.patience:
            continue
        first, length = batch.bounds[s], batch.bounds[s + 1] - batch.bounds[s]
        labels = gold.ids[first : first + length]
        score_tokens(weights, nodes, batch.nodes, first, float32(0), scratch.scores[:length])
        fill_trellis(chain, scratch.scores[:length], free, first, scratch.best)
        walk_back(chain, first, length, scratch.path[:length], scratch.best)
        wrong = 0
        for t in range(length):
            wrong += scratch.path[t] != labels[t]
        totals[VISITED] += 1
        state.streaks[s] = 0 if wrong else state.streaks[s] + 1
        if not wrong:
            continue

        touched = _find_difference(chain, nodes, batch, first, labels, scratch)
        margin = norm = 0.0
        for k in range(touched):
            index, amount = scratch.indices[k], np.float64(scratch.amounts[k])
            margin -= amount * weights[index]
            norm += amount * amount * (variances[index] if len(variances) else 1.0)
        loss, step = _step(rule, wrong, length, max(margin, 0.0), norm)
        totals[LOSS] += loss
        totals[WRONG_TOKENS] += wrong
        totals[WRONG_SEQUENCES] += 1
        if rule.learner == MIRA and state.step_sums[s] + step > rule.c:
            step = rule.c - state.step_sums[s]
            totals[CAPPED] += 1
        else:
            totals[VIOLATION] = max(totals[VIOLATION], loss)
        if norm == 0 or step <= 0:
            continue
        state.step_sums[s] += step
        for k in range(touched):
            index, amount = scratch.indices[k], np.float64(scratch.amounts[k])
            change = step * amount * (variances[index] if len(variances) else 1.0)
            weights[index] += change
            if len(state.moments):
                state.moments[index] += (steps_before + visit) * change
            if len(variances):
                variances[index] = 1 / (1 / variances[index] + amount * amount / rule.gamma)
        start_chain(chain, float32(0), NO)
