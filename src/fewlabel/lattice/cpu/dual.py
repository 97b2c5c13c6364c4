"""The kernels of dual coordinate ascent (after Le Priol et al., 2018).

A group of sequences keeps residuals r: its believed counts minus its gold ones, by token and label
and by pair of labels. The weights are `centre - C X'r`. A visit computes the residuals that the
present weights give, and moves r a fraction g of the difference d, and the weights to match:

    g = h / (h + C |X'd|^2)

h estimates the curvature of the entropy along d, and h / 2 the group's share of the duality gap.
It is a chi-square of the change in marginals. The tokens of a span change together, so a run of
changing tokens counts once, by its peak: summing over them overshoots on long spans.
"""

from typing import NamedTuple

import numpy as np

from fewlabel.lattice.cpu.chain import COUNTS, Chain, clear, start_chain
from fewlabel.lattice.cpu.posterior import add_expectations
from fewlabel.lattice.cpu.scaled import Messages, make_messages
from fewlabel.lattice.cpu.tables import add_to_row, live_bits, score_tokens, shrink, value_at
from fewlabel.lattice.types import Batch, Features, Masks, Table
from fewlabel.runtime.arrays import F32, F64, I64, LANES, aligned_zeros, padded
from fewlabel.runtime.jit import YES, float32, helper, inline, int64, kernel, unsigned
from fewlabel.runtime.simd import (
    Vector,
    absolute,
    keep,
    load,
    load_flat,
    maximum,
    prefetch,
    splat,
    store,
    store_flat,
    total,
    where_less,
)

# Rows that recur in a group are summed in slots: the commonest in their own, the rest by turns.
_SLOTS = 256
# A token whose |d|^2 is below this share of the group's greatest is left for a later visit.
_SLIGHT = 1e-3
_TINY = 1e-6

# What a visit does.
MEASURE = 0  # Nothing but record the loss and the gap.
STEP = 1
ADOPT = 2  # Take the new residuals whole.


class Beliefs(NamedTuple):
    groups: I64  # Group k has the sequences `groups[k]` to `groups[k + 1]`.
    residuals: F32  # [tokens, W]
    pair_residuals: F32  # [groups, L, W]
    losses: F64  # Of each group, at its last visit.
    gaps: F64


class Step(NamedTuple):
    action: int
    cost: float  # C
    dead_zone: float  # C times the L1 penalty.
    boldness: float  # A factor on h.


class Room(NamedTuple):
    """One thread's room for one group."""

    scores: F32  # [tokens, W]
    changes: F32  # [tokens, W]
    sizes: F32  # [tokens]: |d|^2
    expected_pairs: F32  # [L, W]
    sums: F32  # [slots, W]
    tenants: I64  # [slots]: the row whose sum a slot holds.
    messages: Messages


def make_room(tokens: int, n_labels: int) -> Room:
    width = padded(n_labels)
    return Room(
        aligned_zeros(tokens, width),
        aligned_zeros(tokens, width),
        np.empty(tokens, np.float32),
        aligned_zeros(n_labels, width),
        aligned_zeros(2 * _SLOTS, width),
        np.empty(2 * _SLOTS, np.int64),
        make_messages(tokens, n_labels),
    )


@inline
def _chi_square(change: Vector, middle: Vector) -> Vector:
    # Under partial labels `middle` is a guess, but no mean can be less than half the change.
    least = maximum(absolute(change) * splat(0.5), splat(_TINY))
    return change * change / maximum(middle, least)


@helper
def _token_changes(new: F32, old: F32, sizes: F32) -> float:
    """Turn `new` into d. Returns the sum of the rises in chi-square from token to token."""
    rises = previous = 0.0
    for t in range(len(new)):
        size = chi = splat(0)
        for block in range(0, new.shape[1], LANES):
            after, before = load(new, t, block), load(old, t, block)
            change, middle = after - before, (after + before) * splat(0.5)
            store(new, t, block, change)
            # A residual below 0 is that of a gold label, whose probability is 1 more.
            probability = where_less(middle, splat(0), middle + splat(1), middle)
            size += change * change
            chi += _chi_square(change, probability)
        sizes[t] = total(size)
        rises += max(total(chi) - previous, 0.0)
        previous = total(chi)
    return rises


