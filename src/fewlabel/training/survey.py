"""A first look at the text: which labels it has, and where rules match."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewlabel.features.rule_matching import Matcher, Matches
from fewlabel.runtime.arrays import I64
from fewlabel.runtime.errors import InputError, log, quote
from fewlabel.semi.hits import constraint_tokens
from fewlabel.semi.rule_files import RuleSet
from fewlabel.text.schemes import alternatives
from fewlabel.text.tokens import Column, Corpus, Tokens, join_corpora
from fewlabel.training.defaults import Recipe
from fewlabel.training.gold import mended

_IDLE_SHOWN = 10


class Census(NamedTuple):
    """The labels in a text, and the numbers of the rules and constraints that match in it."""

    labels: frozenset[str]
    rules: frozenset[int]
    constraints: frozenset[int]

    def joined(self, other: Census) -> Census:
        return Census(
            self.labels | other.labels,
            self.rules | other.rules,
            self.constraints | other.constraints,
        )


class Survey(NamedTuple):
    recipe: Recipe
    rules: RuleSet | None
    tokens: Tokens
    labelled: Corpus  # The first sequences of `tokens`; it may have none.
    matches: Matches | None
    constraint_places: list[I64]
    census: Census


def survey(recipe: Recipe, raw: Corpus | None, rules: RuleSet | None, partial: bool) -> Survey:
    parts = [part for part in (recipe.corpus, raw) if part]
    if len(parts) > 1:
        width = min(len(part.tokens.columns) for part in parts)
        parts = [
            Corpus(replace(part.tokens, columns=part.tokens.columns[:width]), part.labels)
            for part in parts
        ]
    tokens = join_corpora(parts).tokens
    labelled = recipe.corpus or Corpus(
        tokens.take(np.empty(0, np.int64)), Column(np.empty(0, np.int32), [])
    )
    if recipe.constrained and recipe.scheme.has_spans:
        labelled = mended(labelled, recipe.scheme)
    cells = [
        cell
        for cell, uses in zip(labelled.labels.values, labelled.labels.counts(), strict=True)
        if uses
    ]
    if partial or recipe.scheme.has_spans:
        cells = [label for cell in cells for label in alternatives(cell)]
    matches, places = None, []
    if rules and rules.rules:
        if not tokens.columns:
            raise InputError(
                f"{rules.rules[0].place}: these rules need words, and the data lists features; use "
                "Mallet's form"
            )
        matches = Matcher(rules.rules).find(tokens.columns[0], tokens.bounds)
    if rules and rules.constraints:
        places = constraint_tokens(rules.constraints, tokens)
    census = Census(
        frozenset(cells),
        frozenset(np.unique(matches.rules).tolist() if matches else ()),
        frozenset(k for k, own in enumerate(places) if len(own)),
    )
    return Survey(recipe, rules, tokens, labelled, matches, places, census)


def report_census(census: Census, rules: RuleSet | None, bundled: bool) -> None:
    """Name the rules that match nothing; or for bundled packs, only count them."""
    if rules is None:
        return
    idle = [(rule.place, rule.text) for k, rule in enumerate(rules.rules) if k not in census.rules]
    idle += [
        (each.place, each.feature)
        for k, each in enumerate(rules.constraints)
        if k not in census.constraints
    ]
    shown = 0 if bundled else _IDLE_SHOWN
    for place, text in idle[:shown]:
        log.warning(
            f"{place}: {quote(text)} matches nothing that an earlier rule has not, and has no "
            "effect"
        )
    if len(idle) > shown:
        log.info(
            f"{len(idle):,} rules in all match nothing in this text; `fewlabel rules check` lists "
            "them"
        )
