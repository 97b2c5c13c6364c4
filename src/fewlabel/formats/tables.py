"""Tables with a document in each row: CSV and Excel."""

import csv
import itertools
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from fewlabel.formats.pieces import whole_lines
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import MAX_BYTES, name_of, read_utf8
from fewlabel.runtime.errors import InputError, log, quote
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


class NoTextColumnError(InputError):
    pass


def plain_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def _find_header(rows: Sequence[Sequence[str]], wanted: str | None) -> tuple[int, int] | None:
    """The row and the column that name the text. A name that other rows have there too is data."""
    cells = [[plain_name(cell[:100]) for cell in row] for row in rows]
    found = [
        (len(_filled(row)) == 1, number, rank, column)  # A lone name may be a title.
        for number, row in enumerate(cells[:_HEAD_ROWS])
        for rank, name in enumerate([plain_name(wanted)] if wanted else _TEXT_NAMES)
        if name in row
        for column in [row.index(name)]
        if not any(
            other != row and other[column : column + 1] == [name] and len(_filled(other)) > 1
            for other in cells
        )
    ]
    return min(found)[1::2] if found else None


def _filled(row: Sequence[str]) -> list[int]:
    return [k for k, cell in enumerate(row) if cell.strip()]


def _unnamed_columns(rows: Sequence[Sequence[str]], reading: Reading) -> list[str]:
    """Names for two columns, if the first row is like the others and so is no header."""
    if reading.text_column or reading.label_column or max(_filled(row)[-1] for row in rows) != 1:
        return []
    columns = [[row[k].strip() if k < len(row) else "" for row in rows] for k in range(2)]
    labels = min(columns, key=lambda cells: (len(set(cells)), sum(map(len, cells))))
    if labels[0] and labels[0] not in labels[1:]:
        return []
    return ["label", "text"] if labels is columns[0] else ["text", "label"]


def table_documents(
    rows: Iterable[list[str]], file: str, sheet: str | None, reading: Reading
) -> Iterator[Document | InputError]:
    """Rows above the header are a title. A table of one column needs no header."""
    numbered = ((number, row) for number, row in enumerate(rows, 1) if _filled(row))
    head = list(itertools.islice(numbered, _SAMPLE_ROWS))
    if not head:
        return
    place = f"{file}, sheet {quote(sheet)}" if sheet else file
    used = {k for _, row in head for k in _filled(row)}
    if found := _find_header([row for _, row in head], reading.text_column):
        (at, column), names = found, head[found[0]][1]
    elif len(used) == 1 and not reading.text_column:
        at, column, names = -1, min(used), []
    elif reading.classes and (names := _unnamed_columns([row for _, row in head], reading)):
        at, column = -1, names.index("text")
    else:
        number, widest = max(head, key=lambda pair: len(_filled(pair[1])))
        yield NoTextColumnError(
            f"{place}:{number}: found no column named {quote(reading.text_column or 'text')} among "
            f"{quote(', '.join(widest), 120)}; give it that header, or name it with --text-column"
        )
        return
    for number, row in itertools.chain(head[at + 1 :], numbered):
        if sheet is None and _filled(row)[-1] >= max(len(names), column + 1):
            yield InputError(
                f"{place}:{number}: this row has more cells than the header; put its text in quotes"
            )
            continue
        cells = {
            name.strip(): cell
            for k, (name, cell) in enumerate(zip(names, [*row, *[""] * len(names)], strict=False))
            if k != column and (cell or (reading.classes and name.strip()))
        }
        own_id = next((cells.pop(name) for name in list(cells) if name.lower() == "id"), None)
        extra = ({"sheet": sheet} if sheet else {}) | ({"meta": cells} if cells else {})
        default_id = ":".join(filter(None, (os.path.basename(file), sheet, str(number))))
        yield Document(
            "".join(row[column : column + 1]),
            own_id or default_id,
            extra=extra,
            file=file,
            row=number,
        )


def read_sheets(
    sheets: Iterable[tuple[str, Iterable[list[str]]]], file: str, reading: Reading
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
        rows = [row for row in csv.reader(lines, delimiter=delimiter) if _filled(row)]
        header = _find_header(rows, wanted)
        width = len(rows[header[0] if header else 0]) if rows else 0
        has_tabs = (
            header is None
            and delimiter == "\t"
            and 2 * sum(len(row) > 1 for row in rows) > len(rows)
        )
        return (
            min(2, len(_filled(rows[header[0]]))) if header else 0,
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

    def whole_row(row: list[str]) -> list[str]:
        if delimiter == "\t" and any("\t" in cell and "\n" in cell for cell in row):
            raise csv.Error("a cell's opening quote takes in the rows down to here")
        return row

    try:
        yield from table_documents(map(whole_row, reader), name, None, reading)
    except csv.Error as error:
        raise InputError(
            f"{name}:{reader.line_num}: this is not CSV ({error}); check its quotes"
        ) from None
