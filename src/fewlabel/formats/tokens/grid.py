"""Splitting the bytes of a column file into sequences, rows and cells, without copying them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewlabel.runtime.arrays import I32, I64, U8
from fewlabel.runtime.jit import inline, kernel
from fewlabel.text import strings
from fewlabel.text.tokens import Column

_NEWLINE, _TAB, _SPACE, _HASH, _DASH, _DOT = b"\n\t #-."
_DOCUMENT_START = tuple(b"-DOCSTART-")

# What separates cells.
BLANKS = 0  # Any run of spaces and tabs.
TABS = 1  # Tabs only.
TABS_IF_ANY = 2  # Tabs on a line that has one between its cells, and spaces on any other.
# Which lines are not tokens.
NO_MARKUP = 0
DOCUMENT_MARKS = 1  # -DOCSTART- ends a sequence.
CONLLU_MARKS = 2  # Comments, word ranges and empty nodes are passed over, as is the ID cell.


class Cells(NamedTuple):
    """The positions of the cells in some bytes of text.

    Row r has the cells `data[firsts[k]:lasts[k]]` for k from `rows[r]` to `rows[r + 1]`.
    """

    data: U8
    bounds: I64  # Sequence s has the rows from `bounds[s]` to `bounds[s + 1]`.
    rows: I64
    lines: I32  # The line number of each row, from 0.
    firsts: I64
    lasts: I64


@inline
def _is_blank(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB)


@inline
def _starts_document(data: U8, at: int, end: int) -> bool:
    length = len(_DOCUMENT_START)
    if data[at] != _DASH or end - at < length:
        return False
    for k in range(length):
        if data[at + k] != _DOCUMENT_START[k]:
            return False
    return at + length == end or _is_blank(data[at + length])


@inline
def _is_conllu_markup(data: U8, at: int, end: int) -> bool:
    if data[at] == _HASH:
        return True
    while at < end and 48 <= data[at] <= 57:
        at += 1
    return at < end and (data[at] == _DASH or data[at] == _DOT)


@kernel
def _cut(out: Cells, separator: int, markup: int) -> tuple[int, int]:
    """Fill `out` from its data, which ends in a newline. Return the sequence and row counts."""
    data = out.data
    sequences = rows = cells = line = at = 0
    out.bounds[0] = out.rows[0] = 0
    while at < len(data):
        start, end, first_tab = at, at, len(data)
        while data[np.uint64(end)] != _NEWLINE:
            if data[np.uint64(end)] == _TAB and end > start:
                first_tab = min(first_tab, end)
            end += 1
        following = end + 1
        while end > at and _is_blank(data[end - 1]):
            end -= 1
        while at < end and _is_blank(data[at]):
            at += 1
        if at == end or (markup == DOCUMENT_MARKS and _starts_document(data, at, end)):
            if rows > out.bounds[sequences]:
                sequences += 1
                out.bounds[sequences] = rows
        elif markup != CONLLU_MARKS or not _is_conllu_markup(data, at, end):
            by_tabs = separator == TABS or (separator == TABS_IF_ANY and first_tab < end)
            if by_tabs and data[start] == _SPACE and first_tab == start + 1:  # A space as a token.
                out.firsts[cells], out.lasts[cells] = start, start + 1
                cells += 1
            skip = markup == CONLLU_MARKS
            while at < end:
                first = last = at
                while at < end and data[at] != _TAB and (by_tabs or data[at] != _SPACE):
                    at += 1
                    last = last if data[at - 1] == _SPACE else at
                out.firsts[cells], out.lasts[cells] = first, last
                cells += not skip
                skip = False
                while at < end and _is_blank(data[at]):
                    at += 1
            out.lines[rows] = line
            rows += 1
            out.rows[rows] = cells
        at = following
        line += 1
    if rows > out.bounds[sequences]:
        sequences += 1
        out.bounds[sequences] = rows
    return sequences, rows


@kernel
def _count_lines_and_blanks(data: U8) -> tuple[int, int]:
    lines = blanks = 0
    for k in range(len(data)):
        lines += data[k] == _NEWLINE
        blanks += (data[k] == _SPACE) | (data[k] == _TAB)
    return lines, blanks


@dataclass(frozen=True)
class Grid:
    """A run of whole sequences from a column file, cut into cells, and where they came from."""

    cells: Cells
    name: str
    first_line: int
    whole_rows: Cells | None = None  # The file's which rows, if `cells` has only some columns.

    def __len__(self) -> int:
        return len(self.cells.lines)

    @property
    def widths(self) -> I64:
        return np.diff(self.cells.rows)

    def placer(self) -> Callable[[int], str]:
        """Return a function like `place` that keeps only line numbers, so the text can be freed."""
        name, first_line, lines = self.name, self.first_line, self.cells.lines
        return lambda row: f"{name}:{first_line + int(lines[row])}"

    def place(self, row: int) -> str:
        """Return a row's file and line, for a message."""
        return self.placer()(row)

    def row(self, row: int) -> list[str]:
        which = slice(self.cells.rows[row], self.cells.rows[row + 1])
        return strings.cut(
            self.cells.data, self.cells.firsts[which], self.cells.lasts[which]
        ).to_list()

    def column(self, number: int) -> Column:
        """Return a column that every row has. A negative number counts from each row's end."""
        cells = self.cells
        which = (cells.rows[:-1] if number >= 0 else cells.rows[1:]) + number
        return Column(*strings.intern(cells.data, cells.firsts[which], cells.lasts[which]))


def cut_grid(text: bytes, separator: int, markup: int, name: str, first_line: int = 1) -> Grid:
    """Cut UTF-8 text into a grid. `separator` and `markup` are among this module's constants."""
    data = strings.as_array(text if text.endswith(b"\n") or not text else text + b"\n")
    lines, blanks = _count_lines_and_blanks(data)
    bounds, rows = np.empty((2, lines + 1), np.int64)
    firsts, lasts = np.empty((2, lines + blanks), np.int64)
    out = Cells(data, bounds, rows, np.empty(lines, np.int32), firsts, lasts)
    n_sequences, n_rows = _cut(out, separator, markup)
    cells = out._replace(
        bounds=bounds[: n_sequences + 1].copy(), rows=rows[: n_rows + 1], lines=out.lines[:n_rows]
    )
    return Grid(cells, name, first_line)
