"""Computes precision, recall and F1 of predicted labels against gold labels."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from fewlabel.runtime.arrays import I32, I64, Flags, offsets
from fewlabel.runtime.errors import require_choice
from fewlabel.text.schemes import Scheme, alternatives, named_scheme, recognise
from fewlabel.text.spans import Spans, find_spans, find_strict_spans
from fewlabel.text.tokens import Column, join_columns

MODES = ("conlleval", "strict")
_MAX_CONFUSIONS = 10


@dataclass(frozen=True)
class Tally:
    """Precision, recall and F1, with the counts that they come from."""

    precision: float
    recall: float
    f1: float
    gold: int
    predicted: int
    correct: int

    @classmethod
    def of(cls, gold: int, predicted: int, correct: int) -> Tally:
        f1 = 2 * correct / max(1, gold + predicted)
        return cls(
            correct / max(1, predicted), correct / max(1, gold), f1, gold, predicted, correct
        )


@dataclass(frozen=True)
class Confusion:
    gold: str
    predicted: str
    tokens: int


@dataclass(frozen=True)
class Scores(Tally):
    """Span scores, micro-averaged over all types. `accuracy` and `confusions` count tokens."""

    accuracy: float
    tokens: int
    scheme: str
    mode: str
    types: dict[str, Tally]
    confusions: list[Confusion]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def scheme_of_both(
    gold: Column, predicted: Column, bounds: I64, place: Callable[[int], str], name: str
) -> Scheme:
    """Detect the scheme from gold and predicted labels together, as either may lack a prefix.

    Only the gold labels decide between IOB1 and IOB2.
    """
    both, length = join_columns([gold, predicted]), len(gold.ids)
    twice = np.concatenate((bounds, bounds[1:] + length))
    scheme = recognise(both, twice, lambda token: place(token % length), name)
    gold_scheme = recognise(gold, bounds, place, name) if scheme.letters == "BI" else scheme
    return gold_scheme if gold_scheme.has_spans else named_scheme(scheme.name)


def score_labels(
    gold: Column,
    predicted: Column,
    bounds: I64,
    scheme: Scheme,
    mode: str = "conlleval",
    partial: bool = False,
) -> Scores:
    """Score predictions, ignoring tokens with a partial gold label and spans that touch them."""
    require_choice("the mode", mode, MODES)
    both = join_columns([gold, predicted])
    names, (gold_ids, predicted_ids) = list(both.values), np.split(both.ids, 2)
    partial = partial or scheme.has_spans
    is_partial = np.array([partial and alternatives(name) != [name] for name in names], np.bool_)
    known = ~is_partial[gold_ids]
    tags = scheme.tags(
        ["O" if skipped else name for name, skipped in zip(names, is_partial, strict=True)]
    )

    def spans_of(ids: I32) -> Spans:
        strict = mode == "strict"
        spans = (
            find_strict_spans(scheme, tags, ids, bounds)
            if strict
            else find_spans(tags, ids, bounds)
        )
        return spans if known.all() else _without_unknown(spans, ~known, bounds, scheme.has_spans)

    gold_spans, predicted_spans = spans_of(gold_ids), spans_of(predicted_ids)
    _, a, b = np.intersect1d(
        gold_spans.starts, predicted_spans.starts, assume_unique=True, return_indices=True
    )
    is_correct = (gold_spans.ends[a] == predicted_spans.ends[b]) & (
        gold_spans.types[a] == predicted_spans.types[b]
    )
    counted = (gold_spans.types, predicted_spans.types, gold_spans.types[a][is_correct])
    counts = np.array([np.bincount(types, minlength=len(tags.type_names)) for types in counted]).T
    wrong = known & (gold_ids != predicted_ids)
    return Scores(
        **asdict(Tally.of(*map(len, counted))),
        accuracy=float(known.sum() - wrong.sum()) / max(1, int(known.sum())),
        tokens=int(known.sum()),
        scheme=scheme.name,
        mode=mode,
        types={
            name or "_": Tally.of(*row)
            for name, row in zip(tags.type_names, counts.tolist(), strict=True)
            if any(row)
        },
        confusions=_top_confusions(gold_ids[wrong], predicted_ids[wrong], names),
    )


def _without_unknown(spans: Spans, unknown: Flags, bounds: I64, may_extend: bool) -> Spans:
    """Drop the spans that contain an unknown token or, if `may_extend`, are next to one."""
    before = offsets(unknown.view(np.uint8))
    reach_back = may_extend & ~np.isin(spans.starts, bounds)
    reach_forward = may_extend & ~np.isin(spans.ends, bounds)
    return spans.where(before[spans.starts - reach_back] == before[spans.ends + reach_forward])


def _top_confusions(gold: I32, predicted: I32, names: list[str]) -> list[Confusion]:
    pairs, counts = np.unique(gold.astype(np.int64) * len(names) + predicted, return_counts=True)
    return [
        Confusion(names[pairs[k] // len(names)], names[pairs[k] % len(names)], int(counts[k]))
        for k in np.argsort(-counts, kind="stable")[:_MAX_CONFUSIONS]
    ]
