"""Raw text in any form. Whatever labels it has are dropped."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from fewlabel.formats import attribute_rows
from fewlabel.formats.arguments import Data, as_text, paths_and_texts, readable
from fewlabel.formats.columns import ColumnFile, grid_tokens
from fewlabel.formats.documents import holds_documents, read_documents
from fewlabel.formats.labelled import Labelled
from fewlabel.formats.objects import read_tokens
from fewlabel.formats.reading import COLUMN_ENDINGS, Reading, ending_of
from fewlabel.formats.records import RecordReader
from fewlabel.formats.source import read_utf8
from fewlabel.runtime.errors import NothingFoundError, log
from fewlabel.runtime.files import PathLike
from fewlabel.text.documents import Document, Repairs
from fewlabel.text.schemes import UNKNOWN
from fewlabel.text.tokens import Column, Corpus, Tokens, flatten


def unknown_labels(tokens: Tokens) -> Corpus:
    return Corpus(tokens, Column(np.zeros(len(tokens), np.int32), [UNKNOWN]))


def holds_columns(path: PathLike, reading: Reading) -> bool:
    """`.txt` and `.csv` may be either. Columns are short rows, all of one width."""
    if holds_documents(path, reading) or not os.path.isfile(path):
        return reading.format != "auto" and not holds_documents(path, reading)
    if reading.format != "auto" or ending_of(path) in COLUMN_ENDINGS:
        return True
    sample = next(read_utf8(path, reading.encoding))[: 1 << 14].decode(errors="ignore")
    rows = [line for line in sample.split("\n")[:-1] if line.strip() and "-DOCSTART-" not in line]
    widths = {len(row.split("\t" if "\t" in row else None)) for row in rows}
    return (
        len(rows) >= 5
        and len(widths) == 1
        and sum(map(len, rows)) < len(rows) * 12 * max(widths) <= len(rows) * 60
    )


def _read_columns(path: PathLike, reading: Reading) -> Tokens:
    file = ColumnFile(path, reading)
    grid = file.read()
    if file.format in attribute_rows.FORMATS and len(grid):
        return attribute_rows.attribute_tokens(grid, file.format, labelled=True)
    return grid_tokens(grid, int(grid.widths.min()) if len(grid) else 1)


def read_unlabelled(
    data: Data, reading: Reading, width: int, is_document: bool = False
) -> Labelled:
    """Paths, texts, documents or sequences of tokens. Columns are cut to `width`.

    A file that cannot be read is passed over with a warning, unless it is named.
    """
    parts, documents, sequences = list[Tokens](), list[Document](), list[Any]()
    records = RecordReader(reading, Repairs(), annotations=False)
    for number, item in enumerate(paths_and_texts(data)):
        if isinstance(item, os.PathLike):
            path = readable(item)
            if not is_document and holds_columns(path, reading):
                parts.append(_read_columns(path, reading))
                continue
            on_error = (lambda error: log.warning(str(error))) if os.path.isdir(path) else None
            documents += read_documents([path], reading, Repairs(), False, on_error)
        elif isinstance(item, Document | dict):
            documents.append(
                item if isinstance(item, Document) else records.read(item, None, None, number)
            )
        elif isinstance(item, str | bytes) or not isinstance(item, Iterable):
            documents.append(Document(as_text(item, number), number))
        else:
            sequences.append(item)
    if any(map(len, sequences)):
        parts.append(read_tokens(*flatten(sequences, "tokens"), None))
    documents = [replace(each, spans=None) for each in documents if each.text.strip()]
    parts = [replace(part, columns=part.columns[:width]) for part in parts if len(part)]
    if not parts and not documents:
        raise NothingFoundError("found no text to learn from in what was given as unlabelled")
    return Labelled(list(map(unknown_labels, parts)), documents)
