"""Finding the header of token columns, and deciding from it what each column is for."""

import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fewlabel.formats.headers import bare_name, is_data, named_columns
from fewlabel.formats.reading import Reading
from fewlabel.formats.tokens.column_names import Role, role_of
from fewlabel.formats.tokens.csv_columns import MAX_TITLE_LINES
from fewlabel.runtime.errors import InputError, count, quote

SPAN_LABEL = re.compile(r"[O?]|[BIMELSU]-.+")
_SAMPLE_LINES = 200
_KEY_ROLES = {Role.TOKEN, Role.TEXT, Role.GOLD, Role.LABEL}  # Every header has one of these.

type Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Header:
    """A file's header row, and the use of each column. Columns are numbered from 0."""

    line: int
    text: bytes
    names: Sequence[str]
    separator: str  # A regular expression for what lies between two cells.
    inputs: Sequence[int]  # The token, then the features.
    label: int | None
    predicted: int | None
    groups: Sequence[int]  # A new value in one of these columns starts a sequence.
    counters: Sequence[int]  # A count that restarts in one of these columns does too.
    title_lines: int

    @property
    def order(self) -> list[int]:
        """The columns that are read: the token, the features, the label and the prediction."""
        return [k for k in (*self.inputs, self.label, self.predicted) if k is not None]

    @property
    def is_in_order(self) -> bool:
        """Whether the file has exactly the columns in `order`, so that none need be moved."""
        return self.order == list(range(len(self.names)))

    @property
    def quoted_names(self) -> str:
        return quote(", ".join(self.names), 120)

    def describe(self) -> str:
        """Return the note that tells the user how each column is read."""
        used = (*self.order, *self.groups, *self.counters)
        uses = {
            "token": self.inputs[:1],
            "features": self.inputs[1:],
            "label": [self.label],
            "prediction": [self.predicted],
            "sequences by": [*self.groups, *self.counters],
            "left out": [k for k in range(len(self.names)) if k not in used],
        }
        parts = [
            f"{use} {quote(', '.join(self.names[k] or f'column {k}' for k in columns))}"
            for use, listed in uses.items()
            if (columns := [k for k in listed if k is not None])
        ]
        title = f", below {count(self.title_lines, 'line')} of title" if self.title_lines else ""
        return f"taken as a header{title} ({'; '.join(parts)})"


def split_cells(line: str, separator: str) -> list[str]:
    if separator == "\t" and "\t" in line:
        return [cell if cell == " " else cell.strip(" ") for cell in line.split("\t")]
    # Some files have spaces in place of tabs on a few lines.
    return re.split(separator if "\t" in line else " +", line.strip(" \t"))


def _column(rows: Rows, number: int) -> list[str]:
    return [row[number] if number < len(row) else "" for row in rows]


def are_span_labels(values: Collection[str]) -> bool:
    """Return whether the distinct values of a column are labels such as O and B-PER."""
    return len(values) > 1 and all(map(SPAN_LABEL.fullmatch, values))


def _find_column(names: Sequence[str], wanted: str | None) -> int | None:
    matches = named_columns(dict(enumerate(names)), [wanted] if wanted else [], bare_name)
    return next((column for _, column in matches), None)


def _named_label(names: Sequence[str], reading: Reading) -> int | None:
    """Return the column of labels, if the user gave its name and not its number."""
    wanted = reading.label_column
    return None if not wanted or wanted.isdecimal() else _find_column(names, wanted)


def _with_role(roles: Sequence[Role], *wanted: Role) -> list[int]:
    """Return the columns that have the first wanted role, or if none does the next, and so on."""
    by_role = ([k for k, role in enumerate(roles) if role is each] for each in wanted)
    return next(filter(None, by_role), [])


