"""The public functions `read`, `write` and `convert`, which move documents between formats."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fewlabel.formats.annotations.project import is_project
from fewlabel.formats.annotations.unopened import marking_unopened
from fewlabel.formats.arguments import as_paths, checked_documents
from fewlabel.formats.detect import detect, format_by_ending, holds_documents, require_format
from fewlabel.formats.files import list_files, read_listed
from fewlabel.formats.outputs import Output
from fewlabel.formats.overwriting import not_read_from, require_not_input
from fewlabel.formats.own_outputs import is_own_output
from fewlabel.formats.reading import Reading
from fewlabel.formats.reading_options import require_options_apply
from fewlabel.formats.tokens.column_documents import read_columns
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.inputs import protecting_inputs
from fewlabel.text.documents import Document, Repairs


def _may_hide_unopened(path: PathLike, reading: Reading) -> bool:
    """Return False for a project, token columns and a model's results, where empty means empty."""
    if is_project(path):
        return False
    layout = detect(path, reading, "documents").layout
    is_result = layout == "json" and os.path.isfile(path) and is_own_output(path)
    return layout != "columns" and not is_result


def read(paths: PathLike | Iterable[PathLike], **options: Any) -> Iterator[Document]:
    """Yield the annotated documents in files and folders. The options are as for `train`.

    A text that nobody has labelled, or that nobody opened in an annotation tool, has `spans=None`.
    """
    reading, repairs = Reading(**options), Repairs()
    require_format(reading.format, "documents")
    files = list_files(as_paths(paths))
    for is_export, group in itertools.groupby(files, lambda f: _may_hide_unopened(f[0], reading)):
        documents = read_listed(group, reading, repairs, annotations=True)
        yield from marking_unopened(documents, repairs) if is_export else documents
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
    documents = checked_documents(documents)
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
