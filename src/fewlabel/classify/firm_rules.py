"""Firm rules that matched too few training texts to be learned. They decide by themselves.

Rule k is feature k of the texts.
"""

from collections.abc import Sequence

import numpy as np

from fewlabel.classify.svm import Texts
from fewlabel.features.rule_syntax import Rule
from fewlabel.runtime.arrays import F32, I64, owners
from fewlabel.runtime.errors import log
from fewlabel.semi.hits import type_named

_ENOUGH_TO_LEARN = 20  # Matching texts.


def _hits(texts: Texts, n_rules: int) -> tuple[I64, I64]:
    """The text and the rule of each match."""
    places = np.flatnonzero(texts.rows < n_rules)
    return owners(texts.starts)[places].astype(np.int64), texts.rows[places].astype(np.int64)


def deciding_classes(
    rules: Sequence[Rule], names: Sequence[str], texts: Texts, classes: I64
) -> list[int]:
    """For each rule, the class that it decides, or -1; or no list if none decides.

    `classes` are those of the first texts. A rule that these contradict is left to the model.
    """
    own, numbers = _hits(texts, len(rules))
    found = []
    for k, rule in enumerate(rules):
        wanted, matched = names.index(type_named(rule.label, names)), own[numbers == k]
        given = classes[matched[matched < len(classes)]]
        is_trusted = rule.is_firm and (given == wanted).sum() >= rule.low * len(given)
        found.append(wanted if is_trusted and len(matched) < _ENOUGH_TO_LEARN else -1)
        if not len(matched) and not rule.is_firm:
            log.warning(
                f"{rule.place}: this rule is not firm and matches no text, so has no effect"
            )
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
