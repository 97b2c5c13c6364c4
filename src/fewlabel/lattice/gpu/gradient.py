"""Sums per-token values over each feature's occurrences, in a fixed order.

A feature's occurrences are split into segments of similar length, to balance the work between
programs. A feature with one segment is written directly. Any other leaves a partial sum for each
segment, and the next level of the reduction sums those in the same way.
"""

from typing import NamedTuple

import torch
import triton.language as tl

from fewlabel.lattice.cpu.gradient import transpose
from fewlabel.lattice.gpu import card
from fewlabel.lattice.gpu.launch import Kernel, blocks, helper
from fewlabel.lattice.gpu.scaled import put_rows, rows_at
from fewlabel.lattice.gpu.tables import GpuFeatures, GpuTable, Sizes, write_rows
from fewlabel.lattice.types import Features

RUN = 64  # The usual length of a segment.
# Segments are lengthened to keep the partial sums within this many numbers.
MAX_PARTIALS = 1 << 26
MAX_SORT_LENGTH = 2**31 - 1  # PyTorch's limit.
_SEGMENTS = tl.constexpr(16)


class Occurrences(NamedTuple):
    """The tokens at which features occur, grouped by feature. If None, occurrence k is token k."""

    tokens: torch.Tensor | None = None
    amounts: torch.Tensor | None = None


class Segments(NamedTuple):
    """Runs of occurrences, longest first."""

    firsts: torch.Tensor
    lengths: torch.Tensor
    targets: torch.Tensor  # A feature or, if negative, a partial sum's index from the end.


class Level(NamedTuple):
    segments: Segments
    n_partials: int


class SumPlan(NamedTuple):
    """A plan for the reduction: the occurrences, and the segments of each level."""

    where: Occurrences
    levels: list[Level]
    n_features: int  # The number of features that occur in the batch.
    depth: int  # Weight rows per feature: 1 for a node feature, and L for an edge feature.

    def make_partials(self, level: Level, sizes: Sizes) -> torch.Tensor:
        """Allocate a level's partial sums. Return a view of their end, for negative indexing."""
        rows = level.n_partials * self.depth
        return card.empty(rows + 1, sizes.width.value)[rows:]


def _plan(
    occurrences: Occurrences, features: torch.Tensor, counts: torch.Tensor, depth: int, sizes: Sizes
) -> SumPlan:
    # A feature that is split has fewer than 2 * count / run segments.
    run = max(RUN, blocks(2 * int(counts.sum()) * depth * sizes.width.value, MAX_PARTIALS))
    plan = SumPlan(occurrences, [], len(features), depth)
    while len(features):
        pieces = (counts + run - 1) // run
        owners = torch.repeat_interleave(pieces)
        numbers = torch.arange(len(owners), device=owners.device)
        skipped = (numbers - (pieces.cumsum(0) - pieces)[owners]) * run
        firsts = (counts.cumsum(0) - counts)[owners] + skipped
        lengths = (counts[owners] - skipped).clamp(max=run)
        partial = pieces[owners] > 1
        n_partials = int(partial.sum())
        targets = torch.where(partial, partial.cumsum(0) - 1 - n_partials, features[owners])
        lengths, order = lengths.sort(descending=True, stable=True)
        plan.levels.append(Level(Segments(firsts[order], lengths, targets[order]), n_partials))
        features, counts, run = features[pieces > 1], pieces[pieces > 1], RUN
    return plan


def plan_sums(
    host: Features, on_gpu: GpuFeatures, first_feature: int, depth: int, sizes: Sizes
) -> SumPlan:
    """Plan the sums over each feature's occurrences, numbering features from `first_feature`."""
    if len(host.rows) <= MAX_SORT_LENGTH:
        rows, order = on_gpu.rows.sort(stable=True)
        tokens = torch.searchsorted(on_gpu.starts, order, right=True, out_int32=True).sub_(1)
        occurrences = Occurrences(tokens, None if on_gpu.amounts is None else on_gpu.amounts[order])
        features, counts = rows.unique_consecutive(return_counts=True)
    else:
        transposed = transpose(host, int(host.rows.max()) + 1)
        occurrences = Occurrences(
            card.upload(transposed.tokens), card.upload_any(transposed.values)
        )
        counts = card.upload(transposed.starts).diff()
        features, counts = counts.nonzero()[:, 0], counts[counts > 0]
    return _plan(occurrences, features.long() + first_feature, counts, depth, sizes)


def plan_transitions(n_tokens: int, sizes: Sizes) -> SumPlan:
    """Plan the sums for the plain transitions, as an edge feature 0 that every token has."""
    features = card.zeros(1, dtype=torch.int64)
    return _plan(Occurrences(), features, features + n_tokens, sizes.n_labels.value, sizes)


@helper
def store_sums(
    out: tl.tensor,
    partials: tl.tensor,
    table: GpuTable,
    sizes: Sizes,
    rows: tl.tensor,
    wanted: tl.tensor,
    j: tl.tensor,
    values: tl.tensor,
    adds: tl.constexpr,
) -> None:
    """Write sums to the gradient `out`, or to `partials` where the row is negative."""
    put_rows(partials, sizes, rows, wanted & (rows < 0), j, values)
    write_rows(out, table, sizes, rows, wanted & (rows >= 0), j, values, adds)


@Kernel
def _sum_rows(
    source: tl.tensor,
    origin: int,
    where: Occurrences,
    segments: Segments,
    n_segments: int,
    table: GpuTable,
    sizes: Sizes,
    partials: tl.tensor,
    out: tl.tensor,
    adds: tl.constexpr,
) -> None:
    segment = tl.program_id(0).to(tl.int64) * _SEGMENTS + tl.arange(0, _SEGMENTS)
    j = tl.program_id(1) * sizes.block + tl.arange(0, sizes.block)
    i, depth, inside = tl.program_id(2), tl.num_programs(2), segment < n_segments
    firsts = tl.load(segments.firsts + segment, inside, 0)
    lengths = tl.load(segments.lengths + segment, inside, 0).to(tl.int32)
    sums = tl.full((_SEGMENTS, sizes.block), 0, tl.float32)
    for k in tl.range(tl.max(lengths), loop_unroll_factor=4):  # Unrolled to overlap the loads.
        t = origin + firsts + k
        if where.tokens is not None:
            t = tl.load(where.tokens + t, k < lengths, 0).to(tl.int64)
        part = rows_at(source, sizes, t * depth + i, k < lengths, j)
        if where.amounts is not None:
            part *= tl.load(where.amounts + firsts + k, k < lengths, 0.0)[:, None]
        sums += part
    rows = tl.load(segments.targets + segment, inside, 0) * depth + i
    store_sums(out, partials, table, sizes, rows, inside, j, sums, adds)


def finish_sums(
    plan: SumPlan,
    source: torch.Tensor,
    table: GpuTable,
    sizes: Sizes,
    out: torch.Tensor,
    done: int = 0,
    adds: bool = False,
) -> None:
    """Run the plan's levels after the first `done`.

    `source` holds a row for each token or, if `done` is not 0, the previous level's partial sums.
    """
    for number, level in enumerate(plan.levels[done:], done):
        where = Occurrences() if number else plan.where
        origin = -plan.levels[number - 1].n_partials if number else 0
        n_segments, partials = len(level.segments.firsts), plan.make_partials(level, sizes)
        grid = (blocks(n_segments, _SEGMENTS.value), sizes.cover(sizes.block), plan.depth)
        work = (source, origin, where, level.segments, n_segments)
        _sum_rows(grid, *work, table, sizes, partials, out, adds)
        source = partials
