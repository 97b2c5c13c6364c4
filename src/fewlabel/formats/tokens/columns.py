"""Column files: a token a line, and an empty line after each sequence."""

import functools
import itertools
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fewlabel.formats.pieces import last_sequence_end, whole_sequences
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import Slice, first_line, gather, name_of, read_utf8
from fewlabel.formats.tokens import attribute_rows
from fewlabel.formats.tokens import grid as grids
from fewlabel.formats.tokens.csv_columns import csv_to_tabs, find_delimiter
from fewlabel.formats.tokens.grid import Grid, cut_grid
from fewlabel.formats.tokens.headed_rows import cut_headed, without_header
from fewlabel.formats.tokens.header import SPAN_LABEL, Header, find_header
from fewlabel.runtime.errors import InputError, count, log, quote, require_choice
from fewlabel.runtime.files import PathLike
from fewlabel.text.tokens import Column, Corpus, Tokens

FORMATS = {
    "columns": (grids.TABS_IF_ANY, grids.DOCUMENT_MARKS),
    "tabs": (grids.TABS, grids.DOCUMENT_MARKS),
    "spaces": (grids.BLANKS, grids.DOCUMENT_MARKS),
    "csv": (grids.TABS, grids.DOCUMENT_MARKS),
    "conllu": (grids.TABS, grids.CONLLU_MARKS),
    "crfpp": (grids.BLANKS, grids.NO_MARKUP),
    "crfsuite": (grids.TABS, grids.NO_MARKUP),
    "mallet": (grids.BLANKS, grids.NO_MARKUP),
}
CONLLU_COLUMNS = ("form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")

_SAMPLE_BYTES = 1 << 14
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"\w+"\s*:')
_CONLLU_START = re.compile(r"(?:#.*\n|\s*\n)*1(?:-\d+)?(?:\t[^\t\n]+){9}\s*(?:\n|$)")


class ColumnFile:
    """A file whose format is settled by its start, to be read once, whole or in pieces."""

    def __init__(self, path: PathLike, reading: Reading) -> None:
        self.name, self.format = name_of(path), reading.format
        self.label_column, self._line = reading.label_column, first_line(path)
        require_choice("the format of token columns", self.format, ("auto", *FORMATS))
        # A slice is read as the start of its file says.
        is_slice, delimiter = isinstance(path, Slice), None
        whole = replace(path, start=0, end=sys.maxsize, line=1) if isinstance(path, Slice) else path
        blocks = read_utf8(whole, reading.encoding)
        first = b""
        for block in blocks:
            first += block
            if len(first) >= _SAMPLE_BYTES or last_sequence_end(first.lstrip()):
                break
        self._sample = first[:_SAMPLE_BYTES].decode(errors="ignore")
        self._blocks: Iterator[bytes] = itertools.chain([first], blocks)
        if self.format == "auto" and _JSON_START.match(self._sample):
            raise InputError(
                f"{self.name}:1: this looks like JSON, not columns; pass --format jsonl"
            )
        if self.format == "auto" and self._is_conllu():
            self.format = "conllu"
        elif self.format in ("auto", "csv"):
            delimiter = find_delimiter(self._sample, self.name, self.format == "csv")
            self.format = "csv" if delimiter else "columns"
            if delimiter:
                self._blocks = csv_to_tabs(self._blocks, delimiter, self.name)
        self.header: Header | None = None
        separator, markup = FORMATS[self.format]
        if markup == grids.DOCUMENT_MARKS:
            first = next(self._blocks)
            self._blocks = itertools.chain([first], self._blocks)
            self.header = find_header(first, self.name, reading, separator == grids.BLANKS)
        if self.header and self._line == 1:
            log.info(f"{self.name}:{self.header.line}: {self.header.describe()}")
        if is_slice:
            self._blocks = read_utf8(path, reading.encoding)
            if delimiter:
                self._blocks = csv_to_tabs(self._blocks, delimiter, self.name, self._line)
        if reading.format == "auto" and self.format == "columns" and not self.header:
            self._require_one_reading()

    def _is_conllu(self) -> bool:
        named = self.name.lower().removesuffix(".gz").endswith(".conllu")
        return named or bool(_CONLLU_START.match(self._sample))

    def _sample_rows(self) -> list[str]:
        lines = (line.strip(" \t") for line in self._sample.split("\n")[:-1])
        return [line for line in lines if line and not line.startswith("-DOCSTART-")]

    def _require_one_reading(self) -> None:
        rows = self._sample_rows()
        by_blanks = {len(re.split("[ \t]+", row)) for row in rows}
        by_tabs = {len(re.split("[ \t]*\t[ \t]*", row)) for row in rows}
        if (
            len(rows) >= 20
            and len(by_blanks) == 1
            and 1 < min(by_tabs) <= max(by_tabs) < min(by_blanks)
        ):
            raise InputError(
                f"{self.name}:1: every row has both tabs and spaces, as in {quote(rows[0])}; pass "
                "--format spaces if spaces separate columns, or --format tabs if tokens hold them"
            )

    def take_lines_as_tokens(self) -> None:
        """For one column of tokens that may hold spaces, where no tab shows it."""
        if self.format == "columns" and any(" " not in row for row in self._sample_rows()):
            self.format = "tabs"

    def _cut(self, text: bytes, line: int) -> Grid:
        if self.header:
            text = without_header(text, self.header, line)
            if not self.header.is_in_order:
                return cut_headed(text, self.header, self.name, line)
        return cut_grid(text, *FORMATS[self.format], self.name, line)

    def require_named(self, label: bool) -> None:
        """A header must name a column of tokens, and one of labels if `label` is set."""
        header = self.header
        if header and (not header.inputs or (label and header.label is None)):
            lacking = "label" if header.inputs else "token"
            raise InputError(
                f"{self.name}:{header.line}: found no column of {lacking}s in "
                f"{quote(', '.join(header.names), 120)}; name one {lacking!r}"
            )

    def pieces(self) -> Iterator[Callable[[], Grid]]:
        """Pieces of whole sequences, each cut into cells by the thread that calls it."""
        for text, line in whole_sequences(self._blocks, self.name, self._line):
            yield functools.partial(self._cut, text, line)

    def read(self) -> Grid:
        return self._cut(gather(self._blocks, self.name), self._line)


