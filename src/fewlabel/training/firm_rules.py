"""Sets a trained model's weights so that it follows rules that were too rare to be learned.

This applies to firm rules, which claim to be right at least 90% of the time.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewlabel.crf.parameters import Parameters
from fewlabel.features.vocabulary import Vocabulary
from fewlabel.rules.files import RuleSet
from fewlabel.rules.hits import (
    ALONE,
    ANYWHERE,
    FIRST,
    GOES_ON,
    labels_of_type,
    position_sets,
    type_named,
)
from fewlabel.rules.matching import Matcher
from fewlabel.rules.syntax import Node, Rule
from fewlabel.runtime.arrays import Flags
from fewlabel.text import strings
from fewlabel.training.label_counts import LabelCounts
from fewlabel.training.rule_features import RULE_LINES, RULES
from fewlabel.training.weights import with_dense_layout

_ENOUGH_HITS = 10  # From this many matches, training has learned the rule's entities.
_DECISIVE = 40.0  # A score that outweighs all that other features say about a token.
_FEATURE = "Urule-number:"  # Followed by the rule that matches a token, or by - for none.
_LINE = next(line for line in RULE_LINES if line.startswith(_FEATURE))


def _marks_bounds(node: Node) -> bool:
    return node.kind == "mark" or any(map(_marks_bounds, node.parts))


def _allowed(model: Parameters, rule: Rule) -> Sequence[Flags]:
    """The labels for the first token of a match, and for each later one."""
    sets = position_sets(model.scheme, model.labels, rule.label)
    return sets[FIRST] | sets[ALONE] if _marks_bounds(rule.pattern) else sets[ANYWHERE], sets[
        GOES_ON
    ]


def with_untaught_rules(model: Parameters, rules: RuleSet, counts: LabelCounts) -> Parameters:
    """Return a model that follows each firm rule that had few matches, and none against a label.

    It gains any labels that those rules need. They are ruled out wherever no such rule matches, so
    the model's other answers stay as they were.
    """
    is_untaught = (counts.rule_hits < _ENOUGH_HITS) & (counts.rule_conflicts == 0)
    untaught = [k for k in np.flatnonzero(is_untaught).tolist() if rules.rules[k].is_firm]
    if not untaught:
        return model
    known, types = model.labels, model.scheme.tags(model.labels).type_names
    kinds = {type_named(rules.rules[k].label, types) for k in untaught}
    needed = {label for kind in kinds for label in labels_of_type(model.scheme, kind, known)}
    features = Vocabulary.of(
        strings.pack([_FEATURE + mark for mark in Matcher(rules.rules).mark_names])
    )
    missing = features.names.take(np.flatnonzero(model.nodes.find(features.keys) < 0))
    template = model.template
    if all(line.text != _LINE for line in template.lines):
        added = template.extended([_LINE], **{RULES: rules.lines})
        template = replace(added, lines=[added.lines[-1], *template.lines])  # An encoder's is last.
    grown = with_dense_layout(
        model,
        labels=sorted({*known, *needed}) if needed - set(known) else known,
        template=template,
        nodes=Vocabulary.of(strings.concatenate([model.nodes.names, missing])),
    )
    weights, nodes = grown.weights_from(model), grown.layout.nodes
    table = weights[nodes.offset : nodes.end].reshape(-1, len(grown.labels))
    rows = grown.nodes.find(features.keys)
    table[rows[:, None], np.flatnonzero(~np.isin(grown.labels, known))] = -_DECISIVE
    for k in untaught:
        for row, allowed in zip(rows[1 + 2 * k :], _allowed(grown, rules.rules[k]), strict=False):
            table[row, allowed] = _DECISIVE
    return replace(grown, weights=weights)
