"""Tables with a document in each row: CSV and Excel."""

import csv
import itertools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from fewlabel.formats.pieces import whole_lines
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import MAX_BYTES, name_of, read_utf8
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
_QUOTATION = re.compile(r'(?<![^\t])"[^"\t]+"[^"\t\r\n][^\t\r\n]*')
_HEAD_ROWS, _SAMPLE_ROWS = 20, 1000

type Cells = dict[int, str]  # Those that are not empty, by their column from 0.
type Row = tuple[int, Cells]  # With its number from 1.


class NoTextColumnError(InputError):
    pass


def plain_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def _cells(row: Sequence[str]) -> Cells:
    return {k: cell for k, cell in enumerate(row) if cell}


def _filled(row: Cells) -> list[int]:
    return [k for k, cell in row.items() if not cell.isspace()]


def _find_header(rows: Sequence[Cells], wanted: str | None) -> tuple[int, int] | None:
    """The row and the column that name the text. A name that other rows have there too is data."""
    cells = [{k: plain_name(row[k][:100]) for k in _filled(row)} for row in rows]
    found = [
        (len(row) == 1, number, rank, column)  # A lone name may be a title.
        for number, row in enumerate(cells[:_HEAD_ROWS])
        for rank, name in enumerate([plain_name(wanted)] if wanted else _TEXT_NAMES)
        if name in row.values()
        for column in [min(k for k in row if row[k] == name)]
        if not any(other.get(column) == name and other != row and len(other) > 1 for other in cells)
    ]
    return min(found)[1::2] if found else None


def _unnamed_columns(rows: Sequence[Cells], reading: Reading) -> Cells:
    """Names for two columns, if the first row is like the others and so is no header."""
    if reading.text_column or reading.label_column or max(max(_filled(row)) for row in rows) != 1:
        return {}
    columns = [[row.get(k, "").strip() for row in rows] for k in range(2)]
    labels = min(columns, key=lambda cells: (len(set(cells)), sum(map(len, cells))))
    if labels[0] and labels[0] not in labels[1:]:
        return {}
    return {0: "label", 1: "text"} if labels is columns[0] else {0: "text", 1: "label"}


def _distinct_names(header: Cells, place: str) -> Cells:
    """The names of the columns, with a number after each repeat so that no cell is lost."""
    names, seen, repeats = {}, Counter[str](), []
    for k in _filled(header):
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


def table_documents(
    rows: Iterable[Row], file: str, sheet: str | None, reading: Reading, widths: Sequence[int] = ()
) -> Iterator[Document | InputError]:
    """Rows above the header are a title. A table of one column needs no header.

    For CSV, `widths` has the number of cells in each of the first rows, empty ones included.
    """
    numbered = (row for row in rows if _filled(row[1]))
    head = list(itertools.islice(numbered, _SAMPLE_ROWS))
    if not head:
        return
    place = f"{file}, sheet {quote(sheet)}" if sheet else file
    used = {k for _, row in head for k in _filled(row)}
    if found := _find_header([row for _, row in head], reading.text_column):
        at, column = found
        names = _distinct_names(head[at][1], f"{place}:{head[at][0]}")
        width = widths[head[at][0] - 1] if widths else 0
        if at:
            log.warning(
                f"{place}:{head[at][0]}: taken as the header; did not read the "
                f"{count(at, 'row')} above it"
            )
    elif len(used) == 1 and not reading.text_column:
        at, column, names, width = -1, min(used), {}, min(used) + 1
    elif reading.classes and (names := _unnamed_columns([row for _, row in head], reading)):
        at, column, width = -1, int(names[1] == "text"), 2
    else:
        number, widest = max(head, key=lambda pair: len(_filled(pair[1])))
        yield NoTextColumnError(
            f"{place}:{number}: found no column named {quote(reading.text_column or 'text')} among "
            f"{quote(', '.join(widest.values()), 120)}; give it that header, or name it with "
            "--text-column"
        )
        return
    blanks = {name: "" for k, name in names.items() if k != column and reading.classes}
    id_name = next((name for k, name in names.items() if k != column and name.lower() == "id"), "")
    for number, row in itertools.chain(head[at + 1 :], numbered):
        if sheet is None and max(_filled(row)) >= width:
            yield InputError(
                f"{place}:{number}: this row has more cells than the header; put its text in quotes"
            )
            continue
        cells = blanks | {
            names.get(k) or f"column {k + 1}": cell for k, cell in row.items() if k != column
        }
        own_id = cells.pop(id_name, None)
        extra = ({"sheet": sheet} if sheet else {}) | ({"meta": cells} if cells else {})
        default_id = ":".join(filter(None, (os.path.basename(file), sheet, str(number))))
        yield Document(
            row.get(column, ""), own_id or default_id, extra=extra, file=file, row=number
        )


def read_sheets(
    sheets: Iterable[tuple[str, Iterable[Row]]], file: str, reading: Reading
) -> Iterator[Document | InputError]:
    """Beside a sheet of texts, one with no such column is a legend or a summary."""
    others, has_texts = [], False
    for sheet, rows in sheets:
        for item in table_documents(rows, file, sheet, reading):
            if isinstance(item, NoTextColumnError):
                others.append(item)
            else:
                has_texts = True
                yield item
    for error in others:
        if has_texts:
            log.warning(f"{str(error).rpartition('; ')[0]}; this sheet was passed over")
        else:
            yield error


def _delimiter(lines: Sequence[str], wanted: str | None) -> str:
    """The one under which there is a header, and most rows are as wide as it."""

    def merit(delimiter: str) -> tuple[int, bool, int, int]:
        rows = [row for row in csv.reader(lines, delimiter=delimiter) if "".join(row).strip()]
        header = _find_header(list(map(_cells, rows)), wanted)
        width = len(rows[header[0] if header else 0]) if rows else 0
        has_tabs = (
            header is None
            and delimiter == "\t"
            and 2 * sum(len(row) > 1 for row in rows) > len(rows)
        )
        return (
            min(2, len(_filled(_cells(rows[header[0]])))) if header else 0,
            has_tabs,
            sum(len(row) == width for row in rows),
            width,
        )

    return max(",;\t", key=merit)


def _requoted(line: str) -> str:
    """Most programs write tabs with no quoting, so a cell may just start with a quotation."""
    return (
        _QUOTATION.sub(lambda cell: '"' + cell[0].replace('"', '""') + '"', line)
        if '"' in line
        else line
    )


def read_csv(path: PathLike, reading: Reading) -> Iterator[Document | InputError]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    name = name_of(path)
    lines = whole_lines(read_utf8(path, reading.encoding, untouched=True), name)
    head = list(itertools.islice(lines, 200))
    delimiter = _delimiter(head, reading.text_column)
    lines = itertools.chain(head, lines)
    reader = csv.reader(
        map(_requoted, lines) if delimiter == "\t" else lines, delimiter=delimiter, strict=True
    )

    widths: list[int] = []

    def rows() -> Iterator[Row]:
        filled = 0
        for number, row in enumerate(reader, 1):
            if delimiter == "\t" and any("\t" in cell and "\n" in cell for cell in row):
                raise csv.Error("a cell's opening quote takes in the rows down to here")
            if filled < _HEAD_ROWS:
                widths.append(len(row))
                filled += any(map(str.strip, row))
            yield number, _cells(row)

    try:
        yield from table_documents(rows(), name, None, reading, widths)
    except csv.Error as error:
        raise InputError(
            f"{name}:{reader.line_num}: this is not CSV ({error}); check its quotes"
        ) from None
