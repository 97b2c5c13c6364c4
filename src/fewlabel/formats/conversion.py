"""The public functions `read`, `write` and `convert`, which move documents between formats."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fewlabel.formats.arguments import as_list, require_list
from fewlabel.formats.detect import format_by_ending, holds_documents
from fewlabel.formats.files import read_documents
from fewlabel.formats.outputs import Output
from fewlabel.formats.overwriting import not_read_from, require_not_input
from fewlabel.formats.reading import Reading
from fewlabel.formats.reading_options import require_options_apply
from fewlabel.formats.tokens.column_documents import read_columns
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.inputs import protecting_inputs
from fewlabel.text.documents import Document, Repairs


def read(paths: PathLike | Iterable[PathLike], **options: Any) -> Iterator[Document]:
    """Yield the annotated documents in files and folders. The options are as for `train`."""
    repairs = Repairs()
    yield from read_documents(as_list(paths, "paths"), Reading(**options), repairs)
    repairs.report()


@protecting_inputs()
def write(
    documents: Iterable[Document],
    path: PathLike,
    to: str = "auto",
    per: str = "entity",
    scheme: str = "auto",
) -> None:
    """Write documents in the format that `to`, or else the path's ending, names.

    It does not replace a file that they came from, except to save a list of annotated documents
    back to its JSON file.
    """
    require_list(documents, "documents")
    repairs, target = Repairs(), Output(path, to, per, scheme)
    by_ending = format_by_ending(path, "writing")
    saves_edits = (
        isinstance(documents, Sequence)
        and target.format.keeps_annotations
        and (by_ending is not None and by_ending.keeps_annotations)
        # A model's results, which name their file only in `extra`, are not edits.
        and not any(each.file is None and "file" in each.extra for each in documents)
    )
    target.write(documents if saves_edits else not_read_from(path, documents), None, repairs)
    repairs.report()


@protecting_inputs()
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
    require_not_input(target, source, reading.label_map)
    require_options_apply([source], reading, columns=True)
    documents = (
        read(source, **options)
        if holds_documents(source, reading)
        else read_columns(source, reading)
    )
    write(documents, target, to, per, scheme)