def _find_roles(names: Sequence[str], below: Rows, reading: Reading) -> list[Role] | None:
    """Return the role of each column, or None if this row does not name columns."""
    roles = list(map(role_of, names))
    if (token := _find_column(names, reading.text_column)) is not None:
        roles = [Role.UNKNOWN if role is Role.TOKEN else role for role in roles]
        roles[token] = Role.TOKEN
    tokens, unknown = _with_role(roles, Role.TOKEN, Role.TEXT), _with_role(roles, Role.UNKNOWN)
    named_label = _named_label(names, reading)
    if not tokens and named_label in unknown:
        roles[named_label] = Role.LABEL
        unknown.remove(named_label)
    labels = _with_role(roles, Role.GOLD, Role.LABEL)
    span_columns = [k for k in range(len(names)) if are_span_labels(set(_column(below, k)) - {""})]
    if any(SPAN_LABEL.fullmatch(names[k]) for k in span_columns):
        return None
    # If only the token or only the label has a familiar name, span labels below show the other.
    if (
        not tokens
        and set(labels) & {*span_columns, named_label}
        and (unclaimed := set(unknown) - set(span_columns))
    ):
        numbers = {k for k in unclaimed if "".join(_column(below, k)).isdecimal()}
        tokens = [min(unclaimed - numbers or unclaimed)]
        roles = [Role.NUMBER if k in numbers and k < tokens[0] else r for k, r in enumerate(roles)]
        roles[tokens[0]] = Role.TOKEN
    if tokens and not labels and (unclaimed := set(unknown) & set(span_columns)):
        labels = [max(unclaimed)]
        roles[labels[0]] = Role.LABEL
    is_labelled = (
        labels
        or _with_role(roles, Role.GRAMMAR, Role.PREDICTED)
        or _find_column(names, reading.label_column) is not None
    )
    if tokens:
        return roles if is_labelled or not unknown else None
    return roles if labels and Role.PREDICTED in roles else None


def _find_label(names: Sequence[str], roles: Sequence[Role], wanted: str | None) -> int | None:
    """Return the column of labels. `wanted` is its name or number, if the user gave one."""
    if wanted is not None:
        is_number = wanted.isdecimal() and int(wanted) < len(names)
        return int(wanted) if is_number else _find_column(names, wanted)
    candidates = _with_role(roles, Role.GOLD, Role.LABEL, Role.GRAMMAR, Role.PREDICTED)
    if candidates and roles[candidates[-1]] is Role.GRAMMAR and roles[-1] is Role.UNKNOWN:
        return len(roles) - 1
    return candidates[-1] if candidates else None


def _find_predicted(roles: Sequence[Role], label: int, below: Rows) -> int | None:
    """Return the column named as predictions, or else a later one that holds labels too."""
    labels = set(_column(below, label))
    candidates = [k for k in _with_role(roles, Role.PREDICTED) if k != label] or [
        k
        for k in range(label + 1, len(roles))
        if roles[k] in (Role.LABEL, Role.UNKNOWN)
        and all(cells := _column(below, k))
        and 2 * sum(cell in labels for cell in cells) > len(cells)
    ]
    return candidates[-1] if candidates else None


def _find_features(roles: Sequence[Role], token: int, label: int | None) -> list[int]:
    """Return the columns between token and label, or if the label is first, the named features."""
    is_between = label is not None and label > token
    kinds = [Role.GRAMMAR, Role.FEATURE]
    if is_between or label is None:
        kinds += [Role.UNKNOWN, Role.LABEL, Role.TOKEN]
    return [
        k for k in range(len(roles))[token + 1 : label if is_between else None] if roles[k] in kinds
    ]


def _sequence_columns(roles: dict[int, Role], below: Rows) -> tuple[list[int], list[int]]:
    """Return the columns that show where sequences start: `Header.groups` and `counters`."""
    groups, counters = [], []
    for k, role in roles.items():
        cells = _column(below, k)
        repeats = sum(b in (a, "") for a, b in itertools.pairwise(cells))
        is_numbered = all(map(str.isdecimal, filter(None, cells)))
        if role not in (Role.SEQUENCE, Role.NUMBER) or not any(cells[:1]):
            continue
        is_group_id = 2 * repeats >= len(cells) and (is_numbered or all(cells))
        if is_group_id or (role is Role.SEQUENCE and repeats):
            groups.append(k)
        elif is_numbered:
            counters.append(k)
    return groups, counters


