"""Warnings about rules that will not do what their author expects in a training run."""

from collections.abc import Collection

from fewlabel.rules.files import RuleSet, pack_names
from fewlabel.rules.safe_regex import example_match, regexes_in
from fewlabel.rules.syntax import Rule
from fewlabel.runtime.errors import count, log, quote
from fewlabel.text.tokeniser import Tokeniser
from fewlabel.training.label_counts import LabelCounts

_MOST_SHOWN = 10
_LEAST_CONFLICTS = 3


def _why_unmatched(rule: Rule, tokeniser: Tokeniser) -> str:
    for pattern in regexes_in([rule]):
        example = example_match(pattern)
        if (size := len(tokeniser.segment([example]))) > 1:
            return (
                f"a regular expression matches one token, and {quote(example)} is {size} tokens; "
                'write one for each token, with punctuation in quotes, as in /\\d+/ "-" /\\d+/'
            )
    return "the model will apply it as written" if rule.is_firm else "it has no effect"


def warn_about_rules(
    rules: RuleSet, counts: LabelCounts, tokeniser: Tokeniser, seen_on_page: Collection[str]
) -> None:
    """Name the rules that match nothing, and the firm ones that the labels mostly contradict.

    Unmatched rules are only counted if they are a pack's, or if the page has shown their matches.
    """
    packs, unmatched, contradicted = tuple(f"{name}:" for name in pack_names()), [], []
    for k, rule in enumerate(rules.rules):
        if rule.place.startswith(packs):
            continue
        name, conflicts = f"{rule.place}: {quote(rule.text)}", int(counts.rule_conflicts[k])
        if not counts.rule_hits[k] and rule.text not in seen_on_page:
            unmatched.append(f"{name} matches nothing here; {_why_unmatched(rule, tokeniser)}")
        elif rule.is_firm and conflicts >= max(_LEAST_CONFLICTS, counts.rule_checks[k] / 2):
            contradicted.append(
                f"{name} matches {count(int(counts.rule_checks[k]), 'labelled token')}, and "
                f"{conflicts:,} of them have another label; the model follows the labels, so "
                "correct them, or check the rule and the spelling of its type"
            )
    unmatched += [
        f"{each.place}: {quote(each.feature)} matches nothing here; it has no effect"
        for each, hits in zip(rules.constraints, counts.constraint_hits, strict=True)
        if not hits
    ]
    for message in contradicted[:_MOST_SHOWN] + unmatched[:_MOST_SHOWN]:
        log.warning(message)
    total = int((counts.rule_hits == 0).sum() + (counts.constraint_hits == 0).sum())
    if total > len(unmatched[:_MOST_SHOWN]):
        log.info(
            f"{count(total, 'rule')} in all had no match in this text; `fewlabel rules check` "
            "lists them"
        )
