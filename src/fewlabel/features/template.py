"""Parses feature templates: CRF++'s syntax, with transforms as in `U01:%x[-1,0|lower|suffix:3]`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from fewlabel.features.transforms import PLAIN_TRANSFORMS, SIZED_TRANSFORMS
from fewlabel.formats.source import name_of, read_text
from fewlabel.runtime.errors import InputError, count, quote, require_choice
from fewlabel.runtime.files import PathLike

MAX_REACH = 32
MAX_LINES = 10_000
MAX_SIZE = 4096  # The largest number that a transform takes.
MAX_TRANSFORMS = 16

_MACRO = re.compile(r"%x\[(-?[0-9]{1,9}),([0-9]{1,9})((?:\|[^|\]]*)*)\]")
_SIZED = (*SIZED_TRANSFORMS, "position", "vector")
LISTED = ("in", "map", "rules")  # These transforms name a word list, which is saved in the model.
_NUMERIC = ("number", "vector")
_PRESETS = resources.files("fewlabel.features") / "presets"


class Transform(NamedTuple):
    name: str
    argument: str


class Macro(NamedTuple):
    """A `%x[row,column|transforms]` in a template line. `row` is relative to the current token."""

    row: int
    column: int
    transforms: tuple[Transform, ...]

    @property
    def numbers(self) -> int:
        """How many numbers the macro reads from a cell, or 0 if it reads text."""
        if self.transforms and self.transforms[0].name in _NUMERIC:
            return int(self.transforms[0].argument or 1)
        return 0


class Line(NamedTuple):
    """A template line, as its literal text and macros. U lines score labels, and B lines pairs."""

    text: str
    place: str
    parts: tuple[str | Macro, ...]

    @property
    def macros(self) -> list[Macro]:
        return [part for part in self.parts if isinstance(part, Macro)]


def _parse_transform(text: str, place: str) -> Transform:
    name, _, argument = text.partition(":")
    if name in _SIZED:
        if not (re.fullmatch("[0-9]{1,4}", argument) and 0 < int(argument) <= MAX_SIZE):
            raise InputError(f"{place}: {name} needs a number from 1 to {MAX_SIZE}, as in {name}:3")
    elif name in LISTED:
        if not argument:
            raise InputError(
                f"{place}: {name} needs the name of a word list, as in {name}:cities.txt"
            )
    elif text not in (*PLAIN_TRANSFORMS, "jieba", "number"):
        known = (
            *PLAIN_TRANSFORMS,
            "jieba",
            "number",
            *(f"{name}:N" for name in _SIZED),
            "in:FILE",
            "map:FILE",
        )
        raise InputError(f"{place}: {quote(text)} is no transform; use one of {', '.join(known)}")
    return Transform(name, argument)


def _parse_macro(match: re.Match[str], place: str) -> Macro:
    transforms = tuple(_parse_transform(text, place) for text in match[3].split("|")[1:])
    if abs(int(match[1])) > MAX_REACH:
        raise InputError(f"{place}: the row in {match[0]} is too far; keep within ±{MAX_REACH}")
    if len(transforms) > MAX_TRANSFORMS:
        raise InputError(f"{place}: a macro may have at most {MAX_TRANSFORMS} transforms")
    if len(transforms) > 1 and any(transform.name in _NUMERIC for transform in transforms):
        raise InputError(f"{place}: in {quote(match[0])}, number and vector must stand alone")
    return Macro(int(match[1]), int(match[2]), transforms)


def parse_line(text: str, place: str) -> Line:
    if not text.startswith(("U", "B")):
        raise InputError(
            f"{place}: found {quote(text)}; start a template with a capital U or B, and a comment "
            "with #"
        )
    parts: list[str | Macro] = []
    at = 0
    while (start := text.find("%", at)) >= 0:
        if not (match := _MACRO.match(text, start)):
            raise InputError(
                f"{place}: found {quote(text[start:])}; write a macro as %x[row,column], such as "
                "%x[-1,0], with no spaces"
            )
        parts += [text[at:start], _parse_macro(match, place)]
        at = match.end()
    line = Line(text, place, tuple(part for part in (*parts, text[at:]) if part))
    if sum(macro.numbers > 0 for macro in line.macros) > 1:
        raise InputError(f"{place}: a feature has one value; give each number a line of its own")
    return line


@dataclass(frozen=True)
class Template:
    lines: Sequence[Line]
    word_lists: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def width(self) -> int:
        """The number of columns that each token must have."""
        return 1 + max((macro.column for line in self.lines for macro in line.macros), default=0)

    @property
    def plain_transitions(self) -> Line | None:
        """The line, usually `B`, whose one feature fires once between any two tokens."""
        edges = [line for line in self.lines if line.text.startswith("B")]
        for line in edges:
            rivals = (other for other in edges if other is not line)
            if not line.macros and not any(
                line.text.startswith(str(other.parts[0]))
                if other.macros
                else other.text == line.text
                for other in rivals
            ):
                return line
        return None

    @property
    def node_lines(self) -> list[Line]:
        return [line for line in self.lines if line.text.startswith("U")]

    @property
    def edge_lines(self) -> list[Line]:
        plain = self.plain_transitions
        return [line for line in self.lines if line.text.startswith("B") and line is not plain]

    def extended(self, lines: Sequence[str], **lists: Sequence[str]) -> Template:
        """Return the template with more lines and word lists."""
        added = [parse_line(line, "the added features") for line in lines]
        return Template([*self.lines, *added], {**self.word_lists, **lists})

    def without(self, *names: str) -> Template:
        """Return the template without these word lists and the lines that use them."""
        lists = {name: entries for name, entries in self.word_lists.items() if name not in names}
        return Template([line for line in self.lines if _list_names(line).isdisjoint(names)], lists)

    def require_columns(self, columns: int) -> None:
        for line in self.lines:
            for macro in line.macros:
                if macro.column >= columns:
                    raise InputError(
                        f"{line.place}: {quote(line.text)} reads column {macro.column}, but the "
                        f"data has {count(columns, 'column')} before the label; columns count "
                        "from 0"
                    )


def make_template(lines: Sequence[Line], name: str, lists: Mapping[str, Sequence[str]]) -> Template:
    """Return a template of these lines, after checking its size and its word lists."""
    if not lines:
        raise InputError(f"{name}: found no template; write a line such as U00:%x[0,0]")
    if sum(max([1, *(macro.numbers for macro in line.macros)]) for line in lines) > MAX_LINES:
        raise InputError(f"{name}: a token may have at most {MAX_LINES:,} features; use fewer")
    for line in lines:
        for missing in _list_names(line) - set(lists):
            raise InputError(f"{line.place}: the word list {quote(missing)} is missing")
    return Template(lines, lists)


# The template for data that lists its own features.
TRANSITIONS_ONLY = Template([Line("B", "the data", ("B",))])


def _list_names(line: Line) -> set[str]:
    return {
        each.argument for macro in line.macros for each in macro.transforms if each.name in LISTED
    }


def parse_template(
    text: str, name: str, folder: Path = Path(), encoding: str | None = None
) -> Template:
    """Parse a template's text. The word lists that it names are read from `folder`."""
    stripped = enumerate((line.strip() for line in text.split("\n")), 1)
    lines = [parse_line(line, f"{name}:{k}") for k, line in stripped if line and line[0] != "#"]
    lists: dict[str, list[str]] = {}
    for line in lines:
        for list_name in sorted(_list_names(line) - set(lists)):
            try:
                entries = read_text(folder / list_name, encoding).split("\n")
            except InputError as error:
                raise InputError(f"{line.place}: the word list {error}") from None
            lists[list_name] = [entry.strip() for entry in entries if entry.strip()]
    return make_template(lines, name, lists)


def read_template(path: PathLike, encoding: str | None = None) -> Template:
    return parse_template(read_text(path, encoding), name_of(path), Path(path).parent, encoding)


def preset_names() -> list[str]:
    return sorted(entry.name.removesuffix(".template") for entry in _PRESETS.iterdir())


def preset_text(name: str) -> str:
    require_choice("the preset", name, preset_names())
    return (_PRESETS / f"{name}.template").read_text(encoding="utf-8")


def preset_template(name: str) -> Template:
    return parse_template(preset_text(name), f"preset {name}")
