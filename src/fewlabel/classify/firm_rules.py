"""Firm rules that matched too few training texts to be learned. They decide by themselves.

Rule k is feature k of the texts.
"""

from collections.abc import Sequence

import numpy as np

from fewlabel.classify.svm import Texts
from fewlabel.rules.hits import type_named
from fewlabel.rules.syntax import Rule
from fewlabel.runtime.arrays import F32, I64, owners
from fewlabel.runtime.errors import log

_ENOUGH_TO_LEARN = 20  # Matching texts.


def _hits(texts: Texts, n_rules: int) -> tuple[I64, I64]:
    """The text and the rule of each match."""
    places = np.flatnonzero(texts.rows < n_rules)
    return owners(texts.starts)[places].astype(np.int64), texts.rows[places].astype(np.int64)


def trusted_classes(
    rules: Sequence[Rule], names: Sequence[str], texts: Texts, which: I64, classes: I64
) -> list[int]:
    """For each rule, its class; or -1 if it is not firm, or the texts `which` contradict it."""
    own, numbers = _hits(texts, len(rules))
    known, found = np.full(len(texts.starts) - 1, -1), []
    known[which] = classes
    for k, rule in enumerate(rules):
        name, given = type_named(rule.label, names), known[own[numbers == k]]
        wanted = names.index(name) if rule.is_firm and name in names else -1
        found.append(wanted if (given == wanted).sum() >= rule.low * (given >= 0).sum() else -1)
    return found


def deciding_classes(
    rules: Sequence[Rule], names: Sequence[str], texts: Texts, classes: I64
) -> list[int]:
    """For each rule, the class that it decides, or -1; or no list if none decides.

    `classes` are those of the first texts. A rule that these contradict is left to the model.
    """
    hits = np.bincount(_hits(texts, len(rules))[1], minlength=len(rules))
    for rule, matches in zip(rules, hits, strict=True):
        if not matches and not rule.is_firm:
            log.warning(
                f"{rule.place}: this rule is not firm and matches no text, so has no effect"
            )
    trusted = trusted_classes(rules, names, texts, np.arange(len(classes)), classes)
    found = np.where(hits < _ENOUGH_TO_LEARN, trusted, -1).tolist()
    return found if max(found, default=-1) >= 0 else []


def apply(
    rules: Sequence[Rule], deciding: Sequence[int], texts: Texts, best: I64, probabilities: F32
) -> None:
    """In place, give each text the class of the first firm rule that matches, if that decides."""
    own, numbers = _hits(texts, len(rules))
    is_firm = np.array([rule.is_firm for rule in rules])[numbers]
    first = np.full(len(best), len(rules))
    np.minimum.at(first, own[is_firm], numbers[is_firm])
    wanted = np.append(deciding, -1)[first]
    rows = np.flatnonzero(wanted >= 0)
    shares = np.array([rule.low for rule in rules], np.float32)[first[rows]]
    best[rows] = wanted[rows]
    probabilities[rows] *= 1 - shares[:, None]
    probabilities[rows, best[rows]] += shares
