"""Reading the text of a PDF file with PDFium, and reporting what the text leaves out."""

import contextlib
import itertools
import threading
from typing import Any

lazy import pypdfium2

from fewlabel.formats.documents import OCR_REMEDY
from fewlabel.formats.interface import DocumentsOrErrors, InputFile
from fewlabel.formats.source import name_of, read_array, report_unread
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.files import PathLike
from fewlabel.text.documents import Document

# PDFium is not thread-safe, even across documents. Each of its objects is opened and closed under
# this lock, so that the garbage collector, which runs on any thread, never has one to close.
_PDFIUM = threading.Lock()


def _unread_annotations(page: Any) -> set[str]:
    """Return the kinds of annotation on a page whose text is not part of the page's text."""
    raw, kinds = pypdfium2.raw, set()
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, number)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        key = b"V" if kind == raw.FPDF_ANNOT_WIDGET else b"Contents"
        # An empty string is two bytes long. A field's value may be kept by its parent.
        is_filled = raw.FPDFAnnot_GetStringValue(annotation, key, None, 0) > 2
        if kind == raw.FPDF_ANNOT_WIDGET:
            if is_filled or raw.FPDFAnnot_HasKey(annotation, b"Parent"):
                kinds.add("form fields")
        elif is_filled and kind != raw.FPDF_ANNOT_LINK:
            kinds.add("comments")
        raw.FPDFPage_CloseAnnot(annotation)
    return kinds


def _page_text(page: Any) -> str:
    with contextlib.closing(page.get_textpage()) as text:
        # PDFium marks a hyphen at a line's end with one of these.
        return text.get_text_range().replace("\ufffe", "-").replace("\x02", "-")


def pdf_pages(path: PathLike) -> tuple[list[str], list[int]]:
    """Return the text of each page, and the numbers of the pages that hold only a picture."""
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
    report_unread(name_of(path), sorted(unread))
    return texts, scanned


def read_pdf(file: InputFile) -> DocumentsOrErrors:
    """Yield the file as one document, and then an error if some of its pages are scans."""
    name, (pages, scanned) = name_of(file.path), pdf_pages(file.path)
    if not any(map(str.strip, pages)):
        raise InputError(f"{name}: this PDF has no text, as a scan has none; {OCR_REMEDY}")
    starts = list(itertools.accumulate((len(page) + 1 for page in pages[:-1]), initial=0))
    yield Document("\n".join(pages), file.id, file=name, pages=starts)
    if scanned:
        listed = ", ".join(map(str, scanned[:10])) + (", …" if len(scanned) > 10 else "")
        yield InputError(f"{name}: found only a picture on page {listed}; {OCR_REMEDY}")
