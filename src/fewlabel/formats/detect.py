"""The table of file formats, and the detector that says which format a file is in.

To add a format, write a module with its reader or writer (see `interface.py`), and add a row to
`FORMATS`. Folder searches, `--format`, `--to`, help texts and error messages all follow the table.

Help texts import this module, so it must load nothing heavy. Each row calls its reader and writer
through a lambda, which leaves their modules unloaded until a file needs them.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from fewlabel.formats.documents import OCR_REMEDY
from fewlabel.runtime.errors import InputError, require_choice
lazy from fewlabel.formats.annotations import brat, json_lines, records, trec
lazy from fewlabel.formats.documents import highlights, pdf, word
lazy from fewlabel.formats.interface import DocumentsOrErrors, Export, InputFile
lazy from fewlabel.formats.reading import Reading
lazy from fewlabel.formats.source import ending_of, first_lines
lazy from fewlabel.formats.tables import excel_file, rows, sheets
lazy from fewlabel.formats.tokens import attribute_rows, column_detection, column_documents
lazy from fewlabel.runtime.files import PathLike, is_standard_output
lazy from fewlabel.runtime.paths import describe_path
lazy from fewlabel.text.documents import Repairs

type Purpose = Literal[
    "documents",  # Reading texts to extract from.
    "labelled",  # Reading annotated documents or token columns.
    "unlabelled",  # Reading raw text to learn from. It has the formats of labelled data.
    "columns",  # Reading token columns only.
    "classes",  # Reading whole texts and their classes.
    "writing",  # Writing documents and their spans.
    "writing classes",  # Writing texts and their classes.
]
type Reader = Callable[[InputFile], DocumentsOrErrors]
type Writer = Callable[[Export], Iterator[bytes]]
type FolderWriter = Callable[[Export], Iterator[tuple[str, bytes]]]
type TableWriter = Callable[[Iterator[list[Any]], str, Repairs], Iterator[bytes]]
type RecordWriter = Callable[[list[dict[str, Any]]], bytes]


@dataclass(frozen=True)
class FileStart:
    """What a format is recognised by, when a file's ending fits several formats."""

    lines: Sequence[str]
    ending: str = ""
    width: int = 1  # The number of token columns that the features read.


@dataclass(frozen=True)
class Format:
    """A row of the table: one file format, how to recognise it, and how to read and write it."""

    name: str  # The value of --format or --to.
    endings: tuple[str, ...] = ()  # Of the files that are read in this format.
    layout: Literal["text", "lines", "table", "json", "columns", "other"] = "other"
    # For a purpose, a test of a file's first lines.
    recognise: Mapping[Purpose, Callable[[FileStart], bool]] = frozendict()

    read: Reader | None = None
    read_for: tuple[Purpose, ...] = ()  # By default, every purpose that takes documents.
    options: tuple[str, ...] = ()  # The fields of `Reading` that only some formats obey.
    is_splittable: bool = False  # Whether workers may each read some of the file's lines.
    remedy: str = ""  # For a format that cannot be read: how to convert the file.

    output_endings: tuple[str, ...] = ()  # Of the files that are written in this format.
    write: Writer | None = None  # Yields the bytes of one file.
    write_folder: FolderWriter | None = None  # Yields the name and bytes of each file.
    write_table: TableWriter | None = None  # Takes rows and a title, for spans or for classes.
    write_records: RecordWriter | None = None  # Takes a batch of texts with their classes.
    is_printable: bool = True
    keeps_annotations: bool = False  # Whether reading the output gives the same documents back.

    def serves(self, purpose: Purpose) -> bool:
        if purpose == "writing":
            return bool(self.write or self.write_folder or self.write_table)
        if purpose == "writing classes":
            return bool(self.write_records or self.write_table)
        default = ("documents", "labelled", "classes") if self.read else ()
        return ("labelled" if purpose == "unlabelled" else purpose) in (self.read_for or default)

    def endings_for(self, purpose: Purpose) -> tuple[str, ...]:
        if not self.serves(purpose):
            return ()
        return self.output_endings if purpose.startswith("writing") else self.endings


def _json(name: str, write: Writer, *endings: str, **fields: Any) -> Format:
    """Return the row of a JSON format. One reader tells them all apart, by each record's keys."""
    return Format(
        name,
        endings,
        "json",
        read=lambda file: json_lines.read_json(file),
        options=("text_column", "label_map", "offsets"),
        is_splittable=name != "json",
        output_endings=endings,
        write=write,
        keeps_annotations=True,
        **fields,
    )


def _columns(name: str, *endings: str, **fields: Any) -> Format:
    """Return the row of a format with a token on each line. `tokens/columns.py` reads them all."""
    return Format(
        name,
        endings,
        "columns",
        read=lambda file: column_documents.read_columns(file.path, file.reading),
        read_for=("labelled", "columns"),
        options=("text_column", "label_column"),
        **fields,
    )


