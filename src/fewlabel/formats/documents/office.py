"""The text of Word and PDF files, and the rows of Excel files."""

import contextlib
import io
import threading
from collections.abc import Collection, Iterator
from typing import Any
lazy import zipfile

lazy import pypdfium2

from fewlabel.formats.source import name_of, read_array
from fewlabel.formats.tables.rows import Row
from fewlabel.runtime.errors import InputError, TooBigError, log
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.memory import describe_bytes
lazy from fewlabel.formats.documents.office_zip import Package
lazy from fewlabel.formats.documents.word import read_word
lazy from fewlabel.formats.tables.excel import Workbook

MAX_UNZIPPED_BYTES = 500_000_000
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
# PDFium is not thread-safe, even across documents. Each of its objects is opened and closed under
# this lock, so that the garbage collector, which runs on any thread, never has one to close.
_PDFIUM = threading.Lock()


def _report_unread(name: str, kinds: Collection[str]) -> None:
    if kinds:
        log.warning(f"{name}: did not read its {', '.join(kinds)}")


@contextlib.contextmanager
def _reading(name: str, program: str) -> Iterator[None]:
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # The readers raise all kinds, and promise none.
        raise InputError(
            f"{name}: cannot read this as a file of {program}'s ({type(error).__name__}); open it "
            "and save it again"
        ) from None


@contextlib.contextmanager
def _opened(path: PathLike, program: str) -> Iterator[Package]:
    name, data = name_of(path), io.BytesIO(read_array(path).tobytes())
    if data.getvalue().startswith(_OLD_OFFICE):
        raise InputError(
            f"{name}: this file has a password or is in {program}'s old format; open it and save "
            "it in the current one, with no password"
        )
    with data, _reading(name, program), zipfile.ZipFile(data) as archive:
        if sum(each.file_size for each in archive.infolist()) > MAX_UNZIPPED_BYTES:
            most = describe_bytes(MAX_UNZIPPED_BYTES)
            raise TooBigError(f"{name}: it unzips to over {most}; split it")
        yield Package(archive, len(data.getvalue()), name)


def word_text(path: PathLike) -> str:
    """The body with its tables and text boxes, then headers, footers and notes.

    An empty line follows each paragraph and cell.
    """
    with _opened(path, "Word") as package:
        text, unread = read_word(package)
    _report_unread(package.name, unread)
    return text


def excel_sheets(path: PathLike) -> Iterator[tuple[str, Iterator[Row]]]:
    """Each visible sheet's name and rows. Read the rows before asking for the next sheet."""

    def rows(sheet: str, part: str) -> Iterator[Row]:
        with _reading(package.name, "Excel"):
            yield from book.rows(sheet, part)

    with _opened(path, "Excel") as package:
        book = Workbook(package)
        for sheet, part in book.sheets:
            yield sheet, rows(sheet, part)
    _report_unread(package.name, book.unread)


def _unread_annotations(page: Any) -> set[str]:
    raw, found = pypdfium2.raw, set()
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, number)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        key = b"V" if kind == raw.FPDF_ANNOT_WIDGET else b"Contents"
        # An empty string is two bytes long. A field's value may be kept by its parent.
        is_filled = raw.FPDFAnnot_GetStringValue(annotation, key, None, 0) > 2
        if kind == raw.FPDF_ANNOT_WIDGET:
            if is_filled or raw.FPDFAnnot_HasKey(annotation, b"Parent"):
                found.add("form fields")
        elif is_filled and kind != raw.FPDF_ANNOT_LINK:
            found.add("comments")
        raw.FPDFPage_CloseAnnot(annotation)
    return found


def _page_text(page: Any) -> str:
    with contextlib.closing(page.get_textpage()) as text:
        # PDFium marks a hyphen at a line's end with one of these.
        return text.get_text_range().replace("\ufffe", "-").replace("\x02", "-")


def pdf_pages(path: PathLike) -> tuple[list[str], list[int]]:
    """The text of each page, and the numbers of the pages that have a picture and no text."""
    texts, scanned, unread, data = [], [], set[str](), read_array(path).tobytes()
    try:
        with _PDFIUM, contextlib.closing(pypdfium2.PdfDocument(data)) as pdf:
            raw = pypdfium2.raw
            for number in range(len(pdf)):
                with contextlib.closing(pdf[number]) as page:
                    texts.append(_page_text(page))
                    unread |= _unread_annotations(page)
                    if not texts[-1].strip() and list(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
                        scanned.append(number + 1)
            if pdf.count_attachments():
                unread.add("attached files")
            if pdf.get_formtype() in (raw.FORMTYPE_XFA_FULL, raw.FORMTYPE_XFA_FOREGROUND):
                unread.add("form fields")
    except pypdfium2.PdfiumError as error:
        raise InputError(
            f"{name_of(path)}: cannot open this PDF ({error}); save it again, with no password"
        ) from None
    _report_unread(name_of(path), sorted(unread))
    return texts, scanned
