"""Deciding from its first lines whether a file holds token columns or lines of plain text."""

import csv
import itertools
import re
from collections.abc import Callable, Sequence

from fewlabel.formats.tokens.column_names import Role, role_of
from fewlabel.formats.tokens.csv_columns import find_delimiter

type Row = Sequence[str]

_MOST = 0.8  # The share of rows that must fit; a header or a mistake need not.
_LEAST_ROWS = 5
_COMMENT = re.compile(r"-DOCSTART-|# [\w. ]+ = |# new(?:doc|par)")
_SPAN_TAG = re.compile(r"[BIMELSU](?:-\S+)?")
_TAG = re.compile(r"[A-Z][A-Z\d$_+-]{0,15}|\W{1,2}")
# Chinese, Japanese and Thai put no spaces in a line, so only a short run of them is one word.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_ONE_TOKEN = re.compile(rf"'?[^\W{UNSPACED}]+|n't|\W+|[{UNSPACED}]{{1,3}}")
_ONE_THAI_WORD = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{1,10}")


def _mostly(test: Callable[[str], object], cells: Row) -> bool:
    return sum(map(bool, map(test, cells))) >= _MOST * len(cells)


def _holds_span_labels(cells: Row) -> bool:
    """Return whether a column has labels such as B-PER. Initials alone, as B or S, do not count."""
    return _mostly(lambda cell: cell in ("O", "?") or _SPAN_TAG.fullmatch(cell), cells) and any(
        cell == "O" or cell[:2] in ("B-", "I-", "S-") for cell in cells
    )


def _holds_tags(cells: Row, tokens: Row) -> bool:
    """Return whether a column has tags in capitals, or far fewer values than the tokens have."""
    if _mostly(_TAG.fullmatch, cells) and not _mostly(_TAG.fullmatch, tokens):
        return any(len(cell) > 1 for cell in cells) or len(set(cells)) <= len(cells) / 2
    return len(set(cells)) <= min(len(set(tokens)) / 2, len(cells) / 4)


def _sequences(lines: Sequence[str], name: str) -> tuple[list[list[Row]], bool]:
    """Return the groups of rows between empty lines, and whether tabs separate their cells."""
    lines = [line.strip(" ") for line in lines if not _COMMENT.match(line)]
    delimiter = find_delimiter("\n".join([*lines, ""]), name, False)
    if delimiter:
        rows = [next(csv.reader([line], delimiter=delimiter), []) for line in lines]
    else:
        rows = [line.split("\t" if "\t" in line else None) for line in lines]
    cells = ([cell.strip() for cell in row] if "".join(row).strip() else [] for row in rows)
    sequences: list[list[Row]] = [
        list(group) for filled, group in itertools.groupby(cells, bool) if filled
    ]
    return sequences, delimiter in (None, "\t") and _mostly(
        lambda line: "\t" in line, [line for line in lines if line.strip()]
    )


def _is_one_token(line: str) -> bool:
    return bool(_ONE_TOKEN.fullmatch(line) or _ONE_THAI_WORD.fullmatch(line))


def is_columns(lines: Sequence[str], ending: str, width: int = 1) -> bool:
    """Return whether a file that starts with these lines has a token on each line.

    `width` is the number of columns that the features read. Rows of equal width are not enough, as
    a list of names has those. There must be a column of span labels, or a header that names tokens.
    Failing that, there must be empty lines between sequences, and also tabs, a column of tags or
    single tokens.
    """
    sequences, has_tabs = _sequences(lines, f"file{ending}")
    rows = list(itertools.chain.from_iterable(sequences))
    widths = [len(row) for row in rows]
    usual = max(set(widths), key=widths.count, default=0)
    columns = list(zip(*(row for row in rows if len(row) == usual), strict=True))
    if len(rows) < 2 or len(columns[0]) < _MOST * len(rows):
        return False
    if usual > 1 and any(map(_holds_span_labels, columns)):
        return True
    if usual > 1 and ending in (".csv", ".tsv") and Role.TOKEN in map(role_of, rows[0]):
        return True
    if not _mostly(lambda cell: len(cell.split()) <= 4 and len(cell) <= 30, columns[0]):
        return False
    is_even = len(columns[0]) == len(rows)
    if 1 < width <= usual and is_even:  # The features could not use plain text.
        return has_tabs or any(_holds_tags(cells, columns[0]) for cells in columns[1:])
    if len(rows) < _LEAST_ROWS or not 1 < len(sequences) < len(rows) / 1.5:
        return False
    if usual == 1:
        return _mostly(_is_one_token, [" ".join(row) for row in rows])
    if has_tabs:
        return all(_mostly(lambda cell: len(cell.split()) <= 4, cells) for cells in columns)
    return is_even and _holds_tags(columns[-1], columns[0])
