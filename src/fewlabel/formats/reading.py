"""What a user can say of a file that its name and first bytes cannot."""

import os
from dataclasses import dataclass
from pathlib import PurePath

from fewlabel.runtime.errors import require_choice
from fewlabel.runtime.files import PathLike

JSON_FORMATS = ("jsonl", "doccano", "prodigy", "label-studio")
DOCUMENT_FORMATS = (*JSON_FORMATS, "brat", "text", "table", "xlsx", "docx", "pdf")
COLUMN_ENDINGS = (".conll", ".conllu")
OFFSET_UNITS = ("codepoints", "utf16", "lf", "graphemes")


@dataclass(frozen=True)
class Reading:
    format: str = "auto"
    encoding: str | None = None
    label_column: str | None = None  # A number from 0, or the name of a CoNLL-U column.
    text_column: str | None = None  # The column or key that holds a document's text.
    offsets: str = "auto"  # What an annotation tool counted.
    label_map: PathLike | None = None  # Names for labels that are numbers.
    classes: bool = False  # Whether texts have classes, so that a table's header may be left out.

    def __post_init__(self) -> None:
        require_choice("offsets", self.offsets, ("auto", *OFFSET_UNITS))


def ending_of(path: PathLike) -> str:
    """In lower case, and without `.gz`."""
    return PurePath(os.fspath(path).lower().removesuffix(".gz")).suffix
