"""Spans as a table, in CSV or Excel. What looks like a formula stays text."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

lazy import openpyxl
lazy from openpyxl.cell import WriteOnlyCell
lazy from openpyxl.styles import Font
lazy from openpyxl.utils import get_column_letter

from fewlabel.text.documents import Document, Repairs

LAYOUTS = ("entity", "document")
_EXCEL_ROWS, _EXCEL_CELL = 1_048_576, 32_767
_CONTEXT = 40
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

type Rows = Iterator[list[Any]]


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _source(document: Document) -> list[Any]:
    extra = document.extra
    return [str(document.id), extra.get("file", document.file), extra.get("row", document.row)]


def entity_rows(documents: Iterable[Document]) -> Rows:
    yield ["document", "file", "row", "page", "label", "text", "score", "start", "end", "context"]
    for document in documents:
        for span in document.spans or ():
            context = document.text[max(0, span.start - _CONTEXT) : span.end + _CONTEXT]
            score = None if span.score is None else round(span.score, 4)
            found = [
                span.page,
                span.label,
                span.text,
                score,
                span.start,
                span.end,
                _one_line(context),
            ]
            yield [*_source(document), *found]


def document_rows(documents: Iterable[Document], types: Sequence[str]) -> Rows:
    """A cell lists the distinct texts of one type, in order."""
    yield ["document", "file", "row", *types]
    for document in documents:
        texts: dict[str, dict[str, None]] = {kind: {} for kind in types}
        for span in document.spans or ():
            texts[span.label][_one_line(span.text)] = None
        yield [*_source(document), *map("; ".join, texts.values())]


def write_csv(rows: Rows) -> Iterator[bytes]:
    yield "\ufeff".encode()  # Without it, Excel does not take the file for UTF-8.
    while batch := list(itertools.islice(rows, 1000)):
        out = io.StringIO()
        csv.writer(out).writerows(
            [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
            for row in batch
        )
        yield out.getvalue().encode("utf-8", "replace")


def write_excel(rows: Rows, repairs: Repairs, title: str = "Entities") -> Iterator[bytes]:
    book, heads = openpyxl.Workbook(write_only=True), next(rows)

    def as_text(sheet: Any, text: str) -> Any:
        cell = WriteOnlyCell(sheet, _NOT_XML.sub(" ", text)[:_EXCEL_CELL])
        cell.data_type = "s"
        return cell

    def new_sheet() -> Any:
        sheet = book.create_sheet(f"{title} {len(book.worksheets) + 1}".removesuffix(" 1"))
        sheet.freeze_panes = "A2"
        for k, head in enumerate(heads, 1):
            narrow = head in ("row", "page", "label", "score", "start", "end")
            sheet.column_dimensions[get_column_letter(k)].width = (
                9 if narrow else 90 if head == "context" else 32
            )
        cells = [as_text(sheet, head) for head in heads]
        for cell in cells:
            cell.font = Font(bold=True)
        sheet.append(cells)
        return sheet

    sheet = new_sheet()
    for number, row in enumerate(rows):
        if number and number % (_EXCEL_ROWS - 1) == 0:
            sheet = new_sheet()
        if any(isinstance(cell, str) and len(cell) > _EXCEL_CELL for cell in row):
            repairs.note("cells cut to Excel's 32,767 characters; CSV holds them whole", row[0])
        sheet.append([as_text(sheet, cell) if isinstance(cell, str) else cell for cell in row])
    out = io.BytesIO()
    book.save(out)
    yield out.getvalue()