@helper
def _pair_changes(table: Table, new: F32, old: F32, expected: F32) -> tuple[float, float]:
    """Turn `new` into d. Returns |d|^2, and a chi-square for changes that no token shows."""
    norm = chi = splat(0)
    for i in range(len(new)):
        expected[i, i] = np.inf  # Keeping a label counts once a token, not once a span.
        for block in range(0, new.shape[1], LANES):
            change = load(new, i, block) - load(old, i, block)
            store(new, i, block, change)
            change = keep(change, live_bits(table, i, block))
            norm += change * change
            chi += _chi_square(change, load(expected, i, block) - change * splat(0.5))
    return total(norm), total(chi) / 4  # One changed span changes about four pairs.


@helper
def _node_norm(table: Table, features: Features, first: int, changes: F32, room: Room) -> float:
    """|X'd|^2, but for the overlap of rare features that lose their slot."""
    sums, tenants = room.sums, room.tenants
    for slot in range(len(tenants)):
        tenants[slot] = -1
    norms, sparse_norm = splat(0), 0.0
    for t in range(len(changes)):
        if room.sizes[t] == 0:
            continue
        for k in range(features.starts[first + t], features.starts[first + t + 1]):
            row, value = features.rows[k], value_at(features, k)
            if row >= table.dense_rows:
                sparse_row = row - table.dense_rows
                for entry in range(table.starts[sparse_row], table.starts[sparse_row + 1]):
                    part = value * changes[t, table.labels[entry]]
                    sparse_norm += part * part
                continue
            slot = unsigned(row if row < _SLOTS else _SLOTS + (row & (_SLOTS - 1)))
            held = -int64(tenants[slot] == row)
            tenants[slot] = row
            for block in range(0, changes.shape[1], LANES):
                change = keep(splat(value) * load(changes, t, block), live_bits(table, row, block))
                before = keep(load(sums, slot, block), held)
                store(sums, slot, block, before + change)
                norms += change * (before + before + change)
    return total(norms) + sparse_norm


@inline
def _drop_slight(sizes: F32) -> None:
    least = float32(0)
    for t in range(len(sizes)):
        least = max(least, sizes[t] * float32(_SLIGHT))
    for t in range(len(sizes)):
        sizes[t] = sizes[t] if sizes[t] > least else 0


@inline
def _add_row(target: F32, scale: float, source: F32, row: int) -> None:
    for block in range(0, target.shape[1], LANES):
        store(
            target, row, block, load(target, row, block) + splat(scale) * load(source, row, block)
        )


@inline
def _fetch(array: F32) -> None:
    for offset in range(0, min(array.size, 2048), LANES):
        prefetch(array, offset)


@inline
def _fetch_coming(order: I64, turn: int, batch: Batch, groups: I64, gold: Masks) -> None:
    """Each link from a group to its features is asked for a visit before the next one needs it."""
    last, features = len(order) - 1, batch.nodes
    prefetch(groups, order[min(turn + 4, last)])
    prefetch(batch.bounds, groups[order[min(turn + 3, last)]])
    token = batch.bounds[groups[order[min(turn + 2, last)]]]
    prefetch(gold.ids, token)
    for ahead in range(0, 32, 8):
        prefetch(features.starts, token + ahead)
    low = features.starts[batch.bounds[groups[order[min(turn + 1, last)]]]]
    for ahead in range(0, 256, 16):
        prefetch(features.rows, low + ahead)


