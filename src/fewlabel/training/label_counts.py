"""The first pass over a training corpus: which labels it has, and where the user's rules match."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewlabel.rules.files import RuleSet, pack_names
from fewlabel.rules.hits import RuleHits, token_hits, type_named
from fewlabel.rules.matching import Matches
from fewlabel.rules.syntax import NOTHING
from fewlabel.runtime.arrays import I64
from fewlabel.runtime.errors import log, quote
from fewlabel.text.schemes import Scheme, alternatives
from fewlabel.text.tokens import Column, Corpus, Tokens, join_corpora
from fewlabel.training.labels import repaired
from fewlabel.training.spec import ModelSpec

_UNMATCHED_SHOWN = 10


class LabelCounts(NamedTuple):
    """Totals over a text. Those of its parts can be `joined` into those of the whole."""

    labels: frozenset[str]
    labelled_sequences: int
    labelled_tokens: int
    raw_tokens: int
    rule_hits: I64  # The number of matches of each rule.
    rule_conflicts: I64  # For each rule, the matched tokens that are labelled with another type.
    constraint_hits: I64

    def joined(self, other: LabelCounts) -> LabelCounts:
        sums = (own + theirs for own, theirs in zip(self[1:], other[1:], strict=True))  # type: ignore[operator]
        return LabelCounts(self.labels | other.labels, *sums)


class CountedText(NamedTuple):
    """The labelled sequences followed by the raw ones, and what the first pass found in them."""

    tokens: Tokens
    labelled: Corpus  # It may have no sequence.
    rules: RuleSet | None
    hits: RuleHits
    counts: LabelCounts


def _conflicts(scheme: Scheme, labels: Column, rules: RuleSet, matches: Matches) -> I64:
    hits = token_hits(matches.where(matches.firsts < len(labels.ids)))
    types = [{scheme.parse(each)[1] or NOTHING for each in alternatives(c)} for c in labels.values]
    names = sorted(set().union(*types))
    kinds = [type_named(rule.label, names) for rule in rules.rules]
    # A type that no label shows was not being looked for, so other labels do not speak against it.
    differs = [[bool(own) and kind in names and kind not in own for own in types] for kind in kinds]
    table = np.array(differs, np.bool_).reshape(len(kinds), len(types))
    return np.bincount(hits.rules[table[hits.rules, labels.ids[hits.tokens]]], minlength=len(kinds))


def count_labels(
    spec: ModelSpec,
    labelled: Corpus | None,
    raw: Corpus | None,
    rules: RuleSet | None,
    partial: bool,
) -> CountedText:
    parts = [part for part in (labelled, raw) if part]
    width = min(len(part.tokens.columns) for part in parts)
    tokens = join_corpora(
        [
            Corpus(replace(part.tokens, columns=part.tokens.columns[:width]), part.labels)
            for part in parts
        ]
    ).tokens
    labelled = labelled or Corpus(
        tokens.take(np.empty(0, np.int64)), Column(np.empty(0, np.int32), [])
    )
    if spec.constrained and spec.scheme.has_spans:
        labelled = repaired(labelled, spec.scheme)
    column, hits = labelled.labels, RuleHits.find(rules, tokens)
    cells = [cell for cell, uses in zip(column.values, column.counts(), strict=True) if uses]
    if partial or spec.scheme.has_spans:
        cells = [label for cell in cells for label in alternatives(cell)]
    rule_hits = conflicts = np.empty(0, np.int64)
    if rules and hits.matches:
        rule_hits = np.bincount(hits.matches.rules, minlength=len(rules.rules))
        conflicts = _conflicts(spec.scheme, column, rules, hits.matches)
    counts = LabelCounts(
        frozenset(cells),
        len(labelled.tokens.bounds) - 1,
        len(column.ids),
        len(tokens) - len(column.ids),
        rule_hits,
        conflicts,
        np.array(list(map(len, hits.constraint_tokens)), np.int64),
    )
    return CountedText(tokens, labelled, rules, hits, counts)


def report_unmatched(counts: LabelCounts, rules: RuleSet, name_each: bool) -> None:
    """Say which rules match nothing in the text; without `name_each`, only how many."""
    unmatched = [
        (rule.place, rule.text, rule.is_firm)
        for rule, hits in zip(rules.rules, counts.rule_hits, strict=True)
        if not hits
    ] + [
        (each.place, each.feature, False)
        for each, hits in zip(rules.constraints, counts.constraint_hits, strict=True)
        if not hits
    ]
    packs = tuple(
        f"{name}:" for name in pack_names()
    )  # A user cannot act on a warning about these.
    named = [each for each in unmatched if name_each and not each[0].startswith(packs)]
    for place, text, is_firm in named[:_UNMATCHED_SHOWN]:
        effect = "the model will apply it as written" if is_firm else "it has no effect"
        log.warning(
            f"{place}: {quote(text)} matches nothing here that an earlier rule has not; {effect}"
        )
    if len(unmatched) > len(named[:_UNMATCHED_SHOWN]):
        log.info(
            f"{len(unmatched):,} rules in all match nothing in this text; `fewlabel rules check` "
            "lists them"
        )