# Where two rows share a name or recognise the same file, the first that serves the purpose wins.
FORMATS: tuple[Format, ...] = (
    _columns(
        "columns",
        ".conll",
        recognise={"unlabelled": lambda s: column_detection.is_columns(s.lines, s.ending, s.width)},
        output_endings=(".tsv", ".conll", ".bio", ".iob", ".bmes", ".txt"),
        write=lambda out: column_documents.write_columns(out.documents, out.scheme, out.repairs),
    ),
    _columns("conllu", ".conllu"),
    *map(_columns, ("tabs", "spaces", "csv", "crfpp", "crfsuite", "mallet")),
    _json(
        "jsonl",
        lambda out: json_lines.write_lines(out.documents, records.fewlabel_record),
        ".jsonl",
        ".ndjson",
        recognise={"classes": lambda start: start.lines[0].startswith('{"')},
        write_records=lambda batch: json_lines.encoded_lines(batch),
    ),
    _json(
        "json", lambda out: json_lines.write_array(out.documents, records.fewlabel_record), ".json"
    ),
    _json("doccano", lambda out: json_lines.write_lines(out.documents, records.doccano_record)),
    _json("prodigy", lambda out: json_lines.write_lines(out.documents, records.prodigy_record)),
    _json(
        "label-studio",
        lambda out: json_lines.write_array(out.documents, records.label_studio_record),
    ),
    Format(
        "brat",
        (".ann",),
        read=lambda file: brat.read_text_file(file),
        read_for=("documents", "labelled"),
        options=("offsets",),
        write_folder=lambda out: brat.files_of(out.documents, out.repairs),
        is_printable=False,
        keeps_annotations=True,
    ),
    Format("lines", ("", ".txt", ".text", ".label"), "lines", read_for=("classes",)),
    Format(
        "trec",
        layout="lines",
        recognise={"classes": lambda start: trec.is_trec(start.lines)},
        read_for=("classes",),
        options=("label_column",),
    ),
    Format("text", (".txt", ".text", ".md"), "text", read=lambda file: brat.read_text_file(file)),
    Format(
        "table",
        (".csv", ".tsv"),
        "table",
        recognise={"classes": lambda start: all("\t" in line for line in start.lines[-5:])},
        read=lambda file: rows.read_csv(file.path, file.reading),
        options=("text_column",),
    ),
    Format(
        "csv",
        layout="table",
        read=lambda file: rows.read_csv(file.path, file.reading),
        read_for=("documents", "classes"),
        options=("text_column",),
        output_endings=(".csv",),
        write_table=lambda table, _title, _repairs: sheets.write_csv(table),
    ),
    Format(
        "xlsx",
        (".xlsx", ".xlsm"),
        read=lambda file: excel_file.read_excel(file),
        options=("text_column",),
        output_endings=(".xlsx",),
        write_table=lambda table, title, repairs: sheets.write_excel(table, repairs, title),
        is_printable=False,
    ),
    Format("docx", (".docx",), read=lambda file: word.read_word(file)),
    Format("pdf", (".pdf",), read=lambda file: pdf.read_pdf(file)),
    Format("html", output_endings=(".html", ".htm"), write=lambda out: highlights.write_page(out)),
    Format("terminal", write=lambda out: highlights.write_terminal(out)),
    Format("doc", (".doc", ".rtf", ".odt", ".wps"), remedy="open it and save it as .docx"),
    Format("xls", (".xls", ".ods"), remedy="open it and save it as .xlsx"),
    Format("image", (".jpg", ".jpeg", ".png", ".tif", ".tiff"), remedy=OCR_REMEDY),
    Format(
        "archive", (".zip", ".tar", ".tgz", ".rar", ".7z"), remedy="unpack it, and give the folder"
    ),
)

# Looser than the table's test, because it only confirms a format that the user has named.
_MAY_BE_JSON = re.compile(r'\s*(?:\[\s*)?(?:\{\s*"|"[^\n]*",?$)', re.MULTILINE)


def format_names(purpose: Purpose, option: str | None = None) -> list[str]:
    """Return the names of the formats for a purpose, or of those of them that obey `option`."""
    formats = (each for each in FORMATS if option is None or option in each.options)
    return list(dict.fromkeys(each.name for each in formats if each.serves(purpose)))


def format_endings(purpose: Purpose) -> list[str]:
    """Return the file endings that name a format for a purpose."""
    endings = (ending for each in FORMATS for ending in each.endings_for(purpose))
    return list(dict.fromkeys(filter(None, endings)))


def table_endings() -> list[str]:
    """Return the endings of the output formats that are tables."""
    return [ending for each in FORMATS if each.write_table for ending in each.output_endings]


def known_endings() -> set[str]:
    """Return every ending in the table, those of formats that cannot be read included."""
    return {ending for each in FORMATS for ending in each.endings + each.output_endings} - {""}


def folder_endings() -> set[str]:
    """Return the endings that a folder search picks up, to read or to report with a remedy."""
    formats = (each for each in FORMATS if each.serves("documents") or each.remedy)
    return {ending for each in formats for ending in each.endings}


def require_format(name: str, purpose: Purpose) -> None:
    """Refuse a value of --format or --to that names no format for this purpose."""
    subject = "the output format" if purpose.startswith("writing") else "the format"
    require_choice(subject, name, ["auto", *format_names(purpose)])


