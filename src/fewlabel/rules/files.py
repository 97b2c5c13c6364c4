"""Loads rules from files, bundled packs and strings, and reads Mallet's constraint files."""

import os
import re
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from fewlabel.formats.annotations.project import is_project, read_project
from fewlabel.formats.arguments import (
    as_list,
    is_file_name,
    readable,
    strings_are_paths,
)
from fewlabel.formats.source import STANDARD_INPUT, name_of, read_text
from fewlabel.rules.safe_regex import require_quick_regexes
from fewlabel.rules.syntax import Rule, parse_rules
from fewlabel.runtime.errors import InputError, quote
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.paths import describe_path
from fewlabel.text.documents import Document

type Sources = PathLike | Iterable[PathLike]

_PACKS = resources.files("fewlabel.rules") / "packs"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ENTRY = re.compile(rf"([^:]+):({_NUMBER})(?:,({_NUMBER}))?")
# Matches one line that cannot be a rule, a list or a comment, as it has no colon, = or #.
_NO_RULE = re.compile(r"(?:[A-Za-z]:[/\\])?[^:：=#\r\n]+").fullmatch
_LIST_FILE = re.compile(r"(@[\w-]+)\s*=\s*file:\s*(.+)")


class Target(NamedTuple):
    """The range for one label's share of the tokens that have a constraint's feature."""

    label: str
    low: float
    high: float


class Constraint(NamedTuple):
    """A line of a Mallet constraint file: the label shares among tokens with one feature."""

    text: str
    place: str
    feature: str
    targets: list[Target]

    @property
    def is_distribution(self) -> bool:
        exact = all(target.low == target.high for target in self.targets)
        return exact and abs(sum(target.low for target in self.targets) - 1) < 0.02


class RuleSet(NamedTuple):
    lines: list[str]  # The source of `rules`, with list files written out, to save in a model.
    rules: list[Rule]
    constraints: list[Constraint]


def pack_names() -> list[str]:
    return sorted(entry.name.removesuffix(".rules") for entry in _PACKS.iterdir())


def _no_such_rules(name: str) -> InputError:
    return InputError(
        f"{describe_path(name)}: there is no such file or pack; the packs are "
        f"{', '.join(pack_names())}; if this is a rule, end it with a line break"
    )


def pack_text(name: str) -> str:
    if name not in pack_names():
        raise _no_such_rules(name)
    return (_PACKS / f"{name}.rules").read_text(encoding="utf-8")


def _names_in(source: str) -> list[str]:
    return [source] if os.path.exists(source) else [part.strip() for part in source.split(",")]


def _names_rules(source: str) -> bool:
    return all(name in pack_names() or is_file_name(name) for name in _names_in(source))


def rule_sources(sources: Sources) -> list[PathLike]:
    """Return each source as a `Path`, a pack's name, or a text that ends in a line break.

    Lists in this form can be joined without changing what any item means.
    """
    items, resolved = as_list(sources, "rules"), list[PathLike]()
    for item, is_name in zip(items, strings_are_paths(sources, items, _names_rules), strict=True):
        if is_name:
            for name in _names_in(item):
                is_file = name == STANDARD_INPUT or os.path.exists(name)
                if not is_file and name not in pack_names():
                    raise _no_such_rules(name if _NO_RULE(item) else item)
                resolved.append(Path(name) if is_file else name)
        elif isinstance(item, os.PathLike):
            resolved.append(item)
        elif not isinstance(item, str | Document):
            raise InputError(f"found {quote(repr(item))} among the rules; give paths or texts")
        elif isinstance(item, str) and _NO_RULE(item) and not _names_rules(item):
            raise _no_such_rules(item)  # It is a mistyped name, not the text of a rule.
        else:
            text = item if isinstance(item, str) else item.text
            resolved.append(re.sub(r"\r\n?", "\n", text).removesuffix("\n") + "\n")
    return resolved


def _texts(sources: Sources, encoding: str | None) -> Iterator[tuple[str, str, Path]]:
    """Yield each source's name, its text, and the folder that its list files are read from."""
    for source in rule_sources(sources):
        if not isinstance(source, str):
            path = readable(source)
            yield name_of(path), read_text(path, encoding), Path(source).parent
        elif source.endswith("\n"):
            yield "the rules", source, Path()
        else:
            yield source, pack_text(source), Path()


