"""Reading CSV files and Excel sheets that have a document in each row."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from fewlabel.formats.csv_rows import choose_delimiter, read_rows
from fewlabel.formats.headers import MAX_NAME_LENGTH, is_data, named_columns, plain_name
from fewlabel.formats.pieces import whole_lines
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import name_of, read_utf8
from fewlabel.runtime.errors import InputError, count, log, quote
from fewlabel.runtime.files import PathLike
from fewlabel.text.documents import Document

_TEXT_NAMES = (
    "text",
    "content",
    "body",
    "document",
    "nội dung",
    "văn bản",
    "文本",
    "内容",
    "正文",
    "question",
    "sentence",
    "câu hỏi",
    "问题",
    "问句",
    "问题内容",
    "句子",
)
_STARTS_WITH_QUOTATION = re.compile(r'(?<![^\t])"[^"\t]+"[^"\t\r\n][^\t\r\n]*')
_HEADER_WITHIN_ROWS, _SAMPLE_ROWS, _DELIMITER_SAMPLE_LINES = 20, 1000, 200

type Cells = dict[int, str]  # A row's cells by their column from 0. Empty ones may be left out.
type Row = tuple[int, Cells]  # A row's number from 1, and its cells.


def _filled_columns(cells: Cells) -> list[int]:
    return [k for k, cell in cells.items() if cell and not cell.isspace()]


def _find_header(rows: Sequence[Cells], wanted: str | None) -> tuple[int, int] | None:
    """Return the index of the header row and its column of texts, if some row names one."""
    plain = [
        {k: plain_name(row[k][:MAX_NAME_LENGTH]) for k in _filled_columns(row)} for row in rows
    ]
    names = [plain_name(wanted)] if wanted else _TEXT_NAMES
    candidates = [
        (len(row) == 1, index, rank, column)  # A name alone in its row may be a title.
        for index, row in enumerate(plain[:_HEADER_WITHIN_ROWS])
        for rank, column in named_columns(row, names, normalise=str)
        if not is_data(row[column], column, (other for other in plain if other != row))
    ]
    if not candidates:
        return None
    _, index, _, column = min(candidates)
    return index, column


def _guess_text_and_label(rows: Sequence[Cells]) -> Cells:
    """Name the two columns of a table of texts and classes, unless its first row is a header."""
    if max(max(_filled_columns(row)) for row in rows) != 1:
        return {}
    columns = [[row.get(k, "").strip() for row in rows] for k in range(2)]
    labels = min(columns, key=lambda cells: (len(set(cells)), sum(map(len, cells))))
    if labels[0] and labels[0] not in labels[1:]:
        return {}
    return {0: "label", 1: "text"} if labels is columns[0] else {0: "text", 1: "label"}


def _distinct_names(header: Cells, place: str) -> Cells:
    """Return the names of the columns, with a number after each repeat so that no cell is lost."""
    names, seen, repeats = {}, Counter[str](), []
    for k in _filled_columns(header):
        names[k], key = header[k].strip(), plain_name(header[k])
        seen[key] += 1
        if seen[key] > 1:
            names[k] += f" ({seen[key]})"
            repeats.append(names[k])
    if repeats:
        log.warning(
            f"{place}: some columns share a name; the first keeps it, and the others are passed on "
            f"as {quote(', '.join(repeats))}"
        )
    return names


class _Table:
    """A CSV file or an Excel sheet, whose first rows show which column holds the texts.

    Rows above the header are a title. A table needs no header if it has one column, or, where
    texts have classes, one column of each.
    """

    def __init__(self, rows: Iterable[Row], file: str, sheet: str | None, reading: Reading) -> None:
        self._file, self._sheet, self._reading = file, sheet, reading
        self._place = f"{file}, sheet {quote(sheet)}" if sheet else file
        self._rest: Iterable[Row] = (row for row in rows if _filled_columns(row[1]))
        self.sample = list(itertools.islice(self._rest, _SAMPLE_ROWS))
        cells = [row for _, row in self.sample]
        self._header_index: int | None = None
        self._names: Cells = {}
        self.text_column: int | None = None
        if header := _find_header(cells, reading.text_column):
            self._header_index, self.text_column = header
        elif cells and not reading.text_column:
            used = {k for row in cells for k in _filled_columns(row)}
            if len(used) == 1:
                self.text_column = used.pop()
            elif reading.classes and not reading.label_column:
                self._names = _guess_text_and_label(cells)
                self.text_column = int(self._names[1] == "text") if self._names else None

    @property
    def has_header(self) -> bool:
        return self._header_index is not None

    def load(self) -> None:
        """Read the remaining rows now, so that they can be used after the file is closed."""
        self._rest = list(self._rest)

    def describe_missing_header(self) -> str:
        number, widest = max(self.sample, key=lambda row: len(_filled_columns(row[1])))
        wanted, cells = self._reading.text_column or "text", filter(None, widest.values())
        return (
            f"{self._place}:{number}: found no column named {quote(wanted)} among "
            f"{quote(', '.join(cells), 120)}"
        )

    def documents(self) -> Iterator[Document | InputError]:
        """Yield a document or an error for each row, or one error if no column holds the texts."""
        if self.text_column is None:
            if self.sample:
                remedy = "give it that header, or name it with --text-column"
                yield InputError(f"{self.describe_missing_header()}; {remedy}")
            return
        names, rows = self._names, self.sample
        width = len(names) or self.text_column + 1
        if (title_rows := self._header_index) is not None:
            (number, header), *rows = rows[title_rows:]
            names, width = _distinct_names(header, f"{self._place}:{number}"), max(header) + 1
            if title_rows:
                log.warning(
                    f"{self._place}:{number}: taken as the header; did not read the "
                    f"{count(title_rows, 'row')} above it"
                )
        yield from self._read(itertools.chain(rows, self._rest), self.text_column, names, width)

    def _read(
        self, rows: Iterable[Row], text_column: int, names: Cells, width: int
    ) -> Iterator[Document | InputError]:
        file, sheet = self._file, self._sheet
        other_names = [name for k, name in names.items() if k != text_column]
        blanks = dict.fromkeys(other_names if self._reading.classes else (), "")
        id_name = next((name for name in other_names if name.lower() == "id"), "")
        id_prefix = ":".join(filter(None, (os.path.basename(file), sheet)))
        for number, row in rows:
            if sheet is None and max(_filled_columns(row)) >= width:
                yield InputError(
                    f"{file}:{number}: this row has more cells than the header; put its text in "
                    "quotes"
                )
                continue
            meta = blanks | {
                names.get(k) or f"column {k + 1}": cell
                for k, cell in row.items()
                if cell and k != text_column
            }
            document_id = meta.pop(id_name, None) or f"{id_prefix}:{number}"
            extra = ({"sheet": sheet} if sheet else {}) | ({"meta": meta} if meta else {})
            text = row.get(text_column, "")
            yield Document(text, document_id, extra=extra, file=file, row=number)


def read_sheets(
    sheets: Iterable[tuple[str, Iterable[Row]]], file: str, reading: Reading
) -> Iterator[Document | InputError]:
    """Yield the documents of a workbook, from the sheets whose header names a column of texts.

    Beside those, any other sheet is a cover, a legend or a summary, and is passed over with a
    warning. Sheets with no header are read only if no sheet with a header has any texts.
    """
    headerless, has_texts = [], False
    for sheet, rows in sheets:
        table = _Table(rows, file, sheet, reading)
        if table.has_header:
            for document in table.documents():
                has_texts = True
                yield document
        elif table.sample:
            headerless.append(table)
            if table.text_column is not None and not has_texts:
                table.load()
    readable = [table for table in headerless if table.text_column is not None]
    to_read = [] if has_texts else readable or headerless
    for table in headerless:
        if table in to_read:
            yield from table.documents()
        else:
            log.warning(f"{table.describe_missing_header()}; this sheet was passed over")


def _escape_quotations(line: str) -> str:
    """Quote each cell that merely starts with a quotation, as tab-separated files leave it."""
    if '"' not in line:
        return line
    return _STARTS_WITH_QUOTATION.sub(lambda cell: '"' + cell[0].replace('"', '""') + '"', line)


def _csv_cells(row: list[str]) -> Cells:
    """Return the cells that are not empty, and the last one, which shows the width of the row."""
    last = len(row) - 1
    return {k: cell for k, cell in enumerate(row) if cell or k == last}


def read_csv(path: PathLike, reading: Reading) -> Iterator[Document | InputError]:
    """Yield the documents of a file whose cells are separated by commas, semicolons or tabs."""

    def header_of(rows: list[list[str]]) -> list[str] | None:
        header = _find_header(list(map(_csv_cells, rows)), reading.text_column)
        return rows[header[0]] if header else None

    name = name_of(path)
    lines = whole_lines(read_utf8(path, reading.encoding, untouched=True), name)
    sample = list(itertools.islice(lines, _DELIMITER_SAMPLE_LINES))
    delimiter = choose_delimiter(sample, not_in_text="\t", find_header=header_of)
    lines = itertools.chain(sample, lines)
    if delimiter == "\t":
        lines = map(_escape_quotations, lines)
    rows = enumerate(map(_csv_cells, read_rows(lines, delimiter, name)), 1)
    yield from _Table(rows, name, None, reading).documents()
