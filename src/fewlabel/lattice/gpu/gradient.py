"""Sums over the tokens of each feature, in a fixed order.

A feature's tokens are cut into segments of like length, so that no program has much more to do
than another. A feature of one segment is written at once. The others leave partial sums, which the
next level treats as its tokens.
"""

from typing import NamedTuple

import torch
import triton.language as tl

from fewlabel.lattice.cpu.gradient import transpose
from fewlabel.lattice.gpu import card
from fewlabel.lattice.gpu.launch import Kernel, blocks, helper
from fewlabel.lattice.gpu.scaled import put_rows, rows_at
from fewlabel.lattice.gpu.tables import CardFeatures, CardTable, Sizes, write_rows
from fewlabel.lattice.types import Features

RUN = 64
# Segments are lengthened to keep the partial sums within this many numbers.
MOST_PARTIALS = 1 << 26
LONGEST_SORT = 2**31 - 1  # PyTorch's limit.
_SEGMENTS = tl.constexpr(16)


class Occurrences(NamedTuple):
    """The tokens of each feature in turn. With no `tokens`, the k-th is token k."""

    tokens: torch.Tensor | None = None
    amounts: torch.Tensor | None = None


class Segments(NamedTuple):
    """Runs of occurrences, longest first."""

    firsts: torch.Tensor
    lengths: torch.Tensor
    targets: torch.Tensor  # A feature; or if negative, a partial sum, counted from the last.


class Level(NamedTuple):
    segments: Segments
    n_partials: int


class Sums(NamedTuple):
    where: Occurrences
    levels: list[Level]
    n_features: int  # Those that occur.
    depth: int  # The rows that a feature has: 1, or for an edge feature, L.

    def make_partials(self, level: Level, sizes: Sizes) -> torch.Tensor:
        """Room for a level's partial sums. Kernels are given its end, and count back from it."""
        rows = level.n_partials * self.depth
        return card.empty(rows + 1, sizes.width.value)[rows:]


def _plan(
    where: Occurrences, features: torch.Tensor, counts: torch.Tensor, depth: int, sizes: Sizes
) -> Sums:
    # A feature that is cut has fewer than twice as many segments as it could fill.
    run = max(RUN, blocks(2 * int(counts.sum()) * depth * sizes.width.value, MOST_PARTIALS))
    plan = Sums(where, [], len(features), depth)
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
    host: Features, placed: CardFeatures, first_feature: int, depth: int, sizes: Sizes
) -> Sums:
    """How to sum over each feature's tokens. They are numbered on from `first_feature`."""
    if len(host.rows) <= LONGEST_SORT:
        rows, order = placed.rows.sort(stable=True)
        tokens = torch.searchsorted(placed.starts, order, right=True, out_int32=True).sub_(1)
        where = Occurrences(tokens, None if placed.amounts is None else placed.amounts[order])
        features, counts = rows.unique_consecutive(return_counts=True)
    else:
        found = transpose(host, int(host.rows.max()) + 1)
        where = Occurrences(card.upload(found.tokens), card.upload_any(found.values))
        counts = card.upload(found.starts).diff()
        features, counts = counts.nonzero()[:, 0], counts[counts > 0]
    return _plan(where, features.long() + first_feature, counts, depth, sizes)


def plan_transitions(n_tokens: int, sizes: Sizes) -> Sums:
    """The plain transitions are edge feature 0, which every token has."""
    features = card.zeros(1, dtype=torch.int64)
    return _plan(Occurrences(), features, features + n_tokens, sizes.n_labels.value, sizes)


@helper
def deliver(
    out: tl.tensor,
    partials: tl.tensor,
    table: CardTable,
    sizes: Sizes,
    rows: tl.tensor,
    wanted: tl.tensor,
    j: tl.tensor,
    values: tl.tensor,
    adds: tl.constexpr,
) -> None:
    put_rows(partials, sizes, rows, wanted & (rows < 0), j, values)
    write_rows(out, table, sizes, rows, wanted & (rows >= 0), j, values, adds)


@Kernel
def _sum_rows(
    source: tl.tensor,
    origin: int,
    where: Occurrences,
    segments: Segments,
    n_segments: int,
    table: CardTable,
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
    for k in tl.range(tl.max(lengths), loop_unroll_factor=4):  # Several loads in flight.
        t = origin + firsts + k
        if where.tokens is not None:
            t = tl.load(where.tokens + t, k < lengths, 0).to(tl.int64)
        part = rows_at(source, sizes, t * depth + i, k < lengths, j)
        if where.amounts is not None:
            part *= tl.load(where.amounts + firsts + k, k < lengths, 0.0)[:, None]
        sums += part
    rows = tl.load(segments.targets + segment, inside, 0) * depth + i
    deliver(out, partials, table, sizes, rows, inside, j, sums, adds)


def finish_sums(
    plan: Sums,
    source: torch.Tensor,
    table: CardTable,
    sizes: Sizes,
    out: torch.Tensor,
    done: int = 0,
    adds: bool = False,
) -> None:
    """Run the levels after the first `done`, from rows a token or from the last partial sums."""
    for number, level in enumerate(plan.levels[done:], done):
        where = Occurrences() if number else plan.where
        origin = -plan.levels[number - 1].n_partials if number else 0
        n_segments, partials = len(level.segments.firsts), plan.make_partials(level, sizes)
        grid = (blocks(n_segments, _SEGMENTS.value), sizes.cover(sizes.block), plan.depth)
        work = (source, origin, where, level.segments, n_segments)
        _sum_rows(grid, *work, table, sizes, partials, out, adds)
        source = partials
