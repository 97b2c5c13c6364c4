"""Reading rules: ours, from files and bundled packs, and Mallet's constraints."""

import os
import re
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from fewlabel.features.rule_syntax import Rule, parse_rules
from fewlabel.formats.project import is_project, read_project
from fewlabel.formats.source import name_of, read_text
from fewlabel.runtime.errors import InputError, quote
from fewlabel.runtime.files import PathLike

type Sources = PathLike | Iterable[PathLike]

_PACKS = resources.files("fewlabel.features") / "packs"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ENTRY = re.compile(rf"([^:]+):({_NUMBER})(?:,({_NUMBER}))?")
_LIST_FILE = re.compile(r"(@[\w-]+)\s*=\s*file:\s*(.+)")


class Target(NamedTuple):
    label: str
    low: float
    high: float


class Constraint(NamedTuple):
    """A line of Mallet's: of the tokens with this feature, what share has each label."""

    text: str
    place: str
    feature: str
    targets: list[Target]

    @property
    def is_distribution(self) -> bool:
        exact = all(target.low == target.high for target in self.targets)
        return exact and abs(sum(target.low for target in self.targets) - 1) < 0.02


class RuleSet(NamedTuple):
    lines: list[str]  # Those of `rules`, with their lists written out, for a model to keep.
    rules: list[Rule]
    constraints: list[Constraint]


def pack_names() -> list[str]:
    return sorted(entry.name.removesuffix(".rules") for entry in _PACKS.iterdir())


def pack_text(name: str) -> str:
    if name not in pack_names():
        raise InputError(
            f"{name}: there is no such file or pack; the packs are {', '.join(pack_names())}"
        )
    return (_PACKS / f"{name}.rules").read_text(encoding="utf-8")


def _texts(sources: Sources, encoding: str | None) -> Iterator[tuple[str, str, Path]]:
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        if isinstance(source, str) and "\n" in source:
            yield "the rules", source, Path()
        elif os.path.exists(source) or source == "-" or not isinstance(source, str):
            yield name_of(source), read_text(source, encoding), Path(source).parent
        elif "," in source:
            yield from _texts([part.strip() for part in source.split(",")], encoding)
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
    """Without comments. An indented line goes on from one that ends in a comma."""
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
    """Each source is a path, a pack's name, several with commas between, or the text itself."""
    lines, constraints = [], dict[str, Constraint]()
    for name, text, folder in _texts(sources, encoding):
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
    if not rules and not constraints:
        raise InputError(f"{sources}: found no rule; write one such as PER: bị cáo [<Capital>+]")
    return RuleSet([line for _, line in lines], rules, list(constraints.values()))


def load_word_rules(sources: Sources, encoding: str | None = None) -> RuleSet:
    """For work that has words and no ready-made features."""
    loaded = load_rules(sources, encoding)
    if loaded.constraints:
        raise InputError(
            f"{loaded.constraints[0].place}: Mallet's constraints serve `train` alone; write a "
            "rule such as PER: Nam"
        )
    return loaded


def with_project_rules(data: Iterable[Any], rules: Sources | None) -> Sources | None:
    """The rules that were given; or if none were, those of any project among the data."""
    if rules is not None:
        return rules
    return [
        text for item in data if is_project(item) and (text := read_project(item).rules_text())
    ] or None