def require_width(grid: Grid, least: int, purpose: str) -> None:
    if len(grid) and (short := grid.widths < least).any():
        row = int(short.argmax())
        raise InputError(
            f"{grid.place(row)}: found {count(grid.widths[row], 'column')} in "
            f"{quote(' '.join(grid.row(row)))}, but {purpose}; separate columns with tabs or "
            "spaces, and write _ in an empty cell"
        )


def uneven_rows(grid: Grid) -> Iterator[str]:
    """A message for each row whose number of columns is not the usual one."""
    if not len(grid):
        raise InputError(f"{grid.name}: found no tokens; give a file with a token on each line")
    widths = grid.widths
    # On a tie, the wider: a short row is the commoner slip.
    usual = int(widths.max() - np.bincount(widths)[::-1].argmax())
    for row in np.flatnonzero(widths != usual).tolist():
        yield (
            f"{grid.place(row)}: found {count(widths[row], 'column')} in "
            f"{quote(' '.join(grid.row(row)))}, but most rows have {usual}; mend or remove the "
            "line (tokens may hold spaces only where tabs separate the columns)"
        )


def require_even_width(grid: Grid) -> int:
    """The number of columns, which every row must have."""
    if problem := next(uneven_rows(grid), None):
        raise InputError(problem)
    return int(grid.cells.rows[1])


def grid_tokens(grid: Grid, columns: int) -> Tokens:
    return Tokens(grid.cells.bounds, [grid.column(k) for k in range(columns)], grid.placer())


def _label_column(file: ColumnFile, width: int) -> int:
    wanted = file.label_column
    if file.header:
        return len(file.header.inputs)
    if file.format == "conllu" and (wanted or "upos").lower() in CONLLU_COLUMNS[1:width]:
        return CONLLU_COLUMNS.index((wanted or "upos").lower())
    if wanted is None:
        return width - 1
    if wanted.isdecimal() and 0 < int(wanted) < width:
        return int(wanted)
    names = f", or one of {', '.join(CONLLU_COLUMNS[1:])}" if file.format == "conllu" else ""
    raise InputError(
        f"{file.name}: the label column {wanted!r} is not in this file; give --label-column a "
        f"number from 1 to {width - 1}{names}"
    )


def grid_corpus(file: ColumnFile, grid: Grid, columns: int | None = None) -> Corpus:
    """Labelled rows, with their first `columns` columns, or with all that come before the label."""
    if file.format in attribute_rows.FORMATS and len(grid):
        tokens = attribute_rows.attribute_tokens(grid, file.format, labelled=True)
        return Corpus(tokens, attribute_rows.attribute_labels(grid, file.format))
    file.require_named(label=True)
    width = require_even_width(grid)
    require_width(grid, 2, "each row needs a token and a label")
    label = _label_column(file, width)
    if file.header and width != len(file.header.order):
        raise InputError(
            f"{grid.place(0)}: found {count(width, 'column')} in {quote(' '.join(grid.row(0)))}, "
            f"but the header is {quote(', '.join(file.header.names), 120)}; give each column a "
            "name, and each token a label"
        )
    if columns is not None and columns > label:
        raise InputError(
            f"{grid.place(0)}: found {count(label, 'column')} before the label, but the model "
            f"reads {columns}; give the columns that it was trained on"
        )
    return Corpus(grid_tokens(grid, columns or label), grid.column(label))


def _holds_span_labels(column: Column) -> bool:
    return column.size > 1 and all(map(SPAN_LABEL.fullmatch, column.values))


def read_corpus(path: PathLike, reading: Reading) -> Corpus:
    file = ColumnFile(path, reading)
    corpus = grid_corpus(file, file.read())
    if (
        reading.format == "auto"
        and not reading.label_column
        and not file.header
        and not _holds_span_labels(corpus.labels)
    ):
        for number, column in enumerate(corpus.tokens.columns):
            if column.size < 2000 and _holds_span_labels(column):
                remedy = f"--label-column {number} or {len(corpus.tokens.columns)}"
                raise InputError(
                    f"{corpus.tokens.place(0)}: column {number} looks like the labels, and the "
                    "last does not; "
                    + (
                        f"say which is meant with {remedy}"
                        if number
                        else "put the token first and its label last"
                    )
                )
    return corpus
