"""Turning rules and constraints into goals: target label shares for generalized expectation."""

from collections.abc import Sequence

import numpy as np

from fewlabel.crf.expectation import KL, KL_PART, L2, Goal
from fewlabel.crf.parameters import Parameters
from fewlabel.rules.files import Constraint
from fewlabel.rules.hits import ANYWHERE, position_sets, token_hits
from fewlabel.rules.matching import Matches
from fewlabel.rules.syntax import DEFAULT_SHARE, NOTHING, Rule
from fewlabel.runtime.arrays import F64, I64, Flags
from fewlabel.text.tokens import Tokens
from fewlabel.training.weak_labels import WordStats, presumed_outside

# A rule's weight is this times the root of its hits: a share of many tokens is harder to move.
_RULE_WEIGHT = 10


def share_goal(rule: Rule, parts: Sequence[tuple[I64, Flags]], before: Flags | None = None) -> Goal:
    penalty = KL if rule.penalty == "kl" or (rule.low == rule.high and not rule.penalty) else L2
    return Goal(parts, rule.low, rule.high, rule.weight * _RULE_WEIGHT, penalty, before, grows=True)


def rule_goals(
    model: Parameters, tokens: Tokens, matches: Matches, rules: Sequence[Rule]
) -> list[Goal]:
    """Return one goal for each rule, over the tokens that it matches."""
    hits, goals = token_hits(matches), []
    cuts = hits.rules.searchsorted(np.arange(len(rules) + 1))
    for rule, low, high in zip(rules, cuts, cuts[1:], strict=False):
        places, positions = hits.tokens[low:high], hits.positions[low:high]
        sets, before = position_sets(model.scheme, model.labels, rule.label), None
        if rule.before is not None:
            before = position_sets(model.scheme, model.labels, rule.before)[ANYWHERE]
            kept = ~np.isin(places, tokens.bounds)
            places, positions = places[kept], np.full(kept.sum(), ANYWHERE)
        parts = [
            (places[positions == position], sets[position]) for position in np.unique(positions)
        ]
        goals.append(share_goal(rule, parts, before))
    return goals


def background_goals(
    model: Parameters,
    tokens: Tokens,
    matches: Matches,
    rules: Sequence[Rule],
    stats: WordStats | None = None,
) -> list[Goal]:
    """Return a goal that keeps ordinary tokens outside entities.

    Without it, a model could meet rules that name only entities by tagging every token as one.
    """
    outside = position_sets(model.scheme, model.labels, NOTHING)[ANYWHERE]
    if not outside.any():
        return []
    places = np.flatnonzero(presumed_outside(tokens, matches, rules, stats))
    return [Goal([(places, outside)], (1 + DEFAULT_SHARE) / 2, 1, _RULE_WEIGHT, KL, grows=True)]


def constraint_goals(
    model: Parameters, constraint: Constraint, places: I64, penalty: str
) -> list[Goal]:
    """Return one goal for each of a constraint's target labels, with Mallet's weight of 1."""
    whole = constraint.is_distribution and penalty != "l2"
    total = sum(target.low for target in constraint.targets) if whole else 1
    kind = KL_PART if whole else KL if penalty == "kl" else L2
    return [
        Goal([(places, np.array(model.labels) == label)], low / total, high / total, 1, kind)
        for label, low, high in constraint.targets
    ]


def proportion_goals(shares: F64, n_tokens: int, weight: float) -> list[Goal]:
    """Return goals that hold each label to its share of all the tokens."""
    everywhere = np.arange(n_tokens)
    return [
        Goal([(everywhere, label)], share, share, weight, KL_PART)
        for label, share in zip(np.eye(len(shares), dtype=np.bool_), shares.tolist(), strict=True)
    ]
