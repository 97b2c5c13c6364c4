"""Precision, recall and F1 of predicted labels."""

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
_CONFUSIONS = 10


@dataclass(frozen=True)
class Tally:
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
    """Spans of all types together; `accuracy` and `confusions` are by token."""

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
    """The scheme of the gold labels, unless the predictions use letters that they happen not to."""
    both, length = join_columns([gold, predicted]), len(gold.ids)
    twice = np.concatenate((bounds, bounds[1:] + length))
    scheme = recognise(both, twice, lambda token: place(token % length), name)
    own = recognise(gold, bounds, place, name) if scheme.letters == "BI" else scheme
    return own if own.has_spans else named_scheme(scheme.name)


def score_labels(
    gold: Column,
    predicted: Column,
    bounds: I64,
    scheme: Scheme,
    mode: str = "conlleval",
    partial: bool = False,
) -> Scores:
    """Tokens with a partial gold label are left out, and so are the spans that touch them."""
    require_choice("the mode", mode, MODES)
    both = join_columns([gold, predicted])
    names, (gold_ids, predicted_ids) = list(both.values), np.split(both.ids, 2)
    partial = partial or scheme.has_spans
    vague = np.array([partial and alternatives(name) != [name] for name in names], np.bool_)
    known = ~vague[gold_ids]
    tags = scheme.tags(["O" if unsure else name for name, unsure in zip(names, vague, strict=True)])

    def spans_of(ids: I32) -> Spans:
        strict = mode == "strict"
        spans = (
            find_strict_spans(scheme, tags, ids, bounds)
            if strict
            else find_spans(tags, ids, bounds)
        )
        return spans if known.all() else _clear_of(spans, ~known, bounds, scheme.has_spans)

    wanted, found = spans_of(gold_ids), spans_of(predicted_ids)
    _, a, b = np.intersect1d(wanted.starts, found.starts, assume_unique=True, return_indices=True)
    right = (wanted.ends[a] == found.ends[b]) & (wanted.types[a] == found.types[b])
    counted = (wanted.types, found.types, wanted.types[a][right])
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
        confusions=_commonest(gold_ids[wrong], predicted_ids[wrong], names),
    )


def _clear_of(spans: Spans, unknown: Flags, bounds: I64, may_extend: bool) -> Spans:
    before = offsets(unknown.view(np.uint8))
    reach_back = may_extend & ~np.isin(spans.starts, bounds)
    reach_on = may_extend & ~np.isin(spans.ends, bounds)
    return spans.where(before[spans.starts - reach_back] == before[spans.ends + reach_on])


def _commonest(gold: I32, predicted: I32, names: list[str]) -> list[Confusion]:
    pairs, counts = np.unique(gold.astype(np.int64) * len(names) + predicted, return_counts=True)
    return [
        Confusion(names[pairs[k] // len(names)], names[pairs[k] % len(names)], int(counts[k]))
        for k in np.argsort(-counts, kind="stable")[:_CONFUSIONS]
    ]
