"""Writing rows as an Excel workbook, entirely in memory.

openpyxl would keep each sheet in a named temporary file, where a killed process leaves the users'
text. Here a sheet's writer is given a member of the archive instead.
"""

import contextlib
import io
import itertools
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._writer import WorksheetWriter
from openpyxl.writer.excel import ExcelWriter

from fewlabel.text.documents import Repairs

MAX_ROWS, _MAX_CELL_LENGTH = 1_048_576, 32_767
_MAX_SHEET_BYTES = 1_500_000_000  # Within a plain ZIP file's limit for one member.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NARROW_COLUMNS = ("row", "page", "label", "score", "start", "end")


class _Packer(ExcelWriter):  # type: ignore[misc]
    """A writer that adds the rest of a workbook to an archive that already holds its sheets."""

    def write_worksheet(self, ws: Any) -> None:
        ws._drawing, ws._rels = None, ws._writer._rels
        self.manifest.append(ws)


class _Member(io.RawIOBase):
    """A file in the archive that counts the bytes written to it."""

    def __init__(self, file: Any) -> None:
        self._file, self.size = file, 0

    def write(self, data: Any) -> int:
        self.size += len(data)
        return int(self._file.write(data))


def _as_text(sheet: Any, text: str) -> Any:
    """Return a cell that Excel shows as text, even if it looks like a formula."""
    cell = WriteOnlyCell(sheet, _NOT_XML.sub(" ", text)[:_MAX_CELL_LENGTH])
    cell.data_type = "s"
    return cell


def _start_sheet(sheet: Any, header: list[str], member: _Member) -> None:
    sheet.freeze_panes = "A2"
    for k, name in enumerate(header, 1):
        width = 9 if name in _NARROW_COLUMNS else 90 if name == "context" else 32
        sheet.column_dimensions[get_column_letter(k)].width = width
    sheet._writer = WorksheetWriter(sheet, member)
    sheet._writer.write_top()
    cells = [_as_text(sheet, name) for name in header]
    for cell in cells:
        cell.font = Font(bold=True)
    sheet.append(cells)


def excel_bytes(rows: Iterator[list[Any]], repairs: Repairs, title: str) -> bytes:
    """Return a workbook whose header is the first row. Rows past a sheet's limit start another."""
    book, header, out = openpyxl.Workbook(write_only=True), next(rows), io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for number in itertools.count(1):
            sheet = book.create_sheet(f"{title} {number}".removesuffix(" 1"))
            name = f"xl/worksheets/sheet{number}.xml"
            with archive.open(name, "w") as file, contextlib.closing(sheet):
                _start_sheet(sheet, header, member := _Member(file))
                for row in itertools.islice(rows, MAX_ROWS - 1):
                    if any(isinstance(cell, str) and len(cell) > _MAX_CELL_LENGTH for cell in row):
                        repairs.note(
                            "cells cut to Excel's 32,767 characters; CSV holds them whole", row[0]
                        )
                    sheet.append([_as_text(sheet, c) if isinstance(c, str) else c for c in row])
                    if member.size > _MAX_SHEET_BYTES:
                        break
            if (following := next(rows, None)) is None:
                break
            rows = itertools.chain([following], rows)
        _Packer(book, archive).write_data()
    return out.getvalue()
