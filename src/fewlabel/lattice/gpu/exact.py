"""Forward-backward in float64 log space, for any weights, masks and edge features.

The method is that of `lattice.cpu.exact`, with one program for each sequence:

    ahead[t, i] = log sum_j exp(transition[i, j] + onward[t + 1, j])
    onward[t, j] = score[t, j] + ahead[t, j] - (the row's maximum)
    p(y[t] = j | y[t - 1] = i) = exp(transition[i, j] + onward[t, j] - ahead[t - 1, i])

Pair marginals are never stored. The gradient recomputes them one tile at a time.
"""

from typing import NamedTuple

import torch
import triton.language as tl

from fewlabel.lattice.gpu import card
from fewlabel.lattice.gpu.chain import (
    NEG_INF,
    OPENS,
    Chain,
    Edges,
    allowed_scores,
    finite,
    transitions,
)
from fewlabel.lattice.gpu.gradient import Occurrences, Segments, SumPlan, finish_sums, store_sums
from fewlabel.lattice.gpu.launch import Kernel, helper
from fewlabel.lattice.gpu.tables import Sizes


class Logs(NamedTuple):
    """The log-space messages and marginals of a batch."""

    ahead: torch.Tensor  # [tokens, W]
    tops: torch.Tensor  # [tokens]: the maximum that is subtracted from `onward`.
    masses: torch.Tensor  # [tokens, W]: the marginals, times `totals`.
    totals: torch.Tensor  # [tokens]. It is 0 in sequences that were skipped or have no path.


class Tangent(NamedTuple):
    """A `Direction` on the GPU, with the covariance pass's [tokens, W] `future` and `changes`."""

    nodes: torch.Tensor
    score_weight: torch.Tensor
    pair_ids: torch.Tensor | None
    pairs: torch.Tensor | None
    future: torch.Tensor
    changes: torch.Tensor


NO_TANGENT = Tangent(None, None, None, None, None, None)


@helper
def _onward(chain: Chain, sizes: Sizes, logs: Logs, t: tl.tensor, j: tl.tensor) -> tl.tensor:
    ahead = tl.load(logs.ahead + t * sizes.width + j, j < sizes.width, 0.0)
    return allowed_scores(chain, sizes, t, j).to(tl.float64) + ahead - tl.load(logs.tops + t)


@helper
def steps_into(
    chain: Chain, edges: Edges, sizes: Sizes, logs: Logs, t: tl.tensor, i: tl.tensor, j: tl.tensor
) -> tl.tensor:
    """Return the [i, j] tile of p(y[t] = j | y[t - 1] = i)."""
    ahead = finite(tl.load(logs.ahead + (t - 1) * sizes.width + i, i < sizes.width, 0.0))
    steps = transitions(chain, edges, sizes, t, i, j).to(tl.float64)
    steps += _onward(chain, sizes, logs, t, j)[None, :]
    return tl.exp(tl.minimum(steps - ahead[:, None], 0.0))


@helper
def _marginals_before(sizes: Sizes, logs: Logs, t: tl.tensor, i: tl.tensor) -> tl.tensor:
    masses = tl.load(logs.masses + (t - 1) * sizes.width + i, i < sizes.width, 0.0)
    return masses / tl.load(logs.totals + t - 1)


@helper
def _pairs(
    chain: Chain, edges: Edges, sizes: Sizes, logs: Logs, t: tl.tensor, i: tl.tensor, j: tl.tensor
) -> tl.tensor:
    """Return the [i, j] tile of p(y[t - 1] = i, y[t] = j)."""
    return _marginals_before(sizes, logs, t, i)[:, None] * steps_into(
        chain, edges, sizes, logs, t, i, j
    )


@helper
def onward_values(
    chain: Chain, sizes: Sizes, tangent: Tangent, t: tl.tensor, j: tl.tensor
) -> tl.tensor:
    """Return the direction's expected sum from token t onwards, given each label j at t."""
    cells, inside = t * sizes.width + j, j < sizes.width
    return tl.load(tangent.nodes + cells, inside, 0.0) + tl.load(
        tangent.future + cells, inside, 0.0
    )


