"""Reports how often each rule matches a text, with examples in context, for `rules check`."""

from typing import Any

import numpy as np

from fewlabel.rules.files import Constraint, RuleSet, Target
from fewlabel.rules.hits import RuleHits
from fewlabel.runtime.arrays import I64
from fewlabel.text.tokens import Tokens

_CONTEXT = 5


def in_context(tokens: Tokens, firsts: I64, ends: I64, count: int) -> list[str]:
    """Return up to `count` evenly spaced matches, each in brackets among the words around it."""
    shown = []
    for k in (
        np.unique(np.linspace(0, len(firsts) - 1, min(count, len(firsts))).astype(int)).tolist()
        if tokens.columns
        else ()
    ):
        first, end, words = int(firsts[k]), int(ends[k]), tokens.columns[0]
        s = int(tokens.bounds.searchsorted(first, side="right"))
        low = max(tokens.bounds[s - 1], first - _CONTEXT)
        high = min(tokens.bounds[s], end + _CONTEXT)
        before, inside, after = (
            " ".join(words.values[word].strip() for word in words.ids[a:b])
            for a, b in ((low, first), (first, end), (end, high))
        )
        shown.append(f"{before} [{inside}] {after}".strip())
    return shown


def main_target(constraint: Constraint) -> Target:
    """Return the target of the label that a constraint allows the largest share."""
    return max(constraint.targets, key=lambda target: target.high)


def describe_hits(
    rules: RuleSet, tokens: Tokens, hits: RuleHits, examples: int
) -> list[dict[str, Any]]:
    """Return a record for each rule, and then for each constraint."""

    def record(place: str, text: str, firsts: I64, ends: I64, *target: float) -> dict[str, Any]:
        return {
            "place": place,
            "rule": text,
            "hits": len(firsts),
            "target": list(target),
            "examples": in_context(tokens, firsts, ends, examples),
        }

    records = []
    for k, rule in enumerate(rules.rules):
        assert hits.matches
        matches = hits.matches.where(hits.matches.rules == k)
        records.append(
            record(rule.place, rule.text, matches.firsts, matches.ends, rule.low, rule.high)
        )
    for each, places in zip(rules.constraints, hits.constraint_tokens, strict=True):
        label, low, high = main_target(each)
        records.append(record(each.place, f"{each.feature} {label}", places, places + 1, low, high))
    return records
