"""Writing documents to a file, a folder or standard output, in any format that has a writer."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from fewlabel.formats.annotations.records import RecordReader
from fewlabel.formats.detect import Format, output_format, table_endings
from fewlabel.formats.interface import Export
from fewlabel.formats.own_outputs import marking_output
from fewlabel.formats.reading import Reading
from fewlabel.formats.tables import sheets
from fewlabel.runtime.errors import InputError, require_choice
from fewlabel.runtime.files import (
    PathLike,
    is_standard_output,
    require_new_folder,
    require_writable,
    write_all,
    write_folder,
)
from fewlabel.text.documents import Document, Repairs
from fewlabel.text.schemes import SCHEMES


@dataclass(frozen=True)
class Output:
    """Where and how to write documents. Making one checks it, so bad options fail before work."""

    path: PathLike | None = None
    to: str = "auto"
    per: str = "entity"
    scheme: str = "auto"
    predicted: bool = False  # Whether a model found the spans, and not a person.

    def __post_init__(self) -> None:
        require_choice("per", self.per, sheets.LAYOUTS)
        require_choice("the scheme", self.scheme.lower(), ("auto", *SCHEMES))
        format = self.format
        if is_standard_output(self.path) and not format.is_printable:
            raise InputError(f"{format.name} cannot be printed; give a name to write it to")
        if self.per != "entity" and not format.write_table:
            raise InputError(f"--per is for tables; write to a {' or '.join(table_endings())} file")
        if self.scheme.lower() != "auto" and format.layout != "columns":
            raise InputError("--scheme is for token columns; write to a .tsv or .conll file")
        if self.path is not None and not is_standard_output(self.path):
            (require_new_folder if format.write_folder else require_writable)(self.path)

    @property
    def format(self) -> Format:
        return output_format(self.path, "writing", self.to)

    def _marking(self) -> contextlib.AbstractContextManager[None]:
        """Mark the output as a result, unless it holds a person's annotations to learn from."""
        if self.format.keeps_annotations and not self.predicted:
            return contextlib.nullcontext()
        return marking_output(self.path)

    def _rows(self, export: Export) -> Iterator[list[object]]:
        if self.per == "entity":
            return sheets.entity_rows(export.documents)
        return sheets.document_rows(*export.documents_and_types())

    def write(
        self, documents: Iterable[Document], types: Sequence[str] | None, repairs: Repairs
    ) -> None:
        """Write the documents. Give their entity `types` if known, so that they can be streamed."""
        format = self.format
        export = Export(documents, types, self.scheme, repairs, is_standard_output(self.path))
        with self._marking():
            if format.write_folder and self.path:
                write_folder(format.write_folder(export), self.path)
            elif format.write_table:
                write_all(format.write_table(self._rows(export), "Entities", repairs), self.path)
            elif format.write:
                write_all(format.write(export), self.path)

    def write_lines(self, pieces: Iterable[bytes], types: Sequence[str], repairs: Repairs) -> None:
        """Write documents that are already encoded as fewlabel's JSON Lines."""
        if self.format.name == "jsonl":
            with self._marking():
                write_all(pieces, self.path)
            return
        reader = RecordReader(Reading(offsets="codepoints"), repairs)
        lines = (line for piece in pieces for line in piece.splitlines())
        self.write(
            (reader.read(json.loads(line), None, None, None) for line in lines), types, repairs
        )
