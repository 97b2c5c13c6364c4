"""The text of Word and PDF files, and the rows of Excel files."""

import contextlib
import io
import itertools
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

lazy import openpyxl
lazy import pypdfium2
lazy from docx.opc.pkgreader import PackageReader
lazy from docx.oxml.parser import parse_xml
lazy from openpyxl.utils.escape import unescape

from fewlabel.formats.source import name_of, read_array
from fewlabel.runtime.errors import InputError, TooBigError
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.memory import describe_bytes

MAX_UNZIPPED_BYTES = 500_000_000
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_MARKS = {f"{_W}tab": "\t", f"{_W}br": "\n", f"{_W}cr": "\n", f"{_W}noBreakHyphen": "-"}
# Text that Word keeps twice, or that tracked changes have taken out.
_HIDDEN = {
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",
    f"{_W}del",
    f"{_W}moveFrom",
    f"{_W}pPr",
}
_BODY = "wordprocessingml.document.main+xml"
_SIDE_PARTS = ("header+xml", "footer+xml", "footnotes+xml", "endnotes+xml")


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
def _opened(path: PathLike, program: str) -> Iterator[io.BytesIO]:
    name, data = name_of(path), io.BytesIO(read_array(path).tobytes())
    if data.getvalue().startswith(_OLD_OFFICE):
        raise InputError(
            f"{name}: this file has a password or is in {program}'s old format; open it and save "
            "it in the current one, with no password"
        )
    with _reading(name, program):
        if sum(each.file_size for each in zipfile.ZipFile(data).infolist()) > MAX_UNZIPPED_BYTES:
            most = describe_bytes(MAX_UNZIPPED_BYTES)
            raise TooBigError(f"{name}: it unzips to over {most}; split it")
        yield data


def _gather_paragraphs(element: Any, current: list[str], paragraphs: list[list[str]]) -> None:
    for child in element:
        if child.tag == f"{_W}p":
            paragraphs.append([])
            _gather_paragraphs(child, paragraphs[-1], paragraphs)
        elif child.tag == f"{_W}t":
            current.append(child.text or "")
        elif child.tag in _MARKS:
            current.append(_MARKS[child.tag])
        elif child.tag not in _HIDDEN:
            _gather_paragraphs(child, current, paragraphs)


def word_text(path: PathLike) -> str:
    """The body with its tables and text boxes, then headers, footers and notes.

    An empty line follows each paragraph and cell.
    """

    paragraphs: list[list[str]] = []
    with _opened(path, "Word") as data:
        # `docx.Document` would parse the styles too, and keep them in cycles: megabytes a file.
        package: Any = PackageReader.from_file(data)  # type: ignore[no-untyped-call]
        parts = {name: (kind, blob) for name, kind, _, blob in package.iter_sparts()}
        (body,) = (name for name, (kind, _) in parts.items() if kind.endswith(_BODY))
        linked = dict.fromkeys(
            link.target_partname
            for source, link in package.iter_srels()
            if source == body and not link.is_external
        )
        for name in (body, *(each for each in linked if parts[each][0].endswith(_SIDE_PARTS))):
            _gather_paragraphs(parse_xml(parts[name][1]), [], paragraphs)
    return "\n\n".join(filter(str.strip, map("".join, paragraphs)))


def _cell_text(value: Any) -> str:
    return "" if value is None else str(value).removesuffix(" 00:00:00")


def excel_sheets(path: PathLike) -> Iterator[tuple[str, Iterator[list[str]]]]:
    """Each visible sheet's name and rows."""

    def rows(sheet: Any) -> Iterator[list[str]]:
        sheet.reset_dimensions()  # Some programs state them wrongly.
        with _reading(name_of(path), "Excel"):
            for row in sheet.iter_rows(values_only=True):
                yield [
                    unescape(value) if isinstance(value, str) else _cell_text(value)
                    for value in row
                ]

    with _opened(path, "Excel") as data, warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(data, read_only=True, data_only=True)
    with data:  # Or the workbook's cycles would keep the file's bytes.
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                yield sheet.title, rows(sheet)


def pdf_pages(path: PathLike) -> tuple[list[str], list[int]]:
    """The text of each page, and the numbers of the pages that have a picture and no text."""

    texts, scanned = [], []
    try:
        with contextlib.closing(pypdfium2.PdfDocument(read_array(path).tobytes())) as pdf:
            for number, page in enumerate(pdf, 1):
                # PDFium marks a hyphen at a line's end with one of these.
                texts.append(
                    page.get_textpage().get_text_range().replace("\ufffe", "-").replace("\x02", "-")
                )
                pictures = page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])
                if not texts[-1].strip() and list(itertools.islice(pictures, 1)):
                    scanned.append(number)
                page.close()
    except pypdfium2.PdfiumError as error:
        raise InputError(
            f"{name_of(path)}: cannot open this PDF ({error}); save it again, with no password"
        ) from None
    return texts, scanned