@helper
def step_values(
    chain: Chain,
    edges: Edges,
    sizes: Sizes,
    tangent: Tangent,
    t: tl.tensor,
    i: tl.tensor,
    j: tl.tensor,
) -> tl.tensor:
    """Return the [i, j] tile of the direction's expected sum from the transition into t onwards."""
    values = tl.load(tangent.score_weight) * finite(transitions(chain, edges, sizes, t, i, j))
    if tangent.pair_ids is not None:
        rows = tl.load(tangent.pair_ids + t).to(tl.int64) * sizes.width + i
        inside = (i < sizes.width)[:, None] & (j < sizes.width)[None, :]
        values += tl.load(tangent.pairs + rows[:, None] * sizes.width + j[None, :], inside, 0.0)
    return values + onward_values(chain, sizes, tangent, t, j)[None, :]


@helper
def pair_changes(
    chain: Chain,
    edges: Edges,
    sizes: Sizes,
    logs: Logs,
    tangent: Tangent,
    t: tl.tensor,
    i: tl.tensor,
    j: tl.tensor,
) -> tl.tensor:
    """Return the [i, j] tile of the derivative of p(y[t - 1] = i, y[t] = j) along the direction."""
    cells, inside = (t - 1) * sizes.width + i, i < sizes.width
    deviation = (
        step_values(chain, edges, sizes, tangent, t, i, j)
        - tl.load(tangent.future + cells, inside, 0.0)[:, None]
    )
    change = (
        tl.load(tangent.changes + cells, inside, 0.0)[:, None]
        + _marginals_before(sizes, logs, t, i)[:, None] * deviation
    )
    return steps_into(chain, edges, sizes, logs, t, i, j) * change


@helper
def _backward_pass(
    chain: Chain, edges: Edges, sizes: Sizes, logs: Logs, first: tl.tensor, end: tl.tensor
) -> tl.tensor:
    """Fill `logs.ahead` and `logs.tops`. Return the sum of the maxima, or -inf with no path."""
    lanes = tl.arange(0, sizes.tile)
    log_z = tl.full((), 0, tl.float64)
    for back in range(end - first):
        t = end - 1 - back
        top = tl.full((), NEG_INF, tl.float64)
        for row in range(0, sizes.width, sizes.tile):
            i = row + lanes
            ahead = tl.full((sizes.tile,), 0, tl.float64)
            if back > 0:
                best, mass = ahead + NEG_INF, ahead
                for column in range(0, sizes.width, sizes.tile):
                    steps = transitions(chain, edges, sizes, t + 1, i, column + lanes)
                    steps = steps + _onward(chain, sizes, logs, t + 1, column + lanes)[None, :]
                    higher = tl.maximum(best, tl.max(steps, 1))
                    shift = finite(higher)
                    mass = mass * tl.exp(best - shift) + tl.sum(tl.exp(steps - shift[:, None]), 1)
                    best = higher
                ahead = best + tl.log(mass)
            tl.store(logs.ahead + t * sizes.width + i, ahead, i < sizes.width)
            top = tl.maximum(top, tl.max(allowed_scores(chain, sizes, t, i) + ahead))
        log_z += top
        tl.store(logs.tops + t, finite(top))
        tl.debug_barrier()
    return log_z


