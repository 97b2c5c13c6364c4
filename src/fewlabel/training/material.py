"""Labelled and raw text, and what rules match in it, as arrays over one set of weights."""

from dataclasses import dataclass, replace

import numpy as np

from fewlabel.crf.likelihood import Dataset
from fewlabel.crf.parameters import Parameters
from fewlabel.features.rule_matching import Matcher, Matches
from fewlabel.features.rule_syntax import NOTHING
from fewlabel.lattice.types import Batch
from fewlabel.runtime.arrays import I64, Flags
from fewlabel.runtime.errors import InputError, log, quote
from fewlabel.semi.hits import constraint_tokens, labels_of_type, token_hits, type_named
from fewlabel.semi.rule_features import RULE_LINES, with_rules
from fewlabel.semi.rule_files import RuleSet
from fewlabel.text.schemes import UNKNOWN
from fewlabel.text.tokens import Column, Corpus, Tokens, join_corpora
from fewlabel.training.defaults import Recipe
from fewlabel.training.fitting import Fitter
from fewlabel.training.gold import read_gold
from fewlabel.training.prepare import Indexed, index_features, prepare
from fewlabel.training.weights import choose_tables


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
    only_hints: bool  # Whether the rules serve as features alone.

    @property
    def n_labelled(self) -> int:
        return int(self.labelled.batch.bounds[-1])


def _find_rules(rules: RuleSet, tokens: Tokens, bundled: bool) -> tuple[Matches | None, list[I64]]:
    if rules.rules and not tokens.columns:
        raise InputError(
            f"{rules.rules[0].place}: these rules need words, and the data lists features; use "
            "Mallet's form"
        )
    matches = Matcher(rules.rules).find(tokens.columns[0], tokens.bounds) if rules.rules else None
    places = constraint_tokens(rules.constraints, tokens) if rules.constraints else []
    used = set(matches.rules.tolist()) if matches else set()
    idle = [(rule.place, rule.text) for k, rule in enumerate(rules.rules) if k not in used]
    idle += [
        (each.place, each.feature)
        for each, own in zip(rules.constraints, places, strict=True)
        if not len(own)
    ]
    for place, text in idle[: 0 if bundled else 10]:
        log.warning(
            f"{place}: {quote(text)} matches nothing that an earlier rule has not, and has no "
            "effect"
        )
    if len(idle) > (0 if bundled else 10):
        log.info(
            f"{len(idle):,} rules in all match nothing in this text; `fewlabel rules check` lists "
            "them"
        )
    return matches, places


def _rule_labels(
    recipe: Recipe, rules: RuleSet, matches: Matches | None, places: list[I64], known: list[str]
) -> list[str]:
    """The labels that the rules which match need."""
    types = recipe.scheme.tags(known).type_names
    used = [rules.rules[k] for k in np.unique(matches.rules).tolist()] if matches else []
    names = {type_named(name, types) for rule in used for name in (rule.label, rule.before) if name}
    if names and not known and recipe.preset != "fields":
        names.add(NOTHING)
    labels = [label for name in names for label in labels_of_type(recipe.scheme, name, known)]
    return labels + [
        t.label
        for each, own in zip(rules.constraints, places, strict=True)
        if len(own)
        for t in each.targets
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


def _only_hints(recipe: Recipe, rules: RuleSet, known: list[str], further: list[str]) -> bool:
    """Where fields cover all the text, rules say little of their bounds, and labels say it best."""
    tags = recipe.scheme.tags
    return (
        recipe.scheme.has_spans
        and NOTHING not in known
        and not rules.constraints
        and set(tags(further).type_names) <= set(tags(known).type_names)
    )


def _from_rules(indexed: Indexed) -> Flags:
    nodes = indexed.nodes
    if not nodes.lines:
        return np.zeros(len(nodes.vocabulary), np.bool_)
    return np.array([line.text in RULE_LINES for line in nodes.lines])[
        nodes.firsts % len(nodes.lines)
    ]


def gather(
    recipe: Recipe,
    raw: Corpus | None,
    rules: RuleSet | None,
    as_features: bool,
    min_count: int,
    kind: str,
    fitter: Fitter,
    bundled: bool = False,
) -> Material:
    """With `as_features`, the model keeps the rules and sees what they match."""
    labelled, template = recipe.corpus, recipe.template
    parts = [part for part in (labelled, raw) if part]
    if len(parts) > 1:
        width = min(len(part.tokens.columns) for part in parts)
        parts = [
            Corpus(replace(part.tokens, columns=part.tokens.columns[:width]), part.labels)
            for part in parts
        ]
    tokens = join_corpora(parts).tokens
    labelled = labelled or Corpus(
        tokens.take(np.empty(0, np.int64)), Column(np.empty(0, np.int32), [])
    )
    matches, places, further = None, list[I64](), list[str]()
    only_hints = False
    if rules:
        known = [label for label in labelled.labels.values if label != UNKNOWN and "|" not in label]
        matches, places = _find_rules(rules, tokens, bundled)
        further = _rule_labels(recipe, rules, matches, places, known)
        only_hints = bool(known) and _only_hints(recipe, rules, known, further)
        if not further and not known:
            raise InputError(
                "no rule matches the text, and nothing is labelled; see `fewlabel rules check`"
            )
        if matches and len(matches.rules):
            labelled = Corpus(
                labelled.tokens, _excuse_new_types(recipe, labelled.labels, rules, matches, known)
            )
            if as_features:
                template = with_rules(template, rules.lines)

    gold = read_gold(labelled, recipe.scheme, fitter.partial, recipe.constrained, further=further)
    indexed = index_features(tokens, template, min_count, fitter.threads)
    own = indexed.batch.part(0, len(labelled.tokens.bounds) - 1) if raw else indexed.batch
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
        only_hints,
    )
