"""The first pass over a training corpus: which labels it has, and where the user's rules match."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewlabel.rules.files import RuleSet
from fewlabel.rules.hits import RuleHits, token_hits, type_named
from fewlabel.rules.matching import Matches
from fewlabel.rules.syntax import NOTHING
from fewlabel.runtime.arrays import I64
from fewlabel.text.schemes import Scheme, alternatives
from fewlabel.text.tokens import Column, Corpus, Tokens, join_corpora
from fewlabel.training.labels import repaired
from fewlabel.training.spec import ModelSpec


class LabelCounts(NamedTuple):
    """Totals over a text. Those of its parts can be `joined` into those of the whole."""

    labels: frozenset[str]
    labelled_sequences: int
    labelled_tokens: int
    raw_tokens: int
    rule_hits: I64  # The number of matches of each rule.
    rule_checks: I64  # For each rule, the matched tokens that have a label,
    rule_conflicts: I64  # and those whose label is another type.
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


def _check_rules(
    scheme: Scheme, labels: Column, rules: RuleSet, matches: Matches
) -> tuple[I64, I64]:
    """Return, for each rule, its matched tokens that have a label, and those with another type."""
    hits = token_hits(matches.where(matches.firsts < len(labels.ids)))
    types = [{scheme.parse(each)[1] or NOTHING for each in alternatives(c)} for c in labels.values]
    names = sorted(set().union(*types))
    is_checked, differs = np.zeros((2, len(rules.rules), len(types)), np.bool_)
    for k, rule in enumerate(rules.rules):
        kind = type_named(rule.label, names)
        # Nobody was looking for a type that no label shows, so an O does not speak against it.
        is_checked[k] = [bool(own) and (kind in names or NOTHING not in own) for own in types]
        differs[k] = [kind not in own for own in types]
    cells, size = (hits.rules, labels.ids[hits.tokens]), len(rules.rules)
    return (
        np.bincount(hits.rules[is_checked[cells]], minlength=size),
        np.bincount(hits.rules[(is_checked & differs)[cells]], minlength=size),
    )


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
    rule_hits = checks = conflicts = np.empty(0, np.int64)
    if rules and hits.matches:
        rule_hits = np.bincount(hits.matches.rules, minlength=len(rules.rules))
        checks, conflicts = _check_rules(spec.scheme, column, rules, hits.matches)
    counts = LabelCounts(
        frozenset(cells),
        len(labelled.tokens.bounds) - 1,
        len(column.ids),
        len(tokens) - len(column.ids),
        rule_hits,
        checks,
        conflicts,
        np.array(list(map(len, hits.constraint_tokens)), np.int64),
    )
    return CountedText(tokens, labelled, rules, hits, counts)
