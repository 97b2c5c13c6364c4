"""Refusing an output path that would replace one of the command's inputs, before any work."""

import os
from collections.abc import Iterable, Iterator

from fewlabel.formats.annotations.project import is_project
from fewlabel.formats.folders import every_file
from fewlabel.formats.models import container
from fewlabel.formats.own_outputs import is_edited, is_own_output
from fewlabel.formats.source import read_bytes
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.files import PathLike, require_distinct
from fewlabel.runtime.inputs import output_identity, overwrite_error, untracked_reads
from fewlabel.runtime.paths import file_identity
from fewlabel.text.documents import Document
from fewlabel.text.strings import as_array


def _may_be_replaced(path: str) -> bool:
    """Return whether a file is empty, or is a model or an unedited result from an earlier run."""
    if not os.path.getsize(path):
        return True
    if is_own_output(path):
        return not is_edited(path)
    with untracked_reads():
        return container.is_container(as_array(next(read_bytes(path), b"")))


def require_not_input(output: PathLike | None, *inputs: PathLike | None) -> None:
    """Refuse an output that is an input, the other half of a brat pair, or in an input folder.

    An output of None or `-` is standard output, and an input of `-` is standard input.
    """
    if not (target := output_identity(output)):
        return
    for path in filter(None, inputs):
        stem, ending = os.path.splitext(path)
        pair = f"{stem}.txt" if ending.lower() == ".ann" else f"{stem}.ann"
        require_distinct(output, path, pair if ending.lower() in (".ann", ".txt") else None)
        for file in every_file(path) if os.path.isdir(path) and not is_project(path) else ():
            if file_identity(file) == target and not _may_be_replaced(file):
                if is_own_output(file):
                    raise InputError(
                        f"{file} has changed since fewlabel wrote it, and the changes would be "
                        "lost; write elsewhere, or delete it first"
                    )
                raise InputError(
                    f"{file} is also an input, as it lies in {path}, and would be lost; write "
                    "elsewhere"
                )


def not_read_from(output: PathLike | None, documents: Iterable[Document]) -> Iterator[Document]:
    """Yield the same documents, but raise an error at the first that came from `output`."""
    target, checked = output_identity(output), None
    for document in documents:
        if target and (file := document.file or document.extra.get("file")) != checked:
            checked = file
            if isinstance(file, str) and file_identity(file) == target:
                raise overwrite_error(output)
        yield document