@Kernel
def _walk(
    chain: Chain,
    edges: Edges,
    sizes: Sizes,
    sequences: tl.tensor,
    logs: Logs,
    scale: float,
    out: tl.tensor,
    log_z: tl.tensor,
) -> None:
    """Compute log Z and the marginals of the listed sequences, with one program for each."""
    s = tl.load(sequences + tl.program_id(0))
    first, end = tl.load(chain.bounds + s), tl.load(chain.bounds + s + 1)
    lanes = tl.arange(0, sizes.tile)
    sequence_log_z = _backward_pass(chain, edges, sizes, logs, first, end)
    for k in range(tl.where(sequence_log_z > NEG_INF, end - first, 0)):
        t = first + k
        total = tl.full((), 0, tl.float64)
        for column in range(0, sizes.width, sizes.tile):
            j = column + lanes
            masses = tl.full((sizes.tile,), 0, tl.float64)
            if k == 0:
                masses = tl.exp(_onward(chain, sizes, logs, t, j))
            else:
                for row in range(0, sizes.width, sizes.tile):
                    masses += tl.sum(_pairs(chain, edges, sizes, logs, t, row + lanes, j), 0)
            tl.store(logs.masses + t * sizes.width + j, masses, j < sizes.width)
            total += tl.sum(masses)
        if k == 0:
            sequence_log_z += tl.log(total)
        tl.store(logs.totals + t, total)
        tl.debug_barrier()
        for column in range(0, sizes.width, sizes.tile):
            cells, inside = t * sizes.width + column + lanes, column + lanes < sizes.width
            marginals = (tl.load(logs.masses + cells, inside, 0.0) / total).to(tl.float32)
            tl.store(out + cells, tl.load(out + cells, inside, 0.0) + scale * marginals, inside)
    tl.store(log_z + s, sequence_log_z)


def add_marginals(
    chain: Chain,
    edges: Edges,
    sizes: Sizes,
    sequences: torch.Tensor,
    scale: float,
    out: torch.Tensor,
    log_z: torch.Tensor,
) -> Logs:
    """For the sequences listed, add `scale` times the marginals to `out`, and set `log_z`."""
    ahead, masses = (card.empty(*out.shape, dtype=torch.float64) for _ in range(2))
    tops, totals = (card.zeros(len(out), dtype=torch.float64) for _ in range(2))
    logs = Logs(ahead, tops, masses, totals)
    _walk((len(sequences),), chain, edges, sizes, sequences, logs, scale, out, log_z)
    return logs


@Kernel
def _sum_pairs(
    chain: Chain,
    edges: Edges,
    sizes: Sizes,
    logs: Logs,
    tangent: Tangent,
    where: Occurrences,
    segments: Segments,
    scale: float,
    partials: tl.tensor,
    out: tl.tensor,
) -> None:
    """Sum one tile of the pair marginals, or their derivatives, over one segment of tokens."""
    segment = tl.program_id(0)
    i = tl.program_id(1) * sizes.tile + tl.arange(0, sizes.tile)
    j = tl.program_id(2) * sizes.tile + tl.arange(0, sizes.tile)
    first = tl.load(segments.firsts + segment)
    sums = tl.full((sizes.tile, sizes.tile), 0, tl.float64)
    for k in range(tl.load(segments.lengths + segment)):
        t = first + k
        if where.tokens is not None:
            t = tl.load(where.tokens + t).to(tl.int64)
        follows = (tl.load(chain.ends + t).to(tl.int32) & OPENS) == 0
        if follows & (tl.load(logs.totals + t) > 0):
            if tangent.nodes is not None:
                pairs = pair_changes(chain, edges, sizes, logs, tangent, t, i, j)
            else:
                pairs = _pairs(chain, edges, sizes, logs, t, i, j)
            if where.amounts is not None:
                pairs *= tl.load(where.amounts + first + k)
            sums += pairs
    rows = tl.load(segments.targets + segment) * sizes.n_labels + i
    values = scale * sums.to(tl.float32)
    store_sums(out, partials, edges.table, sizes, rows, i < sizes.n_labels, j, values, True)


def add_pairs(
    chain: Chain,
    edges: Edges,
    sizes: Sizes,
    logs: Logs,
    plan: SumPlan,
    scale: float,
    out: torch.Tensor,
    tangent: Tangent = NO_TANGENT,
) -> None:
    """Add `scale` times the expected counts of the edge features in `plan` to `out`.

    Given a `tangent`, it adds the counts' derivatives instead.
    """
    level, side = plan.levels[0], sizes.cover(sizes.tile)
    partials = plan.make_partials(level, sizes)
    grid = (len(level.segments.firsts), side, side)
    _sum_pairs(
        grid, chain, edges, sizes, logs, tangent, plan.where, level.segments, scale, partials, out
    )
    finish_sums(plan, partials, edges.table, sizes, out, done=1, adds=True)
