"""`train --scheduler`: the same plan, with the text read and kept by a cluster's workers."""

import functools
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fewlabel.cluster.residents import Residents
from fewlabel.cluster.slicing import share_out, training_slices
from fewlabel.formats.labelled import as_list
from fewlabel.formats.reading import Reading
from fewlabel.runtime.errors import InputError
from fewlabel.text.documents import Repairs
from fewlabel.text.tokens import join_corpora
from fewlabel.training.defaults import Choices, Recipe
from fewlabel.training.evidence import Evidence
from fewlabel.training.fitting import Fitter
from fewlabel.training.plan import Inputs, Plan
from fewlabel.training.shard import Shard, Share
from fewlabel.training.spread import Spread
from fewlabel.training.survey import Census, report_census

# Tokens brought to the client, to learn word clusters from and to try them on.
_LABELLED_SAMPLE, _RAW_SAMPLE = 200_000, 3_000_000


@dataclass(frozen=True, kw_only=True)
class ClusterPlan(Plan):
    shards: Residents
    sizes: dict[str, int] = field(default_factory=dict)

    def read(
        self,
        items: list[Any],
        labels: Iterable[Sequence[str]] | None,
        choices: Choices,
        reading: Reading,
        repairs: Repairs,
    ) -> Inputs:
        rules, choices = self._read_rules(bool(items), choices, reading)
        raw = as_list(self.unlabelled or []) if self.reads_raw else []
        if labels is not None or not all(
            isinstance(each, str | os.PathLike) and each != "-" for each in (*items, *raw)
        ):
            raise InputError("with a scheduler, give paths to files that its workers can read")
        shards, count = self.shards, self.shards.workers()
        labelled = share_out(
            [own for own, _ in training_slices(items, reading, count)], count, lambda own: own
        )
        unlabelled = share_out(
            list(training_slices(raw, reading, count, is_raw=True)), count, lambda pair: pair[0]
        )
        shards.settle(
            [
                functools.partial(Shard, Share(*pair, reading))
                for pair in zip(labelled, unlabelled, strict=True)
            ]
        )

        recipes = (shards.call_one(k, "recipe", (choices, not items)) for k in range(count))
        if (recipe := next(filter(None, recipes), None)) is None:
            raise InputError(
                f"{(items or raw)[0]}: found no {'labelled ' * bool(items)}text to learn from"
            )
        most = (
            _LABELLED_SAMPLE // count,
            (_RAW_SAMPLE if self.method == "auto" else 1000) // count + 1,
        )
        samples, sizes = zip(
            *shards.call(
                "read", lambda _k: (recipe, choices.scheme == "auto", *most), remember=True
            ),
            strict=True,
        )
        self.sizes.update(
            zip(("sequences", "tokens", "raw"), map(sum, zip(*sizes, strict=True)), strict=True)
        )
        if raw and not self.sizes["raw"]:
            raise InputError("found no text to learn from in what was given as unlabelled")
        own, rest = ([each for each in side if each] for side in zip(*samples, strict=True))
        return Inputs(
            recipe._replace(corpus=join_corpora(own) if own else None),
            join_corpora(rest) if rest else None,
            rules,
        )

    def _is_plain(self, inputs: Inputs) -> bool:
        return False  # Even so, the evidence is spread.

    def _evidence(
        self, inputs: Inputs, limit: int | None, min_count: int, kind: str, fitter: Fitter
    ) -> Evidence:
        shards, recipe, rules = self.shards, inputs.recipe._replace(corpus=None), inputs.rules
        raw_share = 1 if limit is None else min(1, limit / max(1, self.sizes["raw"]))
        found = shards.call(
            "survey", lambda _k: (recipe, rules, raw_share, fitter.partial), remember=True
        )
        shards.keep([k for k, each in enumerate(found) if each])
        census = functools.reduce(Census.joined, filter(None, found))
        report_census(census, rules, self.has_only_packs)
        own = replace(fitter, watch=None, dev=None)
        features = shards.call(
            "index", lambda _k: (census, self.method == "auto", own, self.penalty), remember=True
        )
        return Spread(shards, features, min_count, fitter.threads)

    def labelled_size(self, recipe: Recipe) -> dict[str, int]:
        return {name: self.sizes[name] for name in ("sequences", "tokens")}
