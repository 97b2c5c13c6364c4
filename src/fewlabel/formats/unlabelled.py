"""Reading unlabelled text to learn from, as files or Python objects. Any labels are dropped."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from fewlabel.formats.annotations.records import RecordReader
from fewlabel.formats.arguments import Data, as_text, paths_and_texts, readable, require_sequences
from fewlabel.formats.detect import (
    holds_columns,
    reading_of_unlabelled,
)
from fewlabel.formats.files import read_documents
from fewlabel.formats.labelled import Labelled
from fewlabel.formats.reading import Reading
from fewlabel.formats.tokens import attribute_rows
from fewlabel.formats.tokens.columns import ColumnFile, grid_tokens, require_width
from fewlabel.formats.tokens.objects import read_tokens
from fewlabel.runtime.errors import InputError, NothingFoundError, count, log
from fewlabel.runtime.files import PathLike
from fewlabel.text.documents import Document, Repairs
from fewlabel.text.schemes import UNKNOWN
from fewlabel.text.tokens import Column, Corpus, Tokens, flatten


def unknown_labels(tokens: Tokens) -> Corpus:
    """Return a corpus of these tokens in which every label is unknown."""
    return Corpus(tokens, Column(np.zeros(len(tokens), np.int32), [UNKNOWN]))


def _read_columns(path: PathLike, reading: Reading, width: int) -> Tokens:
    file = ColumnFile(path, reading)
    file.require_named(label=False)
    grid = file.read()
    if file.format in attribute_rows.FORMATS and len(grid):
        return attribute_rows.attribute_tokens(grid, file.format, labelled=True)
    require_width(grid, width, f"the features read {width}")
    return grid_tokens(grid, max(1, width))


def _require_columns(parts: list[Tokens], documents: list[Document], width: int) -> None:
    """Refuse raw text that lacks some of the `width` columns that the features read."""
    lacking = [(each.place, "plain text") for each in documents[:1]] + [
        (part.place(0), count(len(part.columns), "column"))
        for part in parts
        if len(part.columns) < width
    ]
    if lacking and width > 1:
        raise InputError(
            f"{lacking[0][0]}: found {lacking[0][1]}, but the features read {width} columns; give "
            "the raw text in the same columns as the labelled data, or use a preset or template "
            "that reads only the word"
        )


def read_unlabelled(
    data: Data, reading: Reading, width: int, is_document: bool = False, alone: bool = False
) -> Labelled:
    """Read paths, texts, documents or sequences of tokens, keeping the first `width` columns.

    `is_document` says that no file holds token columns. `alone` says that there is no labelled
    data, so `reading.format` is meant for this text. A bad file in a folder is passed over with a
    warning; a bad file that is named is an error.
    """
    parts, documents, sequences = list[Tokens](), list[Document](), list[Any]()
    records = RecordReader(reading, Repairs(), annotations=False)
    for number, item in enumerate(paths_and_texts(data)):
        if isinstance(item, os.PathLike):
            path = readable(item)
            file_reading = reading if alone else reading_of_unlabelled(path, reading, width)
            if not is_document and holds_columns(path, file_reading, width):
                parts.append(_read_columns(path, file_reading, width))
                continue
            on_error = (lambda error: log.warning(str(error))) if os.path.isdir(path) else None
            documents += read_documents([path], file_reading, Repairs(), False, on_error)
        elif isinstance(item, Document | dict):
            documents.append(
                item if isinstance(item, Document) else records.read(item, None, None, number)
            )
        elif isinstance(item, str | bytes) or not isinstance(item, Iterable):
            documents.append(Document(as_text(item, number), number))
        else:
            sequences.append(item)
    if any(map(len, require_sequences(sequences))):
        parts.append(read_tokens(*flatten(sequences, "tokens"), None))
    documents = [replace(each, spans=None) for each in documents if each.text.strip()]
    parts = [replace(part, columns=part.columns[:width]) for part in parts if len(part)]
    if not parts and not documents:
        raise NothingFoundError("found no text to learn from in what was given as unlabelled")
    _require_columns(parts, documents, width)
    return Labelled(list(map(unknown_labels, parts)), documents)