def format_named(name: str, purpose: Purpose) -> Format:
    """Return the format with this name, preferring one that serves the purpose.

    A command may read several kinds of input under one --format, so a format for another purpose
    is not refused here. `require_format` does that, before a file is read or written.
    """
    formats = [each for each in FORMATS if each.name == name]
    if not formats:
        require_format(name, purpose)
    return next((each for each in formats if each.serves(purpose)), formats[0])


def format_by_ending(path: PathLike, purpose: Purpose) -> Format | None:
    """Return the format that a file's ending names for this purpose, if it names one."""
    ending = ending_of(path)
    return next((each for each in FORMATS if ending in each.endings_for(purpose)), None)


def format_by_content(start: FileStart, purpose: Purpose) -> Format | None:
    """Return the first format that recognises the start of a file, if any does."""
    formats = (each for each in FORMATS if purpose in each.recognise)
    return next((each for each in formats if each.recognise[purpose](start)), None)


def detect(path: PathLike, reading: Reading, purpose: Purpose, width: int = 1) -> Format:
    """Return the format in which to read a file: the one that the user named, or else a guess.

    The guess follows the file's ending. A text or CSV file may also hold token columns: as
    labelled data it is taken for them, and as unlabelled data its first lines decide, where
    `width` is the number of columns that the features read.
    """
    if reading.format != "auto":
        return format_named(reading.format, purpose)
    if purpose == "classes":  # `texts.py` looks at the first lines, which may come from a pipe.
        return format_by_ending(path, purpose) or detect(path, reading, "documents")
    ending = ending_of(path)
    formats = (each for each in FORMATS if ending in each.endings and (each.read or each.remedy))
    format = next(formats, None)
    if format and (purpose == "documents" or not _may_hold_columns(format, path, reading)):
        return format
    if purpose == "labelled":
        return format_named("columns", purpose)
    # A pipe can be read only once, so only a regular file is looked into.
    if any(purpose in each.recognise for each in FORMATS) and os.path.isfile(path):
        start = FileStart(first_lines(path, reading.encoding), ending, width)
        format = format_by_content(start, purpose) or format
    return format or format_named("text", purpose)


def _may_hold_columns(format: Format, path: PathLike, reading: Reading) -> bool:
    """Return whether a file's ending leaves open that it holds token columns, and not documents."""
    if format.layout == "text":
        return not Path(path).with_suffix(".ann").is_file()
    return format.layout == "table" and not reading.text_column


def holds_columns(
    path: PathLike, reading: Reading, width: int = 1, purpose: Purpose = "unlabelled"
) -> bool:
    """Return whether to read a path as token columns. A folder holds documents."""
    if reading.format == "auto" and os.path.isdir(path):
        return False
    return detect(path, reading, purpose, width).layout == "columns"


def holds_documents(path: PathLike, reading: Reading) -> bool:
    """Return whether labelled data at a path is annotated documents, and not token columns."""
    return not holds_columns(path, reading, purpose="labelled")


def reading_of_unlabelled(path: PathLike, reading: Reading, width: int) -> Reading:
    """Return how to read raw text that comes with labelled data, which `reading` describes.

    A format that was named for the labelled data is dropped if this file is in another.
    """
    if reading.format == "auto":
        return reading
    format, guessing = format_named(reading.format, "labelled"), replace(reading, format="auto")
    if format.name == "brat" or (os.path.isdir(path) and format.layout in ("json", "columns")):
        return guessing
    if not os.path.isfile(path):  # A pipe can be read only once.
        return reading
    if format.layout == "json":
        is_named = holds_documents(path, replace(guessing, text_column=None))
        start = "" if is_named else "\n".join(first_lines(path, reading.encoding))
        fits = bool(_MAY_BE_JSON.match(start))
    elif format.name in attribute_rows.FORMATS:
        fits = not holds_documents(path, guessing)
    else:
        fits = format.layout != "columns" or holds_columns(path, guessing, width)
    return reading if fits else guessing


def reading_of_raw(path: PathLike, labelled: Iterable[PathLike], reading: Reading) -> Reading:
    """Return how to read unlabelled texts to classify, which come with `labelled` files.

    A format that was named for the labelled files is dropped for a file of another kind.
    """
    endings = {ending_of(each) for each in labelled}
    if ending_of(path) == ".txt":  # It may hold anything, and its first lines tell what.
        fits = reading.format in ("lines", "text")
    else:
        fits = os.fspath(path) == "-" or (ending_of(path) in endings and not os.path.isdir(path))
    return reading if fits or not endings else replace(reading, format="auto")


def output_format(path: PathLike | None, purpose: Purpose, name: str = "auto") -> Format:
    """Return the format to write: the one named, or else the one that the path's ending names."""
    if name != "auto":
        require_format(name, purpose)
        return format_named(name, purpose)
    if path is None or is_standard_output(path):
        return format_named("jsonl", purpose)
    if format := format_by_ending(path, purpose):
        return format
    raise InputError(
        f"{describe_path(path)}: its ending names no format; end it in one of "
        f"{', '.join(format_endings(purpose))}{', or pass --to' if purpose == 'writing' else ''}"
    )
