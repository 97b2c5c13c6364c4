"""Documents from files and folders of every kind that we read, one at a time."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from fewlabel.formats.annotations import brat
from fewlabel.formats.annotations.json_lines import read_json
from fewlabel.formats.annotations.project import is_project, read_project
from fewlabel.formats.detect import COLUMN_ENDINGS, DOCUMENT_FORMATS, JSON_FORMATS
from fewlabel.formats.documents import office
from fewlabel.formats.folders import FolderSearch
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import STANDARD_INPUT, ending_of, name_of, read_text, require_readable
from fewlabel.formats.tables import rows as tables
from fewlabel.formats.tokens.column_documents import read_columns
from fewlabel.runtime.errors import InputError, require_choice
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.inputs import OverwriteError
from fewlabel.text.documents import Document, Repairs

_FORMATS = {
    **dict.fromkeys((".txt", ".text", ".md"), "text"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".csv", ".tsv"), "table"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
    ".docx": "docx",
    ".pdf": "pdf",
    ".ann": "brat",
}
_OCR = "make a text PDF of it with an OCR program such as ocrmypdf"
_REMEDIES = {
    **dict.fromkeys((".doc", ".rtf", ".odt", ".wps"), "open it and save it as .docx"),
    **dict.fromkeys((".xls", ".ods"), "open it and save it as .xlsx"),
    **dict.fromkeys((".jpg", ".jpeg", ".png", ".tif", ".tiff"), _OCR),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".rar", ".7z"), "unpack it, and give the folder"),
}


def holds_documents(path: PathLike, reading: Reading) -> bool:
    """For commands that take token columns too, as `.txt` and `.csv` files are there."""
    if reading.format != "auto":
        return reading.format in DOCUMENT_FORMATS
    kind = _FORMATS.get(ending_of(path))
    if kind == "text":
        return Path(path).with_suffix(".ann").is_file()
    return (
        os.path.isdir(path)
        or kind not in (None, "table")
        or (kind is not None and bool(reading.text_column))
    )


def kind_of(path: PathLike, reading: Reading) -> str:
    """The format in which a file of documents is read."""
    if reading.format != "auto":
        return reading.format
    ending = ending_of(path)
    return "columns" if ending in COLUMN_ENDINGS else _FORMATS.get(ending, "text")


def _read_pdf(path: PathLike, own_id: str) -> Iterator[Document | InputError]:
    pages, scanned = office.pdf_pages(path)
    if not any(map(str.strip, pages)):
        raise InputError(f"{name_of(path)}: this PDF has no text, as a scan has none; {_OCR}")
    starts = list(itertools.accumulate((len(page) + 1 for page in pages[:-1]), initial=0))
    yield Document("\n".join(pages), own_id, file=name_of(path), pages=starts)
    if scanned:
        listed = ", ".join(map(str, scanned[:10])) + (", …" if len(scanned) > 10 else "")
        yield InputError(f"{name_of(path)}: found only a picture on page {listed}; {_OCR}")


def _read_file(
    path: PathLike, own_id: str, reading: Reading, repairs: Repairs, annotations: bool
) -> Iterator[Document | InputError]:
    ending, kind, name = ending_of(path), kind_of(path, reading), name_of(path)
    if reading.format == "auto" and ending in _REMEDIES:
        raise InputError(f"{name}: cannot read {ending} files; {_REMEDIES[ending]}")
    if kind == "columns":
        for each in read_columns(path, reading):
            yield each if annotations else Document(each.text, each.id, file=name)
    elif kind in JSON_FORMATS:
        yield from read_json(path, reading, repairs, annotations)
    elif kind in ("table", "csv"):
        yield from tables.read_csv(path, reading)
    elif kind == "xlsx":
        yield from tables.read_sheets(office.excel_sheets(path), name, reading)
    elif kind == "pdf":
        yield from _read_pdf(path, own_id)
    elif kind == "docx":
        yield Document(office.word_text(path), own_id, file=name)
    else:
        if ending == ".ann":
            path, own_id = Path(path).with_suffix(".txt"), own_id.removesuffix(".ann") + ".txt"
        document = Document(
            read_text(path, reading.encoding, untouched=True), own_id, file=name_of(path)
        )
        spans = Path(path).with_suffix(".ann")
        if annotations and path != STANDARD_INPUT and spans.is_file():
            document = brat.with_annotations(document, spans, reading, repairs)
        yield document


def _raise(error: InputError) -> None:
    raise error


def list_files(
    paths: Iterable[PathLike],
    on_error: Callable[[InputError], None] = _raise,
    exclude: PathLike | None = None,
) -> Iterator[tuple[PathLike, str]]:
    """Each file, with the id of its document. `exclude` is passed over: the file being written."""
    paths = list(paths)
    search = FolderSearch(paths, {*_FORMATS, *_REMEDIES}, on_error, exclude)
    for given in paths:
        if not os.path.isdir(given) or is_project(given):
            yield given, os.path.basename(name_of(given))
            continue
        empty = True
        for path in search.files(given):
            empty = False
            yield path, path.relative_to(given).as_posix()
        empty = empty and not search.met_repeats
        search.report()
        if empty:
            on_error(
                InputError(f"{given}: found no documents; the kinds read are {', '.join(_FORMATS)}")
            )


def read_listed(
    files: Iterable[tuple[PathLike, str]],
    reading: Reading,
    repairs: Repairs,
    annotations: bool,
    on_error: Callable[[InputError], None],
) -> Iterator[Document]:
    require_choice("the format of documents", reading.format, ("auto", "csv", *DOCUMENT_FORMATS))
    for path, own_id in files:
        if is_project(path):
            yield from read_project(path).annotated()
            continue
        for item in _guarded(_read_file(path, own_id, reading, repairs, annotations), path):
            if isinstance(item, InputError):
                on_error(item)
            else:
                yield item


def read_documents(
    paths: Iterable[PathLike],
    reading: Reading,
    repairs: Repairs,
    annotations: bool = True,
    on_error: Callable[[InputError], None] | None = None,
    exclude: PathLike | None = None,
) -> Iterator[Document]:
    """With `on_error`, a bad file or record is reported to it and the rest go on."""
    report = on_error or _raise
    return read_listed(list_files(paths, report, exclude), reading, repairs, annotations, report)


def _guarded(
    items: Iterator[Document | InputError], path: PathLike
) -> Iterator[Document | InputError]:
    try:
        require_readable(path)
        yield from items
    except OverwriteError:
        raise
    except InputError as error:
        yield error
    except OSError as error:
        yield InputError(f"{name_of(path)}: {error.strerror}; check the file")
