"""Reads and indexes a training corpus on a Dask cluster, for `train --scheduler`.

Each worker runs the functions that `training.data.LocalBackend` runs, on its share of the files.
"""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fewlabel.distributed.connection import connect
from fewlabel.distributed.data import DistributedData
from fewlabel.distributed.shard import Shard
from fewlabel.distributed.slicing import divide_by_size, training_slices
from fewlabel.distributed.worker_shards import WorkerShards
from fewlabel.formats.arguments import is_path, paths_and_texts
from fewlabel.rules.files import RuleSet
from fewlabel.runtime.errors import InputError
from fewlabel.text.tokens import join_corpora
from fewlabel.training.fit import Fitter
from fewlabel.training.inputs import Inputs, Text
from fewlabel.training.label_counts import LabelCounts
from fewlabel.training.options import TrainOptions
from fewlabel.training.spec import ModelSpec

# Tokens brought to the client, to learn word clusters from and to try them on.
_LABELLED_SAMPLE, _RAW_SAMPLE = 200_000, 3_000_000
_FOR_THE_CLIENT = ("data", "rules", "unlabelled", "init", "dev", "patience", "watch")


def _shares(inputs: Inputs, count: int) -> list[Inputs]:
    """Split the inputs' files among this many workers."""
    options = inputs.options
    raw = [item for source in inputs.raw for item in paths_and_texts(source)]
    if inputs.projects:
        raise InputError("workers cannot share a project; leave out --scheduler")
    if (
        options.labels is not None
        or any(not is_path(item) or os.fspath(item) == "-" for item in (*inputs.labelled, *raw))
        or any(isinstance(item, str) for item in raw)
    ):
        raise InputError("with a scheduler, give paths to files that its workers can read")
    slices = [own for own, _ in training_slices(inputs.labelled, options.reading, count)]
    raw_slices = training_slices(raw, options.reading, count, is_raw=True)
    portable = replace(options, **{name: getattr(TrainOptions, name) for name in _FOR_THE_CLIENT})
    return [
        replace(
            inputs,
            options=portable,
            labelled=labelled,
            raw=[own for own, is_found in unlabelled if not is_found],
            raw_documents=[own for own, is_found in unlabelled if is_found],
        )
        for labelled, unlabelled in zip(
            divide_by_size(slices, count, lambda own: own),
            divide_by_size(raw_slices, count, lambda pair: pair[0]),
            strict=True,
        )
    ]


class DistributedBackend:
    """Each worker reads and keeps a share of the text. See `training.data.Backend`."""

    def __init__(self, shards: WorkerShards) -> None:
        self._shards = shards

    def read(self, inputs: Inputs) -> Text:
        shards, count = self._shards, self._shards.workers()
        shards.create([functools.partial(Shard, share) for share in _shares(inputs, count)])
        specs = (shards.call_one(k, "choose_spec", ()) for k in range(count))
        if (spec := next(filter(None, specs), None)) is None:
            raise InputError(f"found no {'labelled ' * bool(inputs.labelled)}text to learn from")
        raw_sample = _RAW_SAMPLE if inputs.options.method == "auto" else 1000
        arguments = spec, _LABELLED_SAMPLE // count, raw_sample // count + 1
        labelled, raw, sizes = zip(
            *shards.call("read", lambda _k: arguments, remember=True), strict=True
        )
        self._raw_sizes: Sequence[int] = sizes
        if inputs.raw and not any(sizes):
            raise InputError("found no text to learn from in what was given as unlabelled")
        samples = ([each for each in side if each] for side in (labelled, raw))
        return Text(spec, *(join_corpora(parts) if parts else None for parts in samples))

    def count(self, rules: RuleSet | None, raw_limit: int | None) -> LabelCounts:
        sizes = self._raw_sizes
        share = 1 if raw_limit is None else raw_limit / max(1, sum(sizes))
        found = self._shards.call(
            "count", lambda k: (rules, round(share * sizes[k])), remember=True
        )
        if not any(found):
            raise InputError(f"--raw-limit {raw_limit} leaves no sequence to learn from; raise it")
        self._shards.keep([k for k, each in enumerate(found) if each])
        self._rules, self._counts = rules, functools.reduce(LabelCounts.joined, filter(None, found))
        return self._counts

    def index(self, spec: ModelSpec, fitter: Fitter, more_labels: Sequence[str]) -> DistributedData:
        features = self._shards.call(
            "index", lambda _k: (spec, self._counts, more_labels), remember=True
        )
        return DistributedData(self._shards, features, self._rules, self._counts, fitter)


@contextlib.contextmanager
def open_backend(scheduler: str) -> Iterator[DistributedBackend]:
    with connect(scheduler) as client:
        yield DistributedBackend(WorkerShards(client))