@helper
def _residuals(
    chain: Chain,
    top: float,
    bounds: I64,
    masks: tuple[Masks, Masks],
    scores: F32,
    changes: F32,
    room: Room,
) -> float:
    """The loss of some sequences. Their residuals go to `changes` and COUNTS.

    `masks` are those of all paths, and those of the gold ones.
    """
    counts, loss = chain.matrices[COUNTS][: chain.table.n_labels], 0.0
    clear(changes)
    clear(counts)
    for side in range(2):
        sign = float32(1 - 2 * side)
        for s in range(len(bounds) - 1):
            own = slice(bounds[s] - bounds[0], bounds[s + 1] - bounds[0])
            # With no edge features, the last argument is not written: it only asks for the pairs.
            loss += sign * add_expectations(
                chain,
                top,
                scores[own],
                masks[side],
                bounds[s],
                room.messages,
                sign,
                changes[own],
                chain.weights,
            )
        for i in range(len(counts) if sign > 0 else 0):
            for block in range(0, counts.shape[1], LANES):
                store(room.expected_pairs, i, block, load(counts, i, block))
    return loss


@kernel
def visit(
    order: I64,
    chain: Chain,
    nodes: Table,
    batch: Batch,
    masks: tuple[Masks, Masks],
    beliefs: Beliefs,
    step: Step,
    room: Room,
    out: F32,
) -> None:
    """Visit groups at `chain.weights`, and move the weights `out`. There are no edge features."""
    features, pair_changes = batch.nodes, chain.matrices[COUNTS][: nodes.n_labels]
    top = start_chain(chain, step.dead_zone, YES)
    for turn in range(len(order)):
        group = order[turn]
        _fetch_coming(order, turn, batch, beliefs.groups, masks[1])
        bounds = batch.bounds[beliefs.groups[group] : beliefs.groups[group + 1] + 1]
        first, length = bounds[0], bounds[-1] - bounds[0]
        scores, changes, sizes = room.scores[:length], room.changes[:length], room.sizes[:length]
        residuals, pairs = beliefs.residuals[first : first + length], beliefs.pair_residuals[group]
        score_tokens(chain.weights, nodes, features, first, step.dead_zone, scores)
        _fetch(residuals)
        _fetch(pairs)
        beliefs.losses[group] = _residuals(chain, top, bounds, masks, scores, changes, room)
        norm, pair_chi = _pair_changes(chain.table, pair_changes, pairs, room.expected_pairs)
        curvature = max(_token_changes(changes, residuals, sizes), pair_chi)
        beliefs.gaps[group] = curvature / 2
        if step.action == MEASURE:
            continue

        fraction = float32(1)
        if step.action == STEP:
            _drop_slight(sizes)
            norm += _node_norm(nodes, features, first, changes, room)
            curvature *= step.boldness
            fraction = float32(curvature / (curvature + step.cost * norm + 1e-30))
        scale = -step.cost * fraction
        for t in range(length):
            if sizes[t] > 0:
                _add_row(residuals, fraction, changes, t)
                for k in range(features.starts[first + t], features.starts[first + t + 1]):
                    add_to_row(
                        out, nodes, features.rows[k], scale * value_at(features, k), changes, t
                    )
        for i in range(nodes.n_labels):
            _add_row(pairs, fraction, pair_changes, i)
            add_to_row(out, chain.table, i, scale, pair_changes, i)
        top = start_chain(chain, step.dead_zone, YES)


@kernel
def recentre(
    unshrunk: F32, centre: F32, weights: F32, dead_zone: float, pull: float, momentum: float
) -> tuple[float, float, float]:
    """Bring `weights` up to date, and move the centre to them and on by `momentum`.

    `unshrunk` holds `pull` times the centre. Returns |w|_1, |w|^2 and |w - old centre|^2.
    """
    size = square = distance = splat(0)
    for k in range(0, len(weights), LANES):
        raw, old_centre = load_flat(unshrunk, k), load_flat(centre, k)
        weight = shrink(raw, dead_zone)
        new_centre = weight + splat(momentum) * (weight - load_flat(weights, k))
        store_flat(unshrunk, k, raw + splat(pull) * (new_centre - old_centre))
        store_flat(centre, k, new_centre)
        store_flat(weights, k, weight)
        size += absolute(weight)
        square += weight * weight
        distance += (weight - old_centre) * (weight - old_centre)
    return total(size), total(square), total(distance)
