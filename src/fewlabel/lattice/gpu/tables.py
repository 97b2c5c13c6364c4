"""Reading and writing rows of the weight vector, and scoring tokens with them."""

from typing import NamedTuple

import numpy as np
import torch
import triton.language as tl

from fewlabel.lattice.cpu.tables import SCORE_LIMIT
from fewlabel.lattice.gpu import card
from fewlabel.lattice.gpu.launch import Kernel, blocks, helper
from fewlabel.lattice.types import Features, Table
from fewlabel.runtime.arrays import padded

_LIMIT = tl.constexpr(SCORE_LIMIT)
_TOKENS = tl.constexpr(16)


class Sizes(NamedTuple):
    """What kernels are compiled for."""

    n_labels: tl.constexpr
    width: tl.constexpr
    block: tl.constexpr  # The labels that a program holds at a time, for several tokens.
    tile: tl.constexpr  # The side of the square of label pairs that it holds for one token.

    def cover(self, side: tl.constexpr) -> int:
        return blocks(self.width.value, side.value)


def sizes_for(n_labels: int) -> Sizes:
    width = padded(n_labels)
    return Sizes(
        *map(tl.constexpr, (n_labels, width, width if width <= 32 else 64, min(width, 32)))
    )


class CardTable(NamedTuple):
    """A `Table`, with None for the parts that it lacks."""

    extent: torch.Tensor  # Its offset and its dense rows.
    live: torch.Tensor | None
    starts: torch.Tensor | None
    labels: torch.Tensor


class CardFeatures(NamedTuple):
    starts: torch.Tensor
    rows: torch.Tensor
    amounts: torch.Tensor | None  # Their values, under a name that Triton leaves free.


def place_table(table: Table) -> CardTable:
    return CardTable(
        card.upload(np.array([table.offset, table.dense_rows], np.int64)),
        card.upload_any(table.live),
        card.upload(table.starts) if len(table.labels) else None,
        card.upload(table.labels),
    )


def place_features(features: Features) -> CardFeatures | None:
    if not len(features.rows):
        return None
    starts, rows, values = features
    return CardFeatures(card.upload(starts), card.upload(rows), card.upload_any(values))


@helper
def bounded(scores: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(scores, -_LIMIT), _LIMIT)


@helper
def _sparse_entries(
    table: CardTable, sparse_rows: tl.tensor, wanted: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Where each row's entries start, and how many it has: none if it is dense or not wanted."""
    sparse = wanted & (sparse_rows >= 0)
    low = tl.load(table.starts + sparse_rows, sparse, 0)
    return low, (tl.load(table.starts + sparse_rows + 1, sparse, 0) - low).to(tl.int32)


@helper
def read_rows(
    weights: tl.tensor,
    table: CardTable,
    sizes: Sizes,
    rows: tl.tensor,
    wanted: tl.tensor,
    j: tl.tensor,
) -> tl.tensor:
    """[rows, j], with 0 where there is no weight."""
    origin, dense_rows = weights + tl.load(table.extent), tl.load(table.extent + 1)
    whole = (wanted & (rows < dense_rows))[:, None] & (j < sizes.n_labels)[None, :]
    found = tl.load(origin + rows[:, None] * sizes.n_labels + j[None, :], whole, 0.0)
    if table.starts is not None:
        low, counts = _sparse_entries(table, rows - dense_rows, wanted)
        for k in range(tl.max(counts)):
            label = tl.load(table.labels + low + k, k < counts, -1).to(tl.int32)
            weight = tl.load(origin + dense_rows * sizes.n_labels + low + k, k < counts, 0.0)
            found = tl.where(label[:, None] == j[None, :], weight[:, None], found)
    return found


@helper
def _put(places: tl.tensor, values: tl.tensor, wanted: tl.tensor, adds: tl.constexpr) -> None:
    if adds:
        values += tl.load(places, wanted, 0.0)
    tl.store(places, values, wanted)


@helper
def write_rows(
    out: tl.tensor,
    table: CardTable,
    sizes: Sizes,
    rows: tl.tensor,
    wanted: tl.tensor,
    j: tl.tensor,
    values: tl.tensor,
    adds: tl.constexpr,
) -> None:
    """Set, or add to, the weights that distinct rows have among the labels j."""
    origin, dense_rows = out + tl.load(table.extent), tl.load(table.extent + 1)
    whole = (wanted & (rows < dense_rows))[:, None] & (j < sizes.n_labels)[None, :]
    kept = values
    if table.live is not None:
        words = table.live + rows[:, None] * (sizes.width // 16) + (j // 16)[None, :]
        bits = tl.load(words, whole, 0).to(tl.int32) >> (j % 16)[None, :]
        kept = tl.where((bits & 1) == 1, values, 0.0)
    _put(origin + rows[:, None] * sizes.n_labels + j[None, :], kept, whole, adds)
    if table.starts is not None:
        low, counts = _sparse_entries(table, rows - dense_rows, wanted)
        lowest, highest = tl.min(j), tl.max(j)
        for k in range(tl.max(counts)):
            label = tl.load(table.labels + low + k, k < counts, -1).to(tl.int32)
            value = tl.sum(tl.where(label[:, None] == j[None, :], values, 0.0), 1)
            places = origin + dense_rows * sizes.n_labels + low + k
            _put(places, value, (label >= lowest) & (label <= highest), adds)


@Kernel
def _score(
    weights: tl.tensor,
    table: CardTable,
    sizes: Sizes,
    features: CardFeatures,
    n_tokens: int,
    out: tl.tensor,
) -> None:
    t = tl.program_id(0).to(tl.int64) * _TOKENS + tl.arange(0, _TOKENS)
    j = tl.program_id(1) * sizes.block + tl.arange(0, sizes.block)
    low = tl.load(features.starts + t, t < n_tokens, 0)
    counts = (tl.load(features.starts + t + 1, t < n_tokens, 0) - low).to(tl.int32)
    scores = tl.full((_TOKENS, sizes.block), 0, tl.float32)
    for k in tl.range(tl.max(counts), loop_unroll_factor=4):  # Several loads in flight.
        rows = tl.load(features.rows + low + k, k < counts, 0).to(tl.int64)
        part = read_rows(weights, table, sizes, rows, k < counts, j)
        if features.amounts is not None:
            part *= tl.load(features.amounts + low + k, k < counts, 0.0)[:, None]
        scores = bounded(scores + part)
    inside = (t < n_tokens)[:, None] & (j < sizes.width)[None, :]
    tl.store(out + t[:, None] * sizes.width + j[None, :], scores, inside)


def score_tokens(
    weights: torch.Tensor, table: CardTable, sizes: Sizes, features: CardFeatures, out: torch.Tensor
) -> None:
    """out[t, j] = sum of value * weight[row, j] over the features of token t."""
    grid = (blocks(len(out), _TOKENS.value), sizes.cover(sizes.block))
    _score(grid, weights, table, sizes, features, len(out), out)
