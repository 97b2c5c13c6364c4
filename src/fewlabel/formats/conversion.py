"""`fewlabel.convert`, `fewlabel.read` and `fewlabel.write`."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from fewlabel.formats.column_documents import read_columns
from fewlabel.formats.documents import holds_documents, read_documents
from fewlabel.formats.outputs import Output
from fewlabel.formats.reading import Reading
from fewlabel.runtime.files import PathLike, require_distinct
from fewlabel.text.documents import Document, Repairs


def read(paths: PathLike | Iterable[PathLike], **options: Any) -> Iterator[Document]:
    """The documents in files and folders, with their annotations. Options are as for `train`."""
    repairs = Repairs()
    yield from read_documents(
        [paths] if isinstance(paths, str | os.PathLike) else paths, Reading(**options), repairs
    )
    repairs.report()


def write(
    documents: Iterable[Document],
    path: PathLike,
    to: str = "auto",
    per: str = "entity",
    scheme: str = "auto",
) -> None:
    """Write documents in the format that `to`, or else the path's ending, names."""
    repairs = Repairs()
    Output(path, to, per, scheme).write(documents, None, repairs)
    repairs.report()


def convert(
    source: PathLike,
    target: PathLike,
    to: str = "auto",
    per: str = "entity",
    scheme: str = "auto",
    **options: Any,
) -> None:
    """Rewrite annotations in another format. The other options say how to read `source`."""
    reading = Reading(**options)
    require_distinct(target, source)
    documents = (
        read(source, **options)
        if holds_documents(source, reading)
        else read_columns(source, reading)
    )
    write(documents, target, to, per, scheme)
