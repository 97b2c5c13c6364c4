"""Labelled and raw text, and what rules match in it, as arrays over one set of weights."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fewlabel.crf.likelihood import Dataset
from fewlabel.crf.parameters import Parameters
from fewlabel.features.rule_matching import Matches
from fewlabel.features.rule_syntax import NOTHING, Rule
from fewlabel.lattice.types import Batch
from fewlabel.runtime.arrays import I64, Flags
from fewlabel.runtime.errors import InputError
from fewlabel.semi.hits import labels_of_type, token_hits, type_named
from fewlabel.semi.rule_features import RULE_LINES, with_rules
from fewlabel.semi.rule_files import RuleSet
from fewlabel.text.schemes import UNKNOWN
from fewlabel.text.tokens import Column, Corpus, Tokens
from fewlabel.training.defaults import Recipe
from fewlabel.training.fitting import Fitter
from fewlabel.training.gold import read_gold
from fewlabel.training.prepare import Indexed, index_features, prepare
from fewlabel.training.survey import Census, Survey
from fewlabel.training.weights import choose_tables


class Outline(NamedTuple):
    """What a method needs to know of the text, wherever that is."""

    model: Parameters  # With no weights yet.
    rules: RuleSet | None
    census: Census
    only_hints: bool  # Whether the rules serve as features alone.
    n_labelled: int
    n_raw: int

    @property
    def matched(self) -> list[Rule]:
        return [self.rules.rules[k] for k in self.census.rules] if self.rules else []


@dataclass(frozen=True)
class Material:
    model: Parameters  # With no weights yet.
    labelled: Dataset  # The first sequences of `tokens`; it may have none.
    tokens: Tokens
    batch: Batch  # Of all the tokens.
    rules: RuleSet | None
    matches: Matches | None
    constraint_places: list[I64]
    from_rules: Flags  # For each node feature, whether it tells what a rule says.
    census: Census
    only_hints: bool

    @property
    def outline(self) -> Outline:
        n_labelled = int(self.labelled.batch.bounds[-1])
        return Outline(
            self.model,
            self.rules,
            self.census,
            self.only_hints,
            n_labelled,
            len(self.tokens) - n_labelled,
        )


def _rule_labels(recipe: Recipe, rules: RuleSet, census: Census) -> list[str]:
    """The labels that the rules which match need."""
    known = sorted(census.labels)
    types, used = recipe.scheme.tags(known).type_names, [rules.rules[k] for k in census.rules]
    names = {type_named(name, types) for rule in used for name in (rule.label, rule.before) if name}
    if names and not known and recipe.preset != "fields":
        names.add(NOTHING)
    labels = [label for name in names for label in labels_of_type(recipe.scheme, name, known)]
    return labels + [
        target.label for k in census.constraints for target in rules.constraints[k].targets
    ]


def _excuse_new_types(
    recipe: Recipe, labels: Column, rules: RuleSet, matches: Matches, known: list[str]
) -> Column:
    """Where the labelled data never has a rule's type, its O does not speak against the rule."""
    types = recipe.scheme.tags(known).type_names
    is_new = np.array(
        [
            rule.is_firm and type_named(rule.label, types) not in (*types, NOTHING)
            for rule in rules.rules
        ]
    )
    places = token_hits(matches.where(is_new[matches.rules])).tokens
    ids, values = labels.ids.copy(), list(labels.values)
    places = places[places < len(ids)]
    if not (len(places) and NOTHING in values and recipe.scheme.has_spans):
        return labels
    values += [UNKNOWN] * (UNKNOWN not in values)
    ids[places[ids[places] == values.index(NOTHING)]] = values.index(UNKNOWN)
    return Column(ids, values)


def _only_hints(recipe: Recipe, rules: RuleSet, known: list[str]) -> bool:
    """Where fields cover all the text, rules say little of their bounds, and labels say it best."""
    return recipe.scheme.has_spans and NOTHING not in known and not rules.constraints


def _from_rules(indexed: Indexed) -> Flags:
    nodes = indexed.nodes
    if not nodes.lines:
        return np.zeros(len(nodes.vocabulary), np.bool_)
    return np.array([line.text in RULE_LINES for line in nodes.lines])[
        nodes.firsts % len(nodes.lines)
    ]


def gather(found: Survey, as_features: bool, min_count: int, kind: str, fitter: Fitter) -> Material:
    """With `as_features`, the model keeps the rules and sees what they match."""
    recipe, rules, tokens, labelled, matches, places, census = found
    template = recipe.template
    known = sorted(census.labels)
    further = list[str]()
    only_hints = False
    if rules:
        further = _rule_labels(recipe, rules, census)
        only_hints = bool(known) and _only_hints(recipe, rules, known)
        if not further and not known:
            raise InputError(
                "no rule matches the text, and nothing is labelled; see `fewlabel rules check`"
            )
        if matches and census.rules:
            labelled = Corpus(
                labelled.tokens, _excuse_new_types(recipe, labelled.labels, rules, matches, known)
            )
            template = with_rules(template, rules.lines) if as_features else template

    gold = read_gold(
        labelled, recipe.scheme, fitter.partial, recipe.constrained, further=[*known, *further]
    )
    indexed = index_features(tokens, template, min_count, fitter.threads)
    own = (
        indexed.batch.part(0, len(labelled.tokens.bounds) - 1)
        if len(labelled.tokens.bounds) < len(tokens.bounds)
        else indexed.batch
    )
    tables = choose_tables(kind, own, gold.masks, indexed.shape(len(gold.labels)))
    remedy = (
        "pass --weights observed, or " * (kind != "observed")
        + "drop rare features with --min-count 2"
    )
    data, model = prepare(
        indexed, gold, tables, fitter.bytes_needed, remedy, recipe.scheme, recipe.constrained
    )
    model = replace(model, tokeniser=recipe.tokeniser, device=fitter.device)
    return Material(
        model,
        data._replace(batch=own),
        tokens,
        indexed.batch,
        rules,
        matches,
        places,
        _from_rules(indexed),
        census,
        only_hints,
    )
