"""Recognising fewlabel's own output files, so that a folder search does not read them as input.

Tables, HTML and JSON are known by their content. Token columns, brat folders and plots look
like anyone's, so on Linux results are also marked with an extended attribute. A result that a
person has since labelled counts as an input again.
"""

import contextlib
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any
lazy import zipfile

from fewlabel.formats.annotations.json_lines import json_records
from fewlabel.formats.csv_rows import read_rows
from fewlabel.formats.detect import format_by_ending
from fewlabel.formats.documents.highlights import PAGE_HEAD
from fewlabel.formats.pieces import whole_lines
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import GZIP, read_bytes, read_utf8
from fewlabel.formats.tables import sheets
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.inputs import is_standard_output, output_identity, untracked_reads
lazy from fewlabel.formats.tables.excel_file import excel_sheets

_ATTRIBUTE = "user.fewlabel.output"
_SHARED_TEXTS = "xl/sharedStrings.xml"
_PAGE_START = PAGE_HEAD[: PAGE_HEAD.index("<style>")].encode()
_CSV_STARTS = ("\ufeffdocument,file,row".encode(), "\ufeffid,text,label,score,given".encode())
_JSON_STARTS = (b'{"id": ', b'{"data": {"id": ')
_SPAN_KEYS = ["start", "end", "label", "text", "score"]
_CLASS_HEADS = ["id", "text", "label", "score", "given"]


def _stamp(file: str | int) -> bytes:
    """Return a value that changes when the file, or any file in the folder, is edited."""
    is_folder = isinstance(file, str) and os.path.isdir(file)
    states = [each.stat() for each in os.scandir(file)] if is_folder else [os.stat(file)]
    size, time = sum(s.st_size for s in states), max((s.st_mtime_ns for s in states), default=0)
    return f"{size} {time}".encode()


@contextlib.contextmanager
def marking_output(path: PathLike | None) -> Iterator[None]:
    """Mark the file written in this block as a result, unless output is appended to a file."""
    file: str | int | None = None
    if path is not None and not is_standard_output(path):
        file = os.fspath(path)
    elif output_identity(path) and not os.fstat(sys.stdout.fileno()).st_size:
        file = sys.stdout.fileno()
    yield
    if sys.platform == "linux" and file is not None:
        with contextlib.suppress(OSError):  # Devices and some file systems take no attributes.
            os.setxattr(file, _ATTRIBUTE, _stamp(file))


def is_marked(path: str) -> bool:
    """Return whether `marking_output` marked this path, and it has not been edited since."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            if _ATTRIBUTE in os.listxattr(path):
                return os.getxattr(path, _ATTRIBUTE) == _stamp(path)
    return False


def _is_result(record: Any) -> bool:
    """Return whether a JSON record is as `extract` or `classify predict` wrote it."""
    match record:
        case {"id": _, "text": str(), "label": _, "score": float(), "given": _}:
            return True
        case {"id": _, "file": str(), "text": str(), "spans": list(spans)}:
            return "answer" not in record and all(list(span)[:5] == _SPAN_KEYS for span in spans)
        case {"data": {"id": _, "file": str()}, "predictions": _, **others}:  # For Label Studio.
            return not others
        case {"data": {"id": _, "file": str()}, "annotations": [{"result": []}], **others}:
            return not others
    return False


def _is_result_table(rows: Iterator[Sequence[str]]) -> bool:
    heads = list(next(rows, ()))
    if heads[: len(_CLASS_HEADS)] == _CLASS_HEADS:  # A cleared score marks a class set by hand.
        return all(row[_CLASS_HEADS.index("score")] for row in rows if any(row))
    # --per document writes entity types after these columns, and never a column of text.
    is_per_document = heads[:3] == sheets.SOURCE_HEADS and "text" not in heads
    return heads[: len(sheets.ENTITY_HEADS)] == sheets.ENTITY_HEADS or is_per_document


def _leading_cells(cells: dict[int, str]) -> list[str]:
    return [cells.get(k, "") for k in range(len(sheets.ENTITY_HEADS))]


def _is_result_workbook(path: str) -> bool:
    with zipfile.ZipFile(path) as archive, archive.open("xl/workbook.xml") as part:
        listing = part.read(1 << 16)
    if not any(f'name="{title}"'.encode() in listing for title in sheets.TITLES):
        return False  # This spares opening users' own workbooks, which is slow.
    return all(
        _is_result_table(_leading_cells(cells) for _, cells in rows)
        for _, rows in excel_sheets(path)
    )


def _has_own_content(path: str) -> bool:
    with open(path, "rb", buffering=0) as file:
        start = file.read(len(_PAGE_START))
    if start.startswith(GZIP):
        start = next(read_bytes(path), b"")
    if start.startswith(_CSV_STARTS):
        return _is_result_table(read_rows(whole_lines(read_utf8(path), path), ",", path))
    if start.removeprefix(b"[\n").startswith(_JSON_STARTS):
        return all(_is_result(record) for _, record in json_records(path, Reading()))
    if start.startswith(b"PK"):  # Word files are zips too, but fewlabel writes none.
        format = format_by_ending(path, "documents")
        return not (format and format.name == "docx") and _is_result_workbook(path)
    return start.startswith(_PAGE_START)


def _looks_edited(path: str) -> bool:
    """Return whether a table has columns added, or a spreadsheet program has saved a workbook."""
    if not zipfile.is_zipfile(path):
        start = next(read_bytes(path), b"")
        return start.startswith(f"\ufeff{','.join(sheets.ENTITY_HEADS)},".encode())
    with zipfile.ZipFile(path) as archive:
        # fewlabel writes each text in its cell. Spreadsheet programs move them to a shared table.
        if _SHARED_TEXTS in archive.namelist():
            with archive.open(_SHARED_TEXTS) as part:
                if b"<si" in part.read(1 << 12):
                    return True
    headers = (cells for _, rows in excel_sheets(path) for _, cells in itertools.islice(rows, 1))
    return any(
        _leading_cells(cells) == sheets.ENTITY_HEADS and len(cells) > len(sheets.ENTITY_HEADS)
        for cells in headers
    )


def is_edited(path: str) -> bool:
    """Return whether a result is known to have changed since fewlabel wrote it."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return os.getxattr(path, _ATTRIBUTE) != _stamp(path)
    with untracked_reads():
        return _looks_edited(path)


def is_own_output(path: PathLike) -> bool:
    """Return whether a regular file is a result that fewlabel wrote."""
    name = os.fspath(path)
    if is_marked(name):
        return True
    try:
        with untracked_reads():
            return _has_own_content(name)
    except Exception:  # A damaged file is not ours, and its reader will say what is wrong.
        return False
