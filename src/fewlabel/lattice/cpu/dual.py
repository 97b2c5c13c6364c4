"""Kernels for stochastic dual coordinate ascent (after Le Priol et al., 2018).

The dual variables of a group of sequences are its residuals r: estimated marginals minus gold
counts, for each token and label and for each pair of labels. With X the feature matrix, the weights
are `centre - C X'r`. A visit to a group computes the residuals under the current weights, and their
difference d from r. It then adds g d to r and updates the weights to match, where

    g = h / (h + C |X'd|^2)

h estimates the curvature of the entropy along d, and h / 2 is the group's share of the duality gap.
h is a chi-square distance between the old and new marginals. The tokens of a span change together,
so a run of changing tokens counts once, by its peak. A sum would overshoot on long spans.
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

# To compute |X'd|^2, the changes of each feature row are summed in a slot. The _SLOTS most common
# rows have a slot each, and all other rows share _SLOTS more, by their low bits.
_SLOTS = 256
# A token is skipped in this visit if its |d|^2 is below this fraction of the group's largest.
_NEGLIGIBLE = 1e-3
_TINY = 1e-6

# The values of `Step.action`.
MEASURE = 0  # Only record the loss and the gap.
STEP = 1  # Move the residuals by the fraction g.
ADOPT = 2  # Replace the residuals with the new ones (g = 1).


class DualState(NamedTuple):
    """The dual variables, and each group's loss and duality gap at its last visit."""

    groups: I64  # Group k has the sequences `groups[k]` to `groups[k + 1]`.
    residuals: F32  # [tokens, W]
    pair_residuals: F32  # [groups, L, W]
    losses: F64  # [groups]
    gaps: F64  # [groups]


class Step(NamedTuple):
    action: int
    cost: float  # C, the inverse of the total quadratic penalty.
    l1_threshold: float  # C times the L1 penalty.
    step_factor: float  # Multiplies h, so a larger value takes longer steps.


class Workspace(NamedTuple):
    """One thread's scratch space, large enough for one group."""

    scores: F32  # [tokens, W]
    changes: F32  # [tokens, W]
    sizes: F32  # [tokens]: |d|^2
    expected_pairs: F32  # [L, W]
    sums: F32  # [slots, W]
    slot_rows: I64  # [slots]: the feature row whose sum is in each slot.
    messages: Messages


def make_workspace(tokens: int, n_labels: int) -> Workspace:
    width = padded(n_labels)
    return Workspace(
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
    # With partial labels `middle` is only an estimate, but the mean of two probabilities is never
    # less than half their difference.
    lower_bound = maximum(absolute(change) * splat(0.5), splat(_TINY))
    return change * change / maximum(middle, lower_bound)


@helper
def _token_changes(new: F32, old: F32, sizes: F32) -> float:
    """Overwrite `new` with d, and write each token's |d|^2 to `sizes`.

    Returns the sum of the increases in chi-square from one token to the next, which counts each run
    of changing tokens by its peak.
    """
    rises = previous = 0.0
    for t in range(len(new)):
        size = chi = splat(0)
        for block in range(0, new.shape[1], LANES):
            after, before = load(new, t, block), load(old, t, block)
            change, middle = after - before, (after + before) * splat(0.5)
            store(new, t, block, change)
            # A negative residual belongs to a gold label, whose probability is the residual + 1.
            probability = where_less(middle, splat(0), middle + splat(1), middle)
            size += change * change
            chi += _chi_square(change, probability)
        sizes[t] = total(size)
        rises += max(total(chi) - previous, 0.0)
        previous = total(chi)
    return rises


@helper
def _pair_changes(table: Table, new: F32, old: F32, expected: F32) -> tuple[float, float]:
    """Overwrite `new` with d for the label pairs. Return |d|^2 and a chi-square.

    The chi-square covers changes in the pairs that leave the token marginals unchanged.
    """
    norm = chi = splat(0)
    for i in range(len(new)):
        expected[i, i] = np.inf  # Skip self-transitions, which would count a span once per token.
        for block in range(0, new.shape[1], LANES):
            change = load(new, i, block) - load(old, i, block)
            store(new, i, block, change)
            change = keep(change, live_bits(table, i, block))
            norm += change * change
            chi += _chi_square(change, load(expected, i, block) - change * splat(0.5))
    return total(norm), total(chi) / 4  # One changed span changes about four pairs.


@helper
def _node_norm(
    table: Table, features: Features, first: int, changes: F32, scratch: Workspace
) -> float:
    """Return |X'd|^2 for the node weights.

    It omits the cross terms of sparse rows, and of rare rows that are evicted from their slot.
    """
    sums, slot_rows = scratch.sums, scratch.slot_rows
    for slot in range(len(slot_rows)):
        slot_rows[slot] = -1
    norms, sparse_norm = splat(0), 0.0
    for t in range(len(changes)):
        if scratch.sizes[t] == 0:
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
            same_row = -int64(slot_rows[slot] == row)
            slot_rows[slot] = row
            for block in range(0, changes.shape[1], LANES):
                change = keep(splat(value) * load(changes, t, block), live_bits(table, row, block))
                before = keep(load(sums, slot, block), same_row)
                store(sums, slot, block, before + change)
                norms += change * (before + before + change)
    return total(norms) + sparse_norm


@inline
def _drop_negligible(sizes: F32) -> None:
    """Zero the sizes that are negligible beside the largest, so that those tokens are skipped."""
    threshold = float32(0)
    for t in range(len(sizes)):
        threshold = max(threshold, sizes[t] * float32(_NEGLIGIBLE))
    for t in range(len(sizes)):
        sizes[t] = sizes[t] if sizes[t] > threshold else 0


@inline
def _add_row(target: F32, scale: float, source: F32, row: int) -> None:
    for block in range(0, target.shape[1], LANES):
        store(
            target, row, block, load(target, row, block) + splat(scale) * load(source, row, block)
        )


@inline
def _prefetch_array(array: F32) -> None:
    for offset in range(0, min(array.size, 2048), LANES):
        prefetch(array, offset)


@inline
def _prefetch_next_groups(
    order: I64, position: int, batch: Batch, groups: I64, gold: Masks
) -> None:
    """Prefetch the data of the next four groups to be visited.

    Reaching a group's features takes four dependent loads, so each is issued one visit before the
    next one needs its result.
    """
    last, features = len(order) - 1, batch.nodes
    prefetch(groups, order[min(position + 4, last)])
    prefetch(batch.bounds, groups[order[min(position + 3, last)]])
    token = batch.bounds[groups[order[min(position + 2, last)]]]
    prefetch(gold.ids, token)
    for ahead in range(0, 32, 8):
        prefetch(features.starts, token + ahead)
    low = features.starts[batch.bounds[groups[order[min(position + 1, last)]]]]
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
    scratch: Workspace,
) -> float:
    """Return the loss of some sequences, and write their residuals to `changes` and COUNTS.

    `masks` holds the masks for the partition function, and then those for the gold labels.
    """
    counts, loss = chain.matrices[COUNTS][: chain.table.n_labels], 0.0
    clear(changes)
    clear(counts)
    for side in range(2):
        sign = float32(1 - 2 * side)
        for s in range(len(bounds) - 1):
            tokens = slice(bounds[s] - bounds[0], bounds[s + 1] - bounds[0])
            # With no edge features the last argument is never written. Passing a nonempty array
            # only asks for the pair counts.
            loss += sign * add_expectations(
                chain,
                top,
                scores[tokens],
                masks[side],
                bounds[s],
                scratch.messages,
                sign,
                changes[tokens],
                chain.weights,
            )
        for i in range(len(counts) if sign > 0 else 0):
            for block in range(0, counts.shape[1], LANES):
                store(scratch.expected_pairs, i, block, load(counts, i, block))
    return loss


