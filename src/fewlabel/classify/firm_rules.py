"""Lets a reliable rule override the classifier, if the rule matched too few texts to be learned.

A firm rule is one that claims to be right at least 90% of the time. In the feature arrays, the
feature numbered k marks the texts that rule k matches.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewlabel.classify.svm import Texts
from fewlabel.rules.hits import type_named
from fewlabel.rules.syntax import Rule
from fewlabel.runtime.arrays import F32, I64
from fewlabel.runtime.errors import log

_ENOUGH_TO_LEARN = 20  # A rule that matches this many training texts is left to the SVM.


def rule_matches(texts: Texts, n_rules: int) -> tuple[I64, I64]:
    """Return the text number and the rule number of each match."""
    places = np.flatnonzero(texts.rows < n_rules)
    return texts.starts.searchsorted(places, side="right") - 1, texts.rows[places].astype(np.int64)


class RuleRecord(NamedTuple):
    """How a rule does on the labelled texts."""

    rule_class: int  # -1 if the rule is not firm, or its class is unknown.
    right: int  # The labelled matches that have that class.
    labelled: int


def rule_records(
    rules: Sequence[Rule], names: Sequence[str], texts: Texts, which: I64, classes: I64
) -> list[RuleRecord]:
    """Check each rule against the labelled texts numbered `which`, whose classes are `classes`."""
    hit_texts, hit_rules = rule_matches(texts, len(rules))
    known, records = np.full(len(texts.starts) - 1, -1), []
    known[which] = classes
    is_labelled = known[hit_texts] >= 0
    hit_classes, hit_rules = known[hit_texts[is_labelled]], hit_rules[is_labelled]
    for k, rule in enumerate(rules):
        name, given = type_named(rule.label, names), hit_classes[hit_rules == k]
        rule_class = names.index(name) if rule.is_firm and name in names else -1
        records.append(RuleRecord(rule_class, int((given == rule_class).sum()), len(given)))
    return records


def deciding_classes(
    rules: Sequence[Rule], names: Sequence[str], texts: Texts, classes: I64
) -> list[int]:
    """Return the class that each rule sets outright, or -1. The list is empty if no rule does.

    The labelled texts come first in `texts`, and `classes` gives their classes. A rule that
    they contradict is left to the SVM.
    """
    hits = np.bincount(rule_matches(texts, len(rules))[1], minlength=len(rules))
    for rule, matches in zip(rules, hits, strict=True):
        if not matches and not rule.is_firm:
            log.warning(
                f"{rule.place}: this rule is not firm and matches no text, so has no effect"
            )
    records = rule_records(rules, names, texts, np.arange(len(classes)), classes)
    trusted = [
        rule_class if right >= rule.low * labelled else -1
        for rule, (rule_class, right, labelled) in zip(rules, records, strict=True)
    ]
    deciding = np.where(hits < _ENOUGH_TO_LEARN, trusted, -1).tolist()
    return deciding if max(deciding, default=-1) >= 0 else []


def apply(
    rules: Sequence[Rule], deciding: Sequence[int], texts: Texts, best: I64, probabilities: F32
) -> None:
    """Override predictions in place, where the first firm rule to match sets the class outright."""
    hit_texts, hit_rules = rule_matches(texts, len(rules))
    is_firm = np.array([rule.is_firm for rule in rules])[hit_rules]
    first = np.full(len(best), len(rules))
    np.minimum.at(first, hit_texts[is_firm], hit_rules[is_firm])
    rule_classes = np.append(deciding, -1)[first]
    rows = np.flatnonzero(rule_classes >= 0)
    shares = np.array([rule.low for rule in rules], np.float32)[first[rows]]
    best[rows] = rule_classes[rows]
    probabilities[rows] *= 1 - shares[:, None]
    probabilities[rows, best[rows]] += shares
