"""One pass of a mistake-driven learner: decode a sequence, and move towards its gold labels.

With D the gold counts minus the predicted ones, m the predicted score minus the gold score, and d
the number of wrong tokens, each learner adds a multiple of D. They differ in that multiple.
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
# What a pass adds up.
LOSS, WRONG_TOKENS, WRONG_SEQUENCES, VISITED, CAPPED, VIOLATION = range(6)


class Rule(NamedTuple):
    learner: int
    c: float = 1.0  # Caps a step (PA type 1), softens it (type 2), or caps their sum (MIRA).
    pa_type: int = 1
    error_sensitive: bool = True
    gamma: float = 1.0  # AROW's.
    patience: int = 2**62  # A sequence that is right this often in a row is passed over.


class Memory(NamedTuple):
    """What a learner carries from pass to pass."""

    moments: F64  # Each change times the step it came at, for averaging; or empty.
    variances: F32  # Of each weight, for AROW; or empty.
    streaks: I64  # Of each sequence: how often in a row it was right.
    spent: F64  # Of each sequence: the sum of its steps.


class Room(NamedTuple):
    scores: F32
    best: F32
    path: I32
    difference: F32  # D, as long as the weights, and 0 between sequences.
    places: I64  # Where D was touched.
    amounts: F32


@inline
def _touch(table: Table, row: int, label: int, amount: float, room: Room, touched: int) -> int:
    place = locate(table, row, label)
    if place < 0:
        return touched
    room.difference[place] += amount
    room.places[touched] = place
    return touched + 1


@helper
def _find_difference(
    chain: Chain, nodes: Table, batch: Batch, first: int, gold: I32, room: Room
) -> int:
    """List D in `places` and `amounts`. Returns its length."""
    path, features, edges, touched = room.path, batch.nodes, chain.edges, 0
    for t in range(len(gold)):
        wrong = path[t] != gold[t]
        if not wrong and (t == 0 or path[t - 1] == gold[t - 1]):
            continue
        for labels, sign in ((gold, 1.0), (path, -1.0)):
            j = int64(labels[t])
            for k in range(features.starts[first + t], features.starts[first + t + wrong]):
                row, amount = int64(features.rows[k]), sign * value_at(features, k)
                touched = _touch(nodes, row, j, amount, room, touched)
            if t > 0:
                touched = _touch(chain.table, int64(labels[t - 1]), j, sign, room, touched)
            if t > 0 and has_edges(chain):
                for k in range(edges.starts[first + t], edges.starts[first + t + 1]):
                    row = (edges.rows[k] + 1) * nodes.n_labels + labels[t - 1]
                    touched = _touch(chain.table, row, j, sign * value_at(edges, k), room, touched)
    for k in range(touched):  # A place that is listed again then has the amount 0.
        room.amounts[k] = room.difference[room.places[k]]
        room.difference[room.places[k]] = 0
    return touched


@inline
def _step(rule: Rule, wrong: int, length: int, margin: float, norm: float) -> tuple[float, float]:
    """The loss, and the multiple of D."""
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
    memory: Memory,
    room: Room,
    totals: F64,
) -> None:
    """Changes `chain.weights`. Every token has one gold label."""
    weights, variances, free = chain.weights, memory.variances, Masks(gold.ids[:0], gold.sets)
    start_chain(chain, float32(0), NO)
    for visit in range(len(order)):
        s = order[visit]
        if memory.streaks[s] >= rule.patience:
            continue
        first, length = batch.bounds[s], batch.bounds[s + 1] - batch.bounds[s]
        labels = gold.ids[first : first + length]
        score_tokens(weights, nodes, batch.nodes, first, float32(0), room.scores[:length])
        fill_trellis(chain, room.scores[:length], free, first, room.best)
        walk_back(chain, first, length, room.path[:length], room.best)
        wrong = 0
        for t in range(length):
            wrong += room.path[t] != labels[t]
        totals[VISITED] += 1
        memory.streaks[s] = 0 if wrong else memory.streaks[s] + 1
        if not wrong:
            continue

        touched = _find_difference(chain, nodes, batch, first, labels, room)
        margin = norm = 0.0
        for k in range(touched):
            place, amount = room.places[k], np.float64(room.amounts[k])
            margin -= amount * weights[place]
            norm += amount * amount * (variances[place] if len(variances) else 1.0)
        loss, step = _step(rule, wrong, length, max(margin, 0.0), norm)
        totals[LOSS] += loss
        totals[WRONG_TOKENS] += wrong
        totals[WRONG_SEQUENCES] += 1
        if rule.learner == MIRA and memory.spent[s] + step > rule.c:
            step = rule.c - memory.spent[s]
            totals[CAPPED] += 1
        else:
            totals[VIOLATION] = max(totals[VIOLATION], loss)
        if norm == 0 or step <= 0:
            continue
        memory.spent[s] += step
        for k in range(touched):
            place, amount = room.places[k], np.float64(room.amounts[k])
            change = step * amount * (variances[place] if len(variances) else 1.0)
            weights[place] += change
            if len(memory.moments):
                memory.moments[place] += (steps_before + visit) * change
            if len(variances):
                variances[place] = 1 / (1 / variances[place] + amount * amount / rule.gamma)
        start_chain(chain, float32(0), NO)
