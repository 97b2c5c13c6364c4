"""Each rule's hits in context, and its target beside what a model does."""

from typing import Any

import numpy as np

from fewlabel.crf.parameters import Parameters
from fewlabel.features.rule_matching import Matcher
from fewlabel.runtime.arrays import I64
from fewlabel.semi import goals as aims
from fewlabel.semi.expectation import Goal, Shares
from fewlabel.semi.hits import constraint_tokens
from fewlabel.semi.rule_files import RuleSet
from fewlabel.text.tokens import Tokens

_CONTEXT = 5


def in_context(tokens: Tokens, firsts: I64, ends: I64, count: int) -> list[str]:
    """Some of these stretches, from all through the text, in brackets among their neighbours."""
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


def check_rules(
    rules: RuleSet, tokens: Tokens, model: Parameters | None, examples: int
) -> list[dict[str, Any]]:
    found, goals = [], list[Goal]()

    def add(place: str, text: str, firsts: I64, ends: I64, low: float, high: float) -> None:
        shown = in_context(tokens, firsts, ends, examples)
        found.append(
            {
                "place": place,
                "rule": text,
                "hits": len(firsts),
                "target": [low, high],
                "examples": shown,
            }
        )

    if rules.rules and tokens.columns:
        matches = Matcher(rules.rules).find(tokens.columns[0], tokens.bounds)
        for k, rule in enumerate(rules.rules):
            own = matches.where(matches.rules == k)
            add(rule.place, rule.text, own.firsts, own.ends, rule.low, rule.high)
        goals += aims.rule_goals(model, tokens, matches, rules.rules) if model else []
    for each, places in zip(
        rules.constraints, constraint_tokens(rules.constraints, tokens), strict=True
    ):
        main = max(each.targets, key=lambda target: target.high)
        add(each.place, f"{each.feature} {main.label}", places, places + 1, main.low, main.high)
        goals += (
            aims.constraint_goals(model, each._replace(targets=[main]), places, "l2")
            if model
            else []
        )
    if model:
        met = [k for k, goal in enumerate(goals) if goal.size]
        shares = Shares([goals[k] for k in met], len(tokens), len(model.labels)).measure(
            model.lattice(model.batch(tokens))
        )
        for k, share in zip(met, shares.tolist(), strict=True):
            found[k]["model"] = min(1.0, share)
    return found
