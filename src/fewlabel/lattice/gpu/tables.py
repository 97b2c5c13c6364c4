"""Triton code that reads and writes rows of a weight table, and scores tokens with them."""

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
    """The sizes that kernels are specialised for at compile time."""

    n_labels: tl.constexpr
    width: tl.constexpr
    block: tl.constexpr  # The number of labels that a program handles at once, for several tokens.
    # The side of the square of label pairs that a program handles for one token.
    tile: tl.constexpr

    def cover(self, side: tl.constexpr) -> int:
        """Return the number of blocks of `side` labels needed to cover the padded width."""
        return blocks(self.width.value, side.value)


def sizes_for(n_labels: int) -> Sizes:
    width = padded(n_labels)
    return Sizes(
        *map(tl.constexpr, (n_labels, width, width if width <= 32 else 64, min(width, 32)))
    )


class GpuTable(NamedTuple):
    """A `Table` on the GPU, with None for the parts that are empty."""

    extent: torch.Tensor  # [2]: the table's `offset` and `dense_rows`.
    live: torch.Tensor | None
    starts: torch.Tensor | None
    labels: torch.Tensor


class GpuFeatures(NamedTuple):
    starts: torch.Tensor
    rows: torch.Tensor
    amounts: torch.Tensor | None  # The features' values. Triton reserves the field name `values`.


def place_table(table: Table) -> GpuTable:
    return GpuTable(
        card.upload(np.array([table.offset, table.dense_rows], np.int64)),
        card.upload_any(table.live),
        card.upload(table.starts) if len(table.labels) else None,
        card.upload(table.labels),
    )


def place_features(features: Features) -> GpuFeatures | None:
    if not len(features.rows):
        return None
    starts, rows, values = features
    return GpuFeatures(card.upload(starts), card.upload(rows), card.upload_any(values))


@helper
def bounded(scores: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(scores, -_LIMIT), _LIMIT)


@helper
def _sparse_entries(
    table: GpuTable, sparse_rows: tl.tensor, wanted: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Return each row's first sparse entry and entry count, which is 0 if dense or not `wanted`."""
    sparse = wanted & (sparse_rows >= 0)
    low = tl.load(table.starts + sparse_rows, sparse, 0)
    return low, (tl.load(table.starts + sparse_rows + 1, sparse, 0) - low).to(tl.int32)


@helper
def read_rows(
    weights: tl.tensor,
    table: GpuTable,
    sizes: Sizes,
    rows: tl.tensor,
    wanted: tl.tensor,
    j: tl.tensor,
) -> tl.tensor:
    """Load the [rows, j] tile of a weight table, with 0 where there is no weight."""
    origin, dense_rows = weights + tl.load(table.extent), tl.load(table.extent + 1)
    is_dense = (wanted & (rows < dense_rows))[:, None] & (j < sizes.n_labels)[None, :]
    tile = tl.load(origin + rows[:, None] * sizes.n_labels + j[None, :], is_dense, 0.0)
    if table.starts is not None:
        low, counts = _sparse_entries(table, rows - dense_rows, wanted)
        for k in range(tl.max(counts)):
            label = tl.load(table.labels + low + k, k < counts, -1).to(tl.int32)
            weight = tl.load(origin + dense_rows * sizes.n_labels + low + k, k < counts, 0.0)
            tile = tl.where(label[:, None] == j[None, :], weight[:, None], tile)
    return tile


@helper
def _put(addresses: tl.tensor, values: tl.tensor, wanted: tl.tensor, adds: tl.constexpr) -> None:
    if adds:
        values += tl.load(addresses, wanted, 0.0)
    tl.store(addresses, values, wanted)


@helper
def write_rows(
    out: tl.tensor,
    table: GpuTable,
    sizes: Sizes,
    rows: tl.tensor,
    wanted: tl.tensor,
    j: tl.tensor,
    values: tl.tensor,
    adds: tl.constexpr,
) -> None:
    """Store `values` in the [rows, j] tile of a table, or add them. The rows must be distinct."""
    origin, dense_rows = out + tl.load(table.extent), tl.load(table.extent + 1)
    is_dense = (wanted & (rows < dense_rows))[:, None] & (j < sizes.n_labels)[None, :]
    kept = values
    if table.live is not None:
        words = table.live + rows[:, None] * (sizes.width // 16) + (j // 16)[None, :]
        bits = tl.load(words, is_dense, 0).to(tl.int32) >> (j % 16)[None, :]
        kept = tl.where((bits & 1) == 1, values, 0.0)
    _put(origin + rows[:, None] * sizes.n_labels + j[None, :], kept, is_dense, adds)
    if table.starts is not None:
        low, counts = _sparse_entries(table, rows - dense_rows, wanted)
        lowest, highest = tl.min(j), tl.max(j)
        for k in range(tl.max(counts)):
            label = tl.load(table.labels + low + k, k < counts, -1).to(tl.int32)
            value = tl.sum(tl.where(label[:, None] == j[None, :], values, 0.0), 1)
            addresses = origin + dense_rows * sizes.n_labels + low + k
            _put(addresses, value, (label >= lowest) & (label <= highest), adds)


@Kernel
def _score(
    weights: tl.tensor,
    table: GpuTable,
    sizes: Sizes,
    features: GpuFeatures,
    n_tokens: int,
    out: tl.tensor,
) -> None:
    t = tl.program_id(0).to(tl.int64) * _TOKENS + tl.arange(0, _TOKENS)
    j = tl.program_id(1) * sizes.block + tl.arange(0, sizes.block)
    low = tl.load(features.starts + t, t < n_tokens, 0)
    counts = (tl.load(features.starts + t + 1, t < n_tokens, 0) - low).to(tl.int32)
    scores = tl.full((_TOKENS, sizes.block), 0, tl.float32)
    for k in tl.range(tl.max(counts), loop_unroll_factor=4):  # Unrolled to overlap the loads.
        rows = tl.load(features.rows + low + k, k < counts, 0).to(tl.int64)
        part = read_rows(weights, table, sizes, rows, k < counts, j)
        if features.amounts is not None:
            part *= tl.load(features.amounts + low + k, k < counts, 0.0)[:, None]
        scores = bounded(scores + part)
    inside = (t < n_tokens)[:, None] & (j < sizes.width)[None, :]
    tl.store(out + t[:, None] * sizes.width + j[None, :], scores, inside)


def score_tokens(
    weights: torch.Tensor, table: GpuTable, sizes: Sizes, features: GpuFeatures, out: torch.Tensor
) -> None:
    """Set out[t, j] to the sum of value * weight[row, j] over the features of token t."""
    grid = (blocks(len(out), _TOKENS.value), sizes.cover(sizes.block))
    _score(grid, weights, table, sizes, features, len(out), out)
