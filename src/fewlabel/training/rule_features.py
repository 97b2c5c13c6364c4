"""Rules as features: the model keeps its rules, and sees at each token what they match there."""

from collections.abc import Sequence

import numpy as np

from fewlabel.crf.parameters import Parameters
from fewlabel.features.template import Template
from fewlabel.features.vocabulary import Vocabulary
from fewlabel.lattice.layout import put_cells
from fewlabel.rules.hits import ANYWHERE, GOES_ON, position_sets
from fewlabel.rules.syntax import Rule
from fewlabel.runtime.arrays import F32, Flags, aligned_zeros
from fewlabel.text.strings import pack

RULES = "rules.kept"  # The name of the rules among a template's lists.
_MARK = f"%x[{{}},0|rules:{RULES}|word:1]"
RULE_LINES = [
    *(f"Urule{row:+}:{_MARK.format(row)}" for row in (0, -1, 1)),
    f"Urule-number:%x[0,0|rules:{RULES}]",
    f"Urule-shape:{_MARK.format(0)}/%x[0,0|fold|shape]",
]
_OWN_MARK = "Urule+0:"
_RULE_LEAD = 6.0  # The initial weight from a rule's match to the label that it gives.


def with_rules(template: Template, lines: Sequence[str]) -> Template:
    return template.extended(RULE_LINES, **{RULES: lines})


def favour(model: Parameters, weights: F32, feature: str, labels: Flags, lead: float) -> None:
    """Set the weights from one feature to some labels to `lead`, if the model has that feature."""
    if (row := model.nodes.find(Vocabulary.of(pack([feature])).keys)[0]) >= 0:
        cells = int(row) * len(labels) + np.flatnonzero(labels)
        put_cells(model.layout.nodes, weights, cells, np.full(len(cells), lead, np.float32))


def rule_lead(model: Parameters, rules: Sequence[Rule]) -> F32:
    """Return weights under which each token takes the label that a rule gives it."""
    weights = aligned_zeros(model.layout.size)
    for kind, mark in {(rule.label, rule.mark) for rule in rules}:
        sets = position_sets(model.scheme, model.labels, kind)
        for prefix, position in (("", ANYWHERE), ("B-", ANYWHERE), ("I-", GOES_ON)):
            favour(model, weights, _OWN_MARK + prefix + mark, sets[position], _RULE_LEAD)
    return weights
