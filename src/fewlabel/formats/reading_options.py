"""Refusing a reading option, such as --text-column, that would have no effect on any input."""

import os
from collections.abc import Iterator, Sequence

from fewlabel.formats.annotations.project import is_project
from fewlabel.formats.detect import Format, Purpose, detect, format_named, format_names
from fewlabel.formats.folders import every_file
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import STANDARD_INPUT
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.files import PathLike


def _formats(paths: Sequence[PathLike], reading: Reading, purpose: Purpose) -> Iterator[Format]:
    for path in paths:
        if is_project(path):
            continue
        if os.path.isdir(path):
            yield from (detect(file, reading, "documents") for file in every_file(path))
            continue
        format = detect(path, reading, purpose)
        yield format
        if format.layout != "columns" and os.path.isfile(os.path.splitext(path)[0] + ".ann"):
            yield format_named("brat", purpose)


def require_options_apply(
    paths: Sequence[PathLike], reading: Reading, columns: bool = False
) -> None:
    """Refuse an option in `reading` that none of the files at `paths` would obey.

    `columns` says that the command reads token columns as well as documents.
    """
    if not all(path == STANDARD_INPUT or os.path.exists(path) for path in paths):
        return  # The reader will report the missing file, which matters more.
    for option in ("text_column", "label_column", "label_map", "offsets"):
        formats = _formats(paths, reading, "labelled" if columns else "documents")
        is_given = getattr(reading, option) != getattr(Reading, option)
        if is_given and not any(option in format.options for format in formats):
            names = ", ".join(format_names("labelled", option))
            raise InputError(
                f"--{option.replace('_', '-')} is for files in the formats {names}, and found none "
                "among the inputs; leave it out, or name their format with --format"
            )
