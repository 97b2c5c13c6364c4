"""Writing extracted spans as a table in CSV or Excel, where no cell can act as a formula."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fewlabel.text.documents import Document, Repairs
lazy from fewlabel.formats.tables.excel_writer import excel_bytes

LAYOUTS = ("entity", "document")
TITLES = ("Entities", "Texts")  # The names of the Excel sheets that fewlabel writes.
SOURCE_HEADS = ["document", "file", "row"]
ENTITY_HEADS = [*SOURCE_HEADS, "page", "label", "text", "score", "start", "end", "context"]
_CONTEXT = 40  # Characters on each side of a span.
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")

type Rows = Iterator[list[Any]]


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _source(document: Document) -> list[Any]:
    extra = document.extra
    return [str(document.id), extra.get("file", document.file), extra.get("row", document.row)]


def entity_rows(documents: Iterable[Document]) -> Rows:
    """Yield a header, then a row for each span."""
    yield ENTITY_HEADS
    for document in documents:
        for span in document.spans or ():
            context = document.text[max(0, span.start - _CONTEXT) : span.end + _CONTEXT]
            score = None if span.score is None else round(span.score, 4)
            cells = [span.page, span.label, span.text, score, span.start, span.end]
            yield [*_source(document), *cells, _one_line(context)]


def document_rows(documents: Iterable[Document], types: Sequence[str]) -> Rows:
    """Yield a header, then a row for each document, with the distinct texts of each type."""
    yield [*SOURCE_HEADS, *types]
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


def write_excel(rows: Rows, repairs: Repairs, title: str = TITLES[0]) -> Iterator[bytes]:
    yield excel_bytes(rows, repairs, title)