def _find_separator(line: str, below: Sequence[str], by_blanks: bool) -> str:
    """Return the pattern that separates cells, if `line` is the header.

    Each tab ends a cell, so that cells may be empty, unless runs of tabs line the columns up.
    """
    if by_blanks:
        return "[ \t]+"
    padded = " *\t[ \t]*"
    if "\t" not in line:
        return padded
    width = len(split_cells(line, padded))
    is_ragged = any(each.rstrip().count("\t") != line.rstrip().count("\t") for each in below)
    is_full = all(len(split_cells(each, padded)) == width for each in below)
    return padded if is_ragged and is_full else "\t"


def _are_labelled_tokens(top: Rows, below: Rows, label: int | None) -> bool:
    """Return whether a supposed title and header are data, as "word" tagged POS may be."""
    column = len(top[-1]) - 1 if label is None else label
    rows = [dict(enumerate(row)) for row in below]
    return any(is_data(cell, column, rows) for cell in _column(top, column))


def find_header(start: bytes, name: str, reading: Reading, by_blanks: bool) -> Header | None:
    """Return the header among the lines at the `start` of a file, if there is one.

    `by_blanks` says that spaces separate cells even on lines that have tabs.
    """
    raw = start.split(b"\n", _SAMPLE_LINES)[:-1]
    lines = [line[:2000].decode(errors="replace") for line in raw]
    filled = [k for k, line in enumerate(lines) if line.strip() and "-DOCSTART-" not in line]
    for rank, at in enumerate(filled[: MAX_TITLE_LINES + 1]):
        cells = (*lines[at].split("\t"), *lines[at].split())
        is_named = reading.text_column or _named_label(cells, reading) is not None
        if _KEY_ROLES.isdisjoint(map(role_of, cells)) and not is_named:
            continue
        rest = [lines[k] for k in filled[rank + 1 :] if lines[k] != lines[at]]
        separator = _find_separator(lines[at], rest, by_blanks)
        names = split_cells(lines[at].rstrip(), separator)
        below = [split_cells(line, separator) for line in rest]
        roles = _find_roles(names, below, reading) if sum(map(bool, names)) > 1 else None
        if roles is None:
            continue
        token = next(iter(_with_role(roles, Role.TOKEN, Role.TEXT)), None)
        above = [split_cells(lines[k], separator) for k in filled[:rank]]
        if _are_labelled_tokens([*above, names], below, _find_label(names, roles, None)):
            continue
        label = _find_label(names, roles, reading.label_column)
        if reading.label_column is not None and label in (None, token):
            raise InputError(
                f"{name}:{at + 1}: {quote(reading.label_column)} is not a column of labels in "
                f"{quote(', '.join(names), 120)}; give --label-column one of these names, or its "
                "number from 0"
            )
        inputs = [] if token is None else [token, *_find_features(roles, token, label)]
        predicted = None if label is None else _find_predicted(roles, label, below)
        others = {k: role for k, role in enumerate(roles) if k not in (*inputs, label, predicted)}
        groups, counters = _sequence_columns(others, below)
        return Header(
            at + 1,
            raw[at],
            names,
            separator,
            inputs,
            label,
            predicted,
            groups,
            counters,
            len(above),
        )
    return None


def describe_unknown_header(start: bytes, name: str) -> str | None:
    """Return a message if the first row has a word above a column of span labels, or else None."""
    lines = [
        line[:2000].decode(errors="replace") for line in start.split(b"\n", _SAMPLE_LINES)[:-1]
    ]
    filled = [k for k, line in enumerate(lines) if line.strip() and "-DOCSTART-" not in line]
    if len(filled) < 3:
        return None
    names, *below = (split_cells(lines[k], "\t") for k in filled)
    for column, cell in reversed(list(enumerate(names))):
        labels = set(_column(below, column)) - {cell}
        if labels and all(map(SPAN_LABEL.fullmatch, labels)):
            is_typo = not re.match(r"[^\W\d_]{2}", cell) or any(
                label[2:] and bare_name(cell) in (bare_name(label), bare_name(label[2:]))
                for label in labels
            )
            if is_typo or cell in _column(below[:1], column):
                return None
            return (
                f"{name}:{filled[0] + 1}: this line looks like a header, but its names are not "
                f"known; pass --label-column {quote(cell)}, or name the columns token and label"
            )
    return None
