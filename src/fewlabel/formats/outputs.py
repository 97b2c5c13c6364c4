"""Writing documents in the format that a name or an option asks for."""

import contextlib
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from fewlabel.formats.annotations import brat, json_lines, records
from fewlabel.formats.detect import JSON_FORMATS
from fewlabel.formats.documents import highlights
from fewlabel.formats.own_outputs import marking_output
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import ending_of
from fewlabel.formats.tables import sheets
from fewlabel.formats.tokens.column_documents import write_columns
from fewlabel.runtime.errors import InputError, require_choice
from fewlabel.runtime.files import (
    PathLike,
    is_standard_output,
    require_new_folder,
    require_writable,
    write_all,
    write_folder,
)
from fewlabel.runtime.paths import describe_path
from fewlabel.text.documents import Document, Repairs
from fewlabel.text.schemes import SCHEMES

FORMATS = (*JSON_FORMATS, "brat", "columns", "csv", "xlsx", "html", "terminal")
_ENDINGS = {
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".tsv", ".conll", ".bio", ".iob", ".bmes", ".txt"), "columns"),
    **dict.fromkeys((".html", ".htm"), "html"),
    ".json": "json",
    ".csv": "csv",
    ".xlsx": "xlsx",
}
_RECORDS = {
    "jsonl": records.own_record,
    "doccano": records.doccano_record,
    "prodigy": records.prodigy_record,
}


@dataclass(frozen=True)
class Output:
    """It is checked when it is made, before the work whose result it takes."""

    path: PathLike | None = None
    to: str = "auto"
    per: str = "entity"
    scheme: str = "auto"
    predicted: bool = False  # Whether the spans are a model's, and not a person's.

    def __post_init__(self) -> None:
        require_choice("the output format", self.to, ("auto", *FORMATS))
        require_choice("per", self.per, sheets.LAYOUTS)
        require_choice("the scheme", self.scheme.lower(), ("auto", *SCHEMES))
        if is_standard_output(self.path) and self.format in ("brat", "xlsx"):
            raise InputError(f"{self.format} cannot be printed; give a name to write it to")
        if self.per != "entity" and self.format not in ("csv", "xlsx"):
            raise InputError("--per is for tables; write to a .csv or .xlsx file")
        if self.scheme.lower() != "auto" and self.format != "columns":
            raise InputError("--scheme is for token columns; write to a .tsv or .conll file")
        if self.path is not None and not is_standard_output(self.path):
            (require_new_folder if self.format == "brat" else require_writable)(self.path)

    @property
    def format(self) -> str:
        if self.to != "auto" or self.path is None or is_standard_output(self.path):
            return "jsonl" if self.to == "auto" else self.to
        if ending_of(self.path) not in _ENDINGS:
            raise InputError(
                f"{describe_path(self.path)}: its ending names no format; end it in one of "
                f"{', '.join(_ENDINGS)}, or pass --to"
            )
        return _ENDINGS[ending_of(self.path)]

    @property
    def keeps_annotations(self) -> bool:
        """Whether the file can be read back as the same documents, with their spans."""
        return self.format in (*JSON_FORMATS, "json", "brat")

    def _marking(self) -> contextlib.AbstractContextManager[None]:
        """A person's annotations stay theirs in any format that a folder search can learn from."""
        if self.keeps_annotations and not self.predicted:
            return contextlib.nullcontext()
        return marking_output(self.path)

    def _pieces(
        self, documents: Iterable[Document], types: Sequence[str] | None, repairs: Repairs
    ) -> Iterator[bytes]:
        format = self.format
        if format in _RECORDS:
            return json_lines.write_lines(documents, _RECORDS[format])
        if format in ("json", "label-studio"):
            return json_lines.write_array(
                documents, records.own_record if format == "json" else records.label_studio_record
            )
        if format == "columns":
            return write_columns(documents, self.scheme, repairs)
        if types is None:
            documents = list(documents)
            types = sorted({span.label for document in documents for span in document.spans or ()})
        if format == "html":
            return highlights.write_page(documents, types)
        if format == "terminal":
            colour = (
                is_standard_output(self.path)
                and sys.stdout.isatty()
                and "NO_COLOR" not in os.environ
            )
            return highlights.write_terminal(documents, types, colour)
        rows = (
            sheets.entity_rows(documents)
            if self.per == "entity"
            else sheets.document_rows(documents, types)
        )
        return sheets.write_csv(rows) if format == "csv" else sheets.write_excel(rows, repairs)

    def write(
        self, documents: Iterable[Document], types: Sequence[str] | None, repairs: Repairs
    ) -> None:
        """Without `types`, formats that list them first must hold all the documents."""
        with self._marking():
            if self.path and self.format == "brat":
                write_folder(brat.files_of(documents, repairs), self.path)
            else:
                write_all(self._pieces(documents, types, repairs), self.path)

    def write_lines(self, pieces: Iterable[bytes], types: Sequence[str], repairs: Repairs) -> None:
        """Documents that are in our JSON Lines already."""
        if self.format == "jsonl":
            with self._marking():
                write_all(pieces, self.path)
            return
        reader = records.RecordReader(Reading(offsets="codepoints"), repairs)
        lines = (line for piece in pieces for line in piece.splitlines())
        self.write(
            (reader.read(json.loads(line), None, None, None) for line in lines), types, repairs
        )
