"""Refusing an option about reading that none of the inputs would obey."""

import os
from collections.abc import Iterator, Sequence

from fewlabel.formats.annotations.project import is_project
from fewlabel.formats.detect import JSON_FORMATS
from fewlabel.formats.files import holds_documents, kind_of
from fewlabel.formats.folders import every_file
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import STANDARD_INPUT
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.files import PathLike

_TABLES = ("table", "csv", "xlsx")
# Each option, with the formats that obey it and a name for them.
_USES = {
    "text_column": ((*_TABLES, *JSON_FORMATS, "columns"), "CSV, Excel or JSON files"),
    "label_column": (("columns",), "token columns"),
    "label_map": (JSON_FORMATS, "JSON annotations"),
    "offsets": ((*JSON_FORMATS, "brat"), "JSON or brat annotations"),
}


def _formats(paths: Sequence[PathLike], reading: Reading, columns: bool) -> Iterator[str]:
    for path in paths:
        if is_project(path):
            continue
        if os.path.isdir(path):
            yield from (kind_of(file, reading) for file in every_file(path))
        elif columns and not holds_documents(path, reading):
            yield "columns"
        else:
            yield kind_of(path, reading)
            if os.path.isfile(os.path.splitext(path)[0] + ".ann"):
                yield "brat"


def require_options_apply(
    paths: Sequence[PathLike], reading: Reading, columns: bool = False
) -> None:
    """`columns` says that the command takes a file that holds no documents for token columns."""
    if not all(path == STANDARD_INPUT or os.path.exists(path) for path in paths):
        return  # The missing file is the thing to report.
    for name, (formats, files) in _USES.items():
        is_given = getattr(reading, name) != getattr(Reading, name)
        if is_given and not any(each in formats for each in _formats(paths, reading, columns)):
            raise InputError(
                f"--{name.replace('_', '-')} is for {files}, and found none among the inputs; "
                "leave it out, or name their format with --format"
            )