@kernel
def visit(
    order: I64,
    chain: Chain,
    nodes: Table,
    batch: Batch,
    masks: tuple[Masks, Masks],
    duals: DualState,
    step: Step,
    scratch: Workspace,
    out: F32,
) -> None:
    """Visit the groups in `order`, scoring with `chain.weights` and updating the weights `out`.

    The batch must have no edge features.
    """
    features, pair_changes = batch.nodes, chain.matrices[COUNTS][: nodes.n_labels]
    top = start_chain(chain, step.l1_threshold, YES)
    for position in range(len(order)):
        group = order[position]
        _prefetch_next_groups(order, position, batch, duals.groups, masks[1])
        bounds = batch.bounds[duals.groups[group] : duals.groups[group + 1] + 1]
        first, length = bounds[0], bounds[-1] - bounds[0]
        scores, changes, sizes = (
            scratch.scores[:length],
            scratch.changes[:length],
            scratch.sizes[:length],
        )
        residuals, pairs = duals.residuals[first : first + length], duals.pair_residuals[group]
        score_tokens(chain.weights, nodes, features, first, step.l1_threshold, scores)
        _prefetch_array(residuals)
        _prefetch_array(pairs)
        duals.losses[group] = _residuals(chain, top, bounds, masks, scores, changes, scratch)
        norm, pair_chi = _pair_changes(chain.table, pair_changes, pairs, scratch.expected_pairs)
        curvature = max(_token_changes(changes, residuals, sizes), pair_chi)
        duals.gaps[group] = curvature / 2
        if step.action == MEASURE:
            continue

        fraction = float32(1)
        if step.action == STEP:
            _drop_negligible(sizes)
            norm += _node_norm(nodes, features, first, changes, scratch)
            curvature *= step.step_factor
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
        top = start_chain(chain, step.l1_threshold, YES)


@kernel
def recentre(
    unshrunk: F32, centre: F32, weights: F32, l1_threshold: float, pull: float, momentum: float
) -> tuple[float, float, float]:
    """Soft-threshold `unshrunk` into `weights`, and move the centre to them plus momentum.

    `unshrunk` includes `pull` times the centre, and is updated to match. Returns |w|_1, |w|^2 and
    |w - old centre|^2.
    """
    size = square = distance = splat(0)
    for k in range(0, len(weights), LANES):
        raw, old_centre = load_flat(unshrunk, k), load_flat(centre, k)
        weight = shrink(raw, l1_threshold)
        new_centre = weight + splat(momentum) * (weight - load_flat(weights, k))
        store_flat(unshrunk, k, raw + splat(pull) * (new_centre - old_centre))
        store_flat(centre, k, new_centre)
        store_flat(weights, k, weight)
        size += absolute(weight)
        square += weight * weight
        distance += (weight - old_centre) * (weight - old_centre)
    return total(size), total(square), total(distance)
