"""Reading column files, which have a token on each line and an empty line after each sequence."""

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
from fewlabel.formats.tables.sheets import ENTITY_HEADS
from fewlabel.formats.tokens import attribute_rows
from fewlabel.formats.tokens import grid as grids
from fewlabel.formats.tokens.csv_columns import csv_to_tabs, find_delimiter
from fewlabel.formats.tokens.grid import Grid, cut_grid
from fewlabel.formats.tokens.headed_rows import cut_headed, without_header
from fewlabel.formats.tokens.header import (
    Header,
    are_span_labels,
    describe_unknown_header,
    find_header,
)
from fewlabel.runtime.errors import InputError, count, log, quote, require_choice
from fewlabel.runtime.files import PathLike
from fewlabel.text.tokens import Corpus, Tokens

# For each format, what separates its cells and which of its lines are not tokens.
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
    """An open file of token columns, whose format and header are detected from its first lines.

    It can be read once, either whole or in pieces.
    """

    def __init__(self, path: PathLike, reading: Reading) -> None:
        self.name, self.format = name_of(path), reading.format
        self.label_column, self._line = reading.label_column, first_line(path)
        require_choice("the format of token columns", self.format, ("auto", *FORMATS))
        # A slice has the format and header of the file that it is part of.
        whole = replace(path, start=0, end=sys.maxsize, line=1) if isinstance(path, Slice) else path
        self._blocks = read_utf8(whole, reading.encoding)
        self._sample = self._peek(_SAMPLE_BYTES)[:_SAMPLE_BYTES].decode(errors="ignore")
        if re.findall(r"\w+", self._sample[:200])[: len(ENTITY_HEADS)] == ENTITY_HEADS:
            raise InputError(
                f"{self.name}:1: this is a table of entities, not token columns, and it lacks the "
                "text around them; give the annotated documents, or convert those to a .tsv file"
            )
        self.format, delimiter = self._detect_format()
        if delimiter:
            self._blocks = csv_to_tabs(self._blocks, delimiter, self.name)
        self.header: Header | None = None
        self._unknown_header: str | None = None
        separator, markup = FORMATS[self.format]
        if markup == grids.DOCUMENT_MARKS:
            self.header = find_header(self._peek(1), self.name, reading, separator == grids.BLANKS)
            if not self.header:
                self._unknown_header = describe_unknown_header(self._peek(1), self.name)
        if self.header and self._line == 1:
            log.info(f"{self.name}:{self.header.line}: {self.header.describe()}")
        if isinstance(path, Slice):
            self._blocks = read_utf8(path, reading.encoding)
            if delimiter:
                self._blocks = csv_to_tabs(self._blocks, delimiter, self.name, self._line)
        if reading.format == "auto" and self.format == "columns" and not self.header:
            self._require_clear_separator()

    def _peek(self, size: int) -> bytes:
        """Return the first blocks, without using them up: `size` bytes, or a whole sequence."""
        start = b""
        for block in self._blocks:
            start += block
            if len(start) >= size or last_sequence_end(start.lstrip()):
                break
        self._blocks = itertools.chain([start], self._blocks)
        return start

    def _detect_format(self) -> tuple[str, str | None]:
        """Return the format of the file, and its delimiter if it is CSV."""
        if self.format == "auto" and _JSON_START.match(self._sample):
            raise InputError(
                f"{self.name}:1: this looks like JSON, not columns; pass --format jsonl"
            )
        if self.format == "auto" and self._is_conllu():
            return "conllu", None
        if self.format not in ("auto", "csv"):
            return self.format, None
        delimiter = find_delimiter(self._sample, self.name, stated=self.format == "csv")
        return "csv" if delimiter else "columns", delimiter

    def _is_conllu(self) -> bool:
        named = self.name.lower().removesuffix(".gz").endswith(".conllu")
        return named or bool(_CONLLU_START.match(self._sample))

    def _sample_rows(self) -> list[str]:
        lines = (line.strip(" \t") for line in self._sample.split("\n")[:-1])
        return [line for line in lines if line and not line.startswith("-DOCSTART-")]

    def _require_clear_separator(self) -> None:
        """Refuse a file whose rows split evenly at blanks, but into fewer cells at tabs."""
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
        """Stop splitting at spaces if some line has none, for a file that has tokens alone."""
        if self.format == "columns" and any(" " not in row for row in self._sample_rows()):
            self.format = "tabs"

    def _cut(self, text: bytes, line: int) -> Grid:
        if self.header:
            text = without_header(text, self.header, line)
            if not self.header.is_in_order:
                return cut_headed(text, self.header, self.name, line)
        return cut_grid(text, *FORMATS[self.format], self.name, line)

    def require_named(self, label: bool) -> None:
        """Refuse a header that names no column of tokens, or none of labels if `label` is set."""
        if label and self._unknown_header:
            raise InputError(self._unknown_header)
        header = self.header
        if header and (not header.inputs or (label and header.label is None)):
            lacking = "label" if header.inputs else "token"
            raise InputError(
                f"{self.name}:{header.line}: found no column of {lacking}s in "
                f"{header.quoted_names}; name one {lacking!r}"
            )

    def pieces(self) -> Iterator[Callable[[], Grid]]:
        """Yield a function for each run of whole sequences, so that any thread can cut its grid."""
        for text, line in whole_sequences(self._blocks, self.name, self._line):
            yield functools.partial(self._cut, text, line)

    def read(self) -> Grid:
        return self._cut(gather(self._blocks, self.name), self._line)


