"""Adds rules to a project and removes them, and keeps out rules that are too slow to match."""

from collections.abc import Iterable, Sequence

from fewlabel.classify.training import require_class_rules
from fewlabel.formats.annotations.project import Project
from fewlabel.project.store import Store
from fewlabel.project.type_names import type_name
from fewlabel.rules.files import RuleSet
from fewlabel.rules.matching import Matcher
from fewlabel.rules.safe_regex import SlowRuleError
from fewlabel.rules.syntax import NOTHING, parse_rules
from fewlabel.runtime.errors import log, quote


def rule_set(lines: Sequence[str]) -> RuleSet:
    """Parse lines of rules. They come from no file, so an error quotes the line as its place."""
    return RuleSet(list(lines), parse_rules((quote(line), line) for line in lines), [])


def list_definitions(lines: Iterable[str]) -> list[str]:
    """Return the lines that define word lists, which other rules may refer to."""
    return [line for line in lines if line.startswith("@")]


def require_quick_rules(project: Project, lines: Sequence[str]) -> None:
    """Refuse new rules if a regular expression is slow, on test words or on the project's text."""
    lists = list_definitions(line for line, _ in project.rules.values())
    matcher = Matcher(rule_set([*lists, *lines]).rules)
    matcher.require_quick()
    matcher.require_quick_on([each.text for each in project.documents])


def remove_slow_rules(store: Store) -> None:
    """Remove each saved rule that is slow on the project's text, and print it in a warning."""
    project = store.project
    lists = list_definitions(project.rule_lines())
    texts = [each.text for each in project.documents]
    for rule_id, (line, _) in project.rules.items():
        try:
            Matcher(rule_set([*lists, line]).rules).require_quick_on(texts)
        except SlowRuleError as error:
            log.warning(f"{error}. This rule was removed from the project: {line}")
            store.change_rules([rule_id], [], given=False)


def change_rules(store: Store, removed: Sequence[int], added: Sequence[str], given: bool) -> bool:
    """Remove rules by id, add lines, and add the types that the rules name to the project.

    `given` marks the lines as coming from `--rules`. Return whether the features must be rebuilt.
    """
    before, after = store.project, store.project.snapshot()
    after.rules = {k: rule for k, rule in after.rules.items() if k not in removed}
    after.rules |= {-1 - k: (line, given) for k, line in enumerate(added)}
    old, new = (rule_set(each.rule_lines(of_words=False)).rules for each in (before, after))
    types = list(before.types)
    if before.has_classes:
        require_class_rules(new, types)
    for name in dict.fromkeys(rule.label for rule in new if rule.label != NOTHING):
        types.append(type_name(name, types, before.has_classes))
    store.add_types(types)
    store.change_rules(removed, added, given)
    return any(rule.is_firm for rule in (*old, *new))