def _is_mallet(line: str) -> bool:
    feature, *entries = line.split()
    return (
        bool(entries) and all(map(_ENTRY.fullmatch, entries)) and not re.fullmatch(r"\w+:", feature)
    )


def _constraint(place: str, line: str) -> Constraint:
    feature, *entries = line.split()
    targets = {}
    for entry in entries or [""]:
        match = _ENTRY.fullmatch(entry)
        if not (match and 0 <= float(match[2]) <= float(match[3] or match[2]) <= 1):
            raise InputError(
                f"{place}: found {quote(entry)}; write LABEL:share or LABEL:low,high, from 0 to 1"
            )
        targets[match[1]] = Target(match[1], float(match[2]), float(match[3] or match[2]))
    return Constraint(line, place, feature, list(targets.values()))


def _logical_lines(
    name: str, text: str, folder: Path, encoding: str | None
) -> list[tuple[str, str]]:
    """Return the place and text of each rule or list, without comments.

    An indented line continues a line that ends in a comma, an equals sign or a colon.
    """
    lines: list[tuple[str, list[str]]] = []
    for number, line in enumerate(text.split("\n"), 1):
        body = line.strip()
        if not body or body.startswith("#"):
            continue
        if listed := _LIST_FILE.fullmatch(body):
            try:
                entries = read_text(folder / listed[2], encoding).replace('"', '""').split("\n")
            except InputError as error:
                raise InputError(f"{name}:{number}: the list {error}") from None
            body = f"{listed[1]} = " + ", ".join(
                f'"{entry.strip()}"' for entry in entries if entry.strip()
            )
        if lines and line[0].isspace() and lines[-1][1][-1].endswith((",", "=", ":")):
            lines[-1][1].append(body)
        else:
            lines.append((f"{name}:{number}", [body]))
    return [(place, " ".join(parts)) for place, parts in lines]


def load_rules(sources: Sources, encoding: str | None = None) -> RuleSet:
    """Read and check rules.

    Each source is a path, a pack's name, several of those separated by commas, or the text of
    rules.
    """
    lines, constraints = [], dict[str, Constraint]()
    texts = list(_texts(sources, encoding))
    for name, text, folder in texts:
        filled = [
            (f"{name}:{k}", line.strip())
            for k, line in enumerate(text.split("\n"), 1)
            if line.strip()
        ]
        if filled and _is_mallet(filled[0][1]):
            constraints |= {each.feature: each for each in (_constraint(*pair) for pair in filled)}
        else:
            lines += _logical_lines(name, text, folder, encoding)
    rules = parse_rules(lines)
    require_quick_regexes(rules)
    if not rules and not constraints:
        names = ", ".join(dict.fromkeys(name for name, _, _ in texts)) or "the rules"
        raise InputError(f"{names}: found no rule; write one such as PER: bị cáo [<Capital>+]")
    return RuleSet([line for _, line in lines], rules, list(constraints.values()))


def load_word_rules(sources: Sources, encoding: str | None = None) -> RuleSet:
    """Load rules, but refuse Mallet's constraints, which only `train` takes."""
    loaded = load_rules(sources, encoding)
    if loaded.constraints:
        raise InputError(
            f"{loaded.constraints[0].place}: Mallet's constraints serve `train` alone; write a "
            "rule such as PER: Nam"
        )
    return loaded


def with_project_rules(data: Iterable[Any], rules: Sources | None) -> Sources | None:
    """Return the given rules, followed by those of any project among the data.

    The given rules come first, and so win. They may use the projects' lists.
    """
    projects = [read_project(item) for item in data if is_project(item)]
    project_rules = [text for project in projects if (text := project.rules_text())]
    if rules is None or not projects:
        return rules if rules is not None else project_rules or None
    lists = [f"{line}\n" for project in projects for line in project.rule_lines() if line[0] == "@"]
    return [*lists, *rule_sources(rules), *project_rules]