def _describe_width(grid: Grid, row: int) -> str:
    cells = grid.row(row)
    return f"{grid.place(row)}: found {count(len(cells), 'column')} in {quote(' '.join(cells))}"


def require_width(grid: Grid, least: int, purpose: str) -> None:
    """Refuse a row of fewer than `least` cells. `purpose` tells the user why they are needed."""
    if len(grid) and (short := grid.widths < least).any():
        raise InputError(
            f"{_describe_width(grid, int(short.argmax()))}, but {purpose}; separate columns with "
            "tabs or spaces, and write _ in an empty cell"
        )


def uneven_rows(grid: Grid) -> Iterator[str]:
    """Yield a message for each row whose number of columns is not the usual one."""
    if not len(grid):
        raise InputError(f"{grid.name}: found no tokens; give a file with a token on each line")
    widths = grid.widths
    # A tie goes to the greater width, because a missing cell is the more common mistake.
    usual = int(widths.max() - np.bincount(widths)[::-1].argmax())
    for row in np.flatnonzero(widths != usual).tolist():
        yield (
            f"{_describe_width(grid, row)}, but most rows have {usual}; correct or remove the "
            "line (tokens may hold spaces only where tabs separate the columns)"
        )


def require_even_width(grid: Grid) -> int:
    """Return the number of columns, and refuse a grid whose rows differ in it."""
    if problem := next(uneven_rows(grid), None):
        raise InputError(problem)
    return int(grid.cells.rows[1])


def grid_tokens(grid: Grid, columns: int) -> Tokens:
    """Return the first `columns` columns of a grid as unlabelled tokens."""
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
    """Return a grid's labels and its first `columns` columns: by default, all before the label."""
    if file.format in attribute_rows.FORMATS and len(grid):
        tokens = attribute_rows.attribute_tokens(grid, file.format, labelled=True)
        return Corpus(tokens, attribute_rows.attribute_labels(grid, file.format))
    file.require_named(label=True)
    width = require_even_width(grid)
    require_width(grid, 2, "each row needs a token and a label")
    label = _label_column(file, width)
    if file.header and width != len(file.header.order):
        raise InputError(
            f"{_describe_width(grid, 0)}, but the header is {file.header.quoted_names}; give each "
            "column a name, and each token a label"
        )
    if columns is not None and columns > label:
        raise InputError(
            f"{grid.place(0)}: found {count(label, 'column')} before the label, but the model "
            f"reads {columns}; give the columns that it was trained on"
        )
    return Corpus(grid_tokens(grid, columns or label), grid.column(label))


def _require_labels_last(corpus: Corpus) -> None:
    """Refuse a file whose last column is not span labels while another column is."""
    if are_span_labels(corpus.labels.values):
        return
    columns = corpus.tokens.columns
    for number, column in enumerate(columns):
        if column.size < 2000 and are_span_labels(column.values):
            remedy = (
                f"say which is meant with --label-column {number} or {len(columns)}"
                if number
                else "put the token first and its label last"
            )
            raise InputError(
                f"{corpus.tokens.place(0)}: column {number} looks like the labels, and the last "
                f"does not; {remedy}"
            )


def read_corpus(path: PathLike, reading: Reading) -> Corpus:
    """Read a whole file of labelled token columns."""
    file = ColumnFile(path, reading)
    corpus = grid_corpus(file, file.read())
    if reading.format == "auto" and not reading.label_column and not file.header:
        _require_labels_last(corpus)
    return corpus
