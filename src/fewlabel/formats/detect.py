"""The table of file formats, and telling which one a file is in."""

import os
from pathlib import PurePath

from fewlabel.runtime.files import PathLike

JSON_FORMATS = ("jsonl", "doccano", "prodigy", "label-studio")
DOCUMENT_FORMATS = (*JSON_FORMATS, "brat", "text", "table", "xlsx", "docx", "pdf")
COLUMN_ENDINGS = (".conll", ".conllu")


def ending_of(path: PathLike) -> str:
    """In lower case, and without `.gz`."""
    return PurePath(os.fspath(path).lower().removesuffix(".gz")).suffix
