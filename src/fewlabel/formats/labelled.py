"""Reading labelled data in any form: token columns, annotated documents or Python objects."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fewlabel.formats.annotations.project import is_project
from fewlabel.formats.annotations.records import GUESSED, RecordReader
from fewlabel.formats.annotations.unopened import mark_unopened
from fewlabel.formats.arguments import (
    Data,
    as_list,
    is_path,
    require_found,
    require_list,
    require_one_kind,
    require_sequences,
)
from fewlabel.formats.detect import detect, holds_documents
from fewlabel.formats.files import read_documents
from fewlabel.formats.reading import Reading
from fewlabel.formats.reading_options import require_options_apply
from fewlabel.formats.tokens.columns import read_corpus
from fewlabel.formats.tokens.objects import corpus_from_objects
from fewlabel.runtime.arrays import I64
from fewlabel.runtime.errors import InputError, NothingFoundError, count
from fewlabel.text.alignment import label_tokens, token_ranges
from fewlabel.text.documents import Document, Repairs
from fewlabel.text.schemes import EITHER, UNKNOWN
from fewlabel.text.tokeniser import Tokeniser
from fewlabel.text.tokens import Column, Corpus, Tokens, join_corpora


class Labelled(NamedTuple):
    """Data as it was read: corpora that have tokens already, and documents that do not."""

    corpora: list[Corpus]
    documents: list[Document]
    unlabelled: list[Document] = []  # noqa: RUF012  Documents that nobody has labelled.

    def corpus(self, tokeniser: Tokeniser, repairs: Repairs) -> Corpus:
        """Tokenise the documents, and return them joined with the corpora."""
        parts = [
            *self.corpora,
            *([_tokenised(self.documents, tokeniser, repairs)] if self.documents else []),
        ]
        for part in parts:
            if len(part.tokens.columns) != len(parts[0].tokens.columns):
                raise InputError(
                    f"{part.tokens.place(0)}: found {count(len(part.tokens.columns), 'column')} "
                    f"before the label, but {parts[0].tokens.place(0)} has "
                    f"{len(parts[0].tokens.columns)}; give files with the same columns"
                )
        return join_corpora(parts)


def _with_known_ends(labels: Column, ends: I64, bounds: I64) -> Column:
    """Keep the unknown token after a span from continuing it, so the span ends where marked."""
    if UNKNOWN not in labels.values:
        return labels
    ends, ids = ends[~np.isin(ends, bounds)], labels.ids.copy()
    openers = sorted({"O", *(name for name in labels.values if name.startswith("B-"))})
    ids[ends[ids[ends] == labels.values.index(UNKNOWN)]] = labels.size
    return Column(ids, [*labels.values, EITHER.join(openers)]) if labels.size in ids else labels


def _tokenised(documents: Sequence[Document], tokeniser: Tokeniser, repairs: Repairs) -> Corpus:
    segments = tokeniser.segment([document.text for document in documents])
    if not len(segments):
        raise InputError(f"{documents[0].place}: found no text; give documents that have some")
    labels, placed = label_tokens(segments, documents, repairs)
    if ambiguous := [name for name in labels.values if EITHER in name]:
        raise InputError(
            f"the label {ambiguous[0][2:]!r} has a {EITHER}, which separates alternative "
            "labels; rename it"
        )
    firsts, ends = token_ranges([span for spans in placed for span in spans])
    bounds = segments.unbroken(firsts, ends).bounds

    def place(token: int) -> str:
        return documents[int(np.searchsorted(segments.documents, token, side="right")) - 1].place

    return Corpus(
        Tokens(bounds, [segments.column()], place), _with_known_ends(labels, ends, bounds)
    )


def is_documents(item: Any, reading: Reading) -> bool:
    """Return whether an item is a document, a record, or a path that holds documents."""
    return holds_documents(item, reading) if is_path(item) else isinstance(item, Document | dict)


def labelled_items(data: Data, labels: Iterable[Sequence[str]] | None) -> list[Any]:
    """Check labelled data, and return it as a list. Every string in it must name a file."""
    items = as_list(data, "sequences of tokens")
    if labels is None:
        require_found(items, ', or give a text with its spans, as {"text": …, "spans": […]}')
        require_one_kind(items)
    else:
        require_list(labels, "sequences of labels")
        if items and all(isinstance(item, os.PathLike) or item is data for item in items):
            raise InputError("labels go with sequences of tokens; a file holds its own labels")
    return require_sequences(items)


def require_reading_options_apply(items: Sequence[Any], reading: Reading) -> None:
    """Refuse a reading option, such as `text_column`, that would affect none of these items."""
    if not any(isinstance(item, dict) for item in items):  # A dict obeys the options of JSON files.
        require_options_apply(list(filter(is_path, items)), reading, columns=True)


def _workbook_advice(items: Sequence[Any], reading: Reading) -> str:
    """Return what to add to an error, if one of the items is an Excel file."""
    names = (detect(item, reading, "labelled").name for item in items if is_path(item))
    return ". If the workbook has a token and its label in each row, save it as CSV" * (
        "xlsx" in names
    )


def read_annotated(items: Sequence[Any], reading: Reading, repairs: Repairs) -> Labelled:
    """Read paths, records and documents, and set apart those that no person has labelled."""
    reader = RecordReader(reading, repairs)
    exported, in_projects = list[Document](), list[Document]()
    for number, item in enumerate(items):
        if is_path(item):
            group = in_projects if is_project(item) else exported
            try:
                group += read_documents([item], reading, repairs)
            except InputError as error:
                if os.path.isfile(item) and (advice := _workbook_advice([item], reading)):
                    raise type(error)(f"{error}{advice}") from None
                raise
        else:
            exported.append(
                item if isinstance(item, Document) else reader.read(item, None, None, number)
            )
    for k, document in enumerate(exported):
        if document.spans is None or document.extra.get(GUESSED):
            repairs.note("documents with no labels, not used as labelled data", document.place)
            exported[k] = replace(document, spans=None)
    # A project records which texts were answered, so only exports can hide unopened ones.
    documents = [*mark_unopened(exported, repairs), *in_projects]
    if not (labelled := [each for each in documents if each.spans is not None]):
        place = documents[0].place if documents else items[0]
        raise NothingFoundError(
            f'{place}: found no labelled document; each needs "spans", or an .ann file beside it'
            + _workbook_advice(items, reading)
        )
    raw = [each for each in documents if each.spans is None and each.text.strip()]
    return Labelled([], labelled, raw)


def read_labelled(
    data: Data, labels: Iterable[Sequence[str]] | None, reading: Reading, repairs: Repairs
) -> Labelled:
    """Read labelled data. `labels` goes with sequences of tokens that are given without theirs."""
    items = labelled_items(data, labels)
    if (
        labels is not None
        or not items
        or not all(is_path(item) or is_documents(item, reading) for item in items)
    ):
        return Labelled([corpus_from_objects(items, labels)], [])
    documents = [item for item in items if is_documents(item, reading)]
    corpora = [read_corpus(item, reading) for item in items if not is_documents(item, reading)]
    if not documents:
        return Labelled(corpora, [])
    return read_annotated(documents, reading, repairs)._replace(corpora=corpora)
