"""Training data that is split among shards: one vocabulary, and losses summed over the shards."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fewlabel.crf.expectation import SIZE, Targets
from fewlabel.crf.likelihood import Dataset, Usage
from fewlabel.distributed.worker_shards import WorkerShards
from fewlabel.features.vocabulary import Vocabulary
from fewlabel.lattice.layout import free_masks
from fewlabel.lattice.types import NO_FEATURES, Batch
from fewlabel.optimize.lbfgs import Loss
from fewlabel.rules.files import RuleSet
from fewlabel.runtime.arrays import F32, F64, I64, U64, offsets, padded
from fewlabel.runtime.jit import kernel, unsigned
from fewlabel.runtime.threads import run_shards
from fewlabel.text import strings
from fewlabel.text.hash_table import number_keys
from fewlabel.text.tokens import Column, join_columns
from fewlabel.training.fit import Fitter
from fewlabel.training.label_counts import LabelCounts
from fewlabel.training.training_set import Supervision
from fewlabel.training.weak_labels import WordStats, word_stats
from fewlabel.training.weights import with_dense_layout


@kernel
def _take_rows(whole: F32, rows: I64, width: int, out: F32) -> None:
    for k in range(len(rows)):
        for j in range(width):
            out[unsigned(k * width + j)] = whole[unsigned(rows[k] * width + j)]


@kernel
def _add_rows(part: F32, rows: I64, width: int, low: int, high: int, out: F32) -> None:
    for k in range(len(rows)):
        for j in range(width if low <= rows[k] < high else 0):
            out[unsigned(rows[k] * width + j)] += part[unsigned(k * width + j)]


class Merged(NamedTuple):
    """The node features, or the edge features, of all the shards in one numbering."""

    keys: U64  # The features that are common enough, the commonest first.
    rows: list[I64]  # For each shard, the merged row of each of its features, or -1 if dropped.
    named: list[I64]  # For each shard, the features that it is the first to have, and so names.


def merge_features(found: Sequence[tuple[U64, I64]], min_count: int) -> Merged:
    keys, numbers = number_keys(np.concatenate([own for own, _ in found]))
    counts = np.bincount(numbers, np.concatenate([own for _, own in found]), len(keys))
    order = np.argsort(~np.minimum(counts, 65535).astype(np.uint16), kind="stable")
    order = order[counts[order] >= max(1, min_count)]
    rows = np.full(len(keys), -1)
    rows[order] = np.arange(len(order))
    is_first = np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0
    cuts = offsets([len(own) for own, _ in found])[1:-1]
    named = [np.flatnonzero(own) for own in np.split(is_first & (rows[numbers] >= 0), cuts)]
    return Merged(keys[order], np.split(rows[numbers], cuts), named)


class DistributedData:
    """See `TrainingData`. Shards are summed in a fixed order, whichever worker holds each."""

    def __init__(
        self,
        shards: WorkerShards,
        features: Sequence[Sequence[tuple[U64, I64]]],
        rules: RuleSet | None,
        counts: LabelCounts,
        fitter: Fitter,
    ) -> None:
        self._shards, self._threads, self.rules, self.counts = shards, fitter.threads, rules, counts
        sides = [
            merge_features(own, fitter.options.min_count) for own in zip(*features, strict=True)
        ]
        names = shards.call("names", lambda k: tuple(side.named[k] for side in sides))
        models = shards.call(
            "keep", lambda k: tuple(side.rows[k] >= 0 for side in sides), remember=True
        )
        known = []
        for side, own in zip(sides, zip(*names, strict=True), strict=True):
            rows = np.concatenate(
                [rows[named] for rows, named in zip(side.rows, side.named, strict=True)]
            )
            known.append(Vocabulary(side.keys, strings.concatenate(own).take(np.argsort(rows))))
        self.model = with_dense_layout(models[0], nodes=known[0], edges=known[1])
        self._nodes, self._edges = ([own[own >= 0] for own in side.rows] for side in sides)
        for firm in (True, False) if counts.rule_hits.any() else ():
            self._share_word_stats(firm)

    def _tables(self, k: int) -> tuple[list[tuple[I64, int, int, int]], int]:
        """Return each table's rows, width and offsets here and in shard k; and shard k's size."""
        layout = self.model.layout
        width, edges = layout.n_labels, np.append(0, self._edges[k] + 1)
        offset = padded(len(edges) * width**2)
        size = padded(offset + len(self._nodes[k]) * width) + layout.size - padded(layout.nodes.end)
        return [(edges, width**2, 0, 0), (self._nodes[k], width, layout.nodes.offset, offset)], size

    def _weights_of(self, k: int, weights: F32) -> F32:
        tables, size = self._tables(k)
        own = np.zeros(size, np.float32)
        for rows, width, here, there in tables:
            _take_rows(weights[here:], rows, width, own[there:])
        return own

    def _sum(self, parts: Sequence[F32], out: F32) -> None:
        out[:] = 0

        def add_block(block: int) -> None:
            for k, part in enumerate(parts):
                for (rows, width, here, there), known in zip(
                    self._tables(k)[0],
                    (self.model.edges, self.model.nodes),
                    strict=True,
                ):
                    low, high = (
                        (len(known) + 1) * each // self._threads for each in (block, block + 1)
                    )
                    _add_rows(part[there:], rows, width, low, high, out[here:])

        run_shards(add_block, self._threads, self._threads)

    def _share_word_stats(self, firm: bool) -> None:
        """Which tokens are presumed outside depends on how the whole text uses their words."""
        found = self._shards.call("word_counts", lambda _k: (firm,))
        words = join_columns([Column(np.arange(len(own), dtype=np.int32), own) for own, _ in found])
        counts = np.zeros((words.size, found[0][1].shape[1]))
        np.add.at(counts, words.ids, np.concatenate([own for _, own in found]))
        whole = word_stats(words.values, counts)
        own = np.split(words.ids, offsets([len(own) for own, _ in found])[1:-1])
        self._shards.call(
            "set_word_stats",
            lambda k: (firm, WordStats(*(flags[own[k]] for flags in whole))),
            remember=True,
        )

    def _usage(self, parts: Sequence[Usage]) -> Usage:
        model = self.model
        nodes, edges = np.zeros((2, len(model.nodes))), np.zeros((2, len(model.edges)))
        for k, part in enumerate(parts):
            nodes[:, self._nodes[k]] += part.nodes
            edges[:, self._edges[k]] += part.edges
        return Usage(nodes, edges, sum(part.tokens for part in parts))

    def _for_shard(self, k: int, source: Any) -> Any:
        """A source of supervision, with any teacher's weights cut down to one shard's features."""
        has_teacher = hasattr(source, "teacher")
        return (
            replace(source, teacher=self._weights_of(k, source.teacher)) if has_teacher else source
        )

    def objective(
        self, masks: Supervision[Dataset], *others: Supervision[Loss]
    ) -> tuple[Dataset, list[Loss]]:
        shards, layout, sources = self._shards, self.model.layout, (masks, *others)
        shards.forget("begin", "measure")
        begun = shards.call(
            "begin", lambda k: tuple(self._for_shard(k, s) for s in sources), remember=True
        )
        usages, tables = zip(*begun, strict=True)
        has_goals = tables[0] is not None
        tables = tables if has_goals else (np.empty((0, SIZE + 1)),) * len(tables)
        sizes, table = np.array([each[:, SIZE] for each in tables]), tables[0].copy()
        table[:, SIZE] = sizes.sum(axis=0)
        targets, parts = Targets(table), sizes / np.maximum(1, table[:, SIZE])

        def loss(weights: F32, gradient: F32) -> float:
            value, slopes = 0.0, np.zeros(len(table))
            if has_goals:
                shares = np.zeros_like(parts)
                shards.forget("measure")
                shares[sizes > 0] = np.concatenate(
                    shards.call("measure", lambda k: (self._weights_of(k, weights),), remember=True)
                )
                value, slopes = targets.penalty((shares * parts).sum(axis=0))
            found = shards.call(
                "gradient",
                lambda k: (
                    None if has_goals else self._weights_of(k, weights),
                    (slopes * parts[k])[sizes[k] > 0],
                ),
            )
            self._sum([own for _, own in found], gradient)
            return value + sum(own for own, _ in found)

        nothing = Batch(np.zeros(1, np.int64), NO_FEATURES._replace(starts=np.zeros(1, np.int64)))
        dataset = Dataset(nothing, free_masks(layout.n_labels), layout, usage=self._usage(usages))
        return dataset, [loss]

    def label_totals(self, weights: F32) -> F64:
        return np.sum(
            self._shards.call("label_totals", lambda k: (self._weights_of(k, weights),)), axis=0
        )
