"""Imports documents and their annotations into a project.

A person's annotations become answers. A model's become guesses, which the page shows and which
are never trained on.
"""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewlabel.active.pool import require_small_pool
from fewlabel.formats.annotations.project import is_project
from fewlabel.formats.annotations.records import GUESSED, is_guessed
from fewlabel.formats.annotations.unopened import mark_unopened
from fewlabel.formats.detect import holds_columns
from fewlabel.formats.files import read_documents
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import ending_of
from fewlabel.formats.texts import read_texts
from fewlabel.formats.tokens.column_documents import read_columns
from fewlabel.project import class_rows
from fewlabel.project.class_rows import EXPORTED
from fewlabel.project.rule_changes import rule_set
from fewlabel.project.store import Store
from fewlabel.project.type_names import type_name
from fewlabel.rules.matching import Matcher
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.files import PathLike
from fewlabel.text.alignment import place_spans
from fewlabel.text.documents import Document, Repairs, batches
from fewlabel.text.judgements import EDIT, IMPORT, Answer, Piece, gaps_in, merge_answers
from fewlabel.text.tokeniser import Tokeniser

_DROPPED_KEYS = (GUESSED, EXPORTED, "tokens", "scheme", "columns")
_ENTITY_SHEET_COLUMNS = {"label", "start", "end", "context"}
_CHANGED_SINCE = "rows whose class has been changed in the project since; the change stands"
_SURROGATE = re.compile("[\ud800-\udfff]")


class Imported(NamedTuple):
    """What an import added and changed, and its warnings."""

    documents: int
    answers: int
    guesses: int
    corrected: int  # Rows whose class was changed.
    cleared: int  # Rows whose class was removed.
    new_types: list[str]
    notes: list[str]


def _read(
    path: PathLike, reading: Reading, classes: bool, repairs: Repairs, notes: list[str]
) -> Iterator[Document]:
    if ending_of(path) in (".rules", ".model"):
        raise InputError(
            f"{path}: this holds no documents; rules go on the Rules tab, or after --rules"
        )
    if classes:
        yield from map(class_rows.as_document, read_texts([path], reading))
    elif holds_columns(path, reading):
        yield from read_columns(path, reading)
    else:
        on_error = (lambda error: notes.append(str(error))) if os.path.isdir(path) else None
        for document in read_documents([path], reading, repairs, True, on_error):
            cells = document.extra.get("meta")
            if isinstance(cells, dict) and set(cells) >= _ENTITY_SHEET_COLUMNS:
                raise InputError(
                    f"{document.place}: this is a list of entities, and not their documents; give "
                    "those, as .jsonl"
                )
            yield document


def _token_counts(documents: Sequence[Document], tokeniser: Tokeniser) -> list[int]:
    """Return the number of tokens in each document."""
    parts = (tokeniser.segment([each.text for each in batch]) for batch in batches(documents))
    return [size for part in parts for size in np.diff(part.documents).tolist()]


def _imported_answer(number: int, document: Document, spans: list[Piece]) -> Answer:
    """Return an answer that covers the document, apart from the text that it marks as unknown."""
    known = gaps_in(document.text, document.unknown)
    whole = gaps_in(document.text, gaps_in(document.text, [*known, *(span[:2] for span in spans)]))
    return Answer(IMPORT, number, (0, len(document.text)), whole, spans)


def _with_guesses_marked(documents: Sequence[Document]) -> list[Document]:
    """Mark every document of a file as a model's output, if all the file's spans are.

    A document in which the model documents nothing has no score to show where it came from.
    """
    files = {each.file for each in documents if is_guessed(each)}
    files -= {each.file for each in documents if each.spans and not is_guessed(each)}
    return [
        replace(each, extra={**each.extra, GUESSED: True}) if each.file in files else each
        for each in documents
    ]


def _mark_unopened(exports: Sequence[list[Document]], repairs: Repairs) -> None:
    """Mark as unlabelled the texts that nobody opened in the tool that exported them.

    The files are judged together, because one export from brat is many files.
    """
    places = [(file, k) for file in exports for k, each in enumerate(file) if not is_guessed(each)]
    marked = mark_unopened([file[k] for file, k in places], repairs)
    for (file, k), document in zip(places, marked, strict=True):
        file[k] = document


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


class _PendingImport:
    """Collects what files add to a project, so that it can be saved in one transaction."""

    def __init__(self, store: Store, tokeniser: Tokeniser, folder: str) -> None:
        self._store, self._tokeniser, self._folder = store, tokeniser, folder
        self._project = project = store.project
        self.repairs, self.types = Repairs(), list(project.types)
        self.documents = list(project.documents)  # The project's, and then the new ones.
        self.guesses, self.answers = dict[int, list[Piece]](), dict[str, Answer]()
        self.removed = dict[str, Answer]()
        self._numbers = {document.text: k for k, document in enumerate(project.documents)}
        self._saved_answers = defaultdict[int, list[Answer]](list)
        for answer in project.answers.values():
            self._saved_answers[answer.document].append(answer)
        self._classes = project.pieces() if project.has_classes else {}
        self._earlier_classes = store.labels_given() if project.has_classes else set()

    def _with_text(self, documents: Sequence[Document]) -> list[Document]:
        documents = [replace(each, text=_SURROGATE.sub("\ufffd", each.text)) for each in documents]
        sizes = (
            [1] * len(documents)
            if self._project.has_classes
            else _token_counts(documents, self._tokeniser)
        )
        kept = []
        for document, size in zip(documents, sizes, strict=True):
            if size and document.text.strip():
                kept.append(document)
            else:
                self.repairs.note("documents with no text, left out", document.place)
        return kept

    def _append(self, document: Document) -> int:
        extra = {k: v for k, v in document.extra.items() if k not in _DROPPED_KEYS}
        kept = Document(document.text, document.id, extra=extra)
        if document.file and not self._project.has_classes:
            file = document.file.removeprefix(self._folder)
            kept = replace(kept, file=file, row=document.row, pages=document.pages)
        self.documents.append(kept)
        return len(self.documents) - 1

    def _number_documents(self, documents: Sequence[Document]) -> list[int]:
        """Return each document's number in the project, appending those that are new."""
        if self._project.has_classes:
            places = zip(documents, class_rows.find_rows(self.documents, documents), strict=True)
            return [self._append(row) if number is None else number for row, number in places]
        for document in documents:
            if document.text not in self._numbers:
                self._numbers[document.text] = self._append(document)
            elif self._numbers[document.text] >= len(self._project.documents):
                self.repairs.note("texts that repeat another, kept once", document.place)
        return [self._numbers[document.text] for document in documents]

    def _spans(self, document: Document) -> list[Piece]:
        given, classes, spans = document.spans or (), self._project.has_classes, []
        if not classes:
            segments = self._tokeniser.segment([document.text])
            given = [each.span for each in place_spans(segments, 0, document, self.repairs)]
        for span in given:
            name = type_name(span.label, self.types, classes)
            if name not in self.types:
                self.types.append(name)
            spans.append(Piece(span.start, span.end, name))
        return spans

    def _add_answer(self, answer: Answer, document: Document) -> None:
        if not answer.stretches or self._store.with_key(key := _digest(answer)):
            return
        self.answers[key] = answer
        if on_page := [
            each for each in self._saved_answers[answer.document] if each.kind != IMPORT
        ]:
            resulting = {
                piece
                for piece in merge_answers([answer, *on_page])
                if piece.label
                and any(a < piece.end and piece.start < b for a, b in answer.stretches)
            }
            if resulting != set(answer.spans):
                self.repairs.note(
                    "documents that differ from answers given on the page; the answers stand",
                    document.place,
                )

    def _add_class(self, number: int, row: Document, label: str | None, file_key: str) -> None:
        """Add a row's class. A changed class is a correction, unless the row is out of date."""
        whole = (0, len(self.documents[number].text))
        answer = Answer(IMPORT, number, whole, [whole], [Piece(*whole, label)])
        is_exported = EXPORTED in row.extra
        was_given = number in self._classes or (number, label) in self._earlier_classes
        is_edited = is_exported and str(row.extra[EXPORTED]).strip() != label
        if is_exported and was_given and not is_edited:
            return
        if number not in self._classes:
            if not is_edited:
                self._add_answer(answer, row)
            elif not self._store.with_key(key := _digest([answer, file_key])):
                self.answers[key] = answer
        elif label == self._classes[number][0].label:
            return
        elif not is_exported and (number, label) in self._earlier_classes:
            self.repairs.note(_CHANGED_SINCE, row.place)
        elif not self._store.with_key(key := _digest([answer, file_key])):
            self.answers[key] = answer._replace(kind=EDIT)

    def _clear_classes(self, rows: dict[int, Document], file_key: str) -> None:
        """Remove the classes that were emptied in an exported sheet. `rows` is by number."""
        for number, row in rows.items():
            if self._classes[number][0].label != str(row.extra[EXPORTED]).strip():
                self.repairs.note(_CHANGED_SINCE, row.place)
            elif not self._store.with_key(_digest([number, 0, file_key])):
                for k, answer in enumerate(self._saved_answers[number]):
                    self.removed[_digest([number, k, file_key])] = answer
        labelled = {
            self.documents[answer.document].text
            for answer in (*self._project.answers.values(), *self.answers.values())
            if answer.spans and answer.document not in rows
        }
        for number, row in rows.items():
            if self.documents[number].text in labelled:
                self.repairs.note(
                    "emptied rows that take the class of another row with the same text; empty "
                    "that row too",
                    row.place,
                )

    def add(self, documents: Sequence[Document]) -> None:
        """Add the documents of one file or folder."""
        documents, classes = self._with_text(documents), self._project.has_classes
        # A sheet's corrections are taken once, however often it is imported.
        file_key = _digest([(each.spans, str(each.extra)) for each in documents]) if classes else ""
        emptied = dict[int, Document]()
        for number, document in zip(self._number_documents(documents), documents, strict=True):
            if document.spans is None:
                continue
            if classes and not document.spans:
                emptied |= {number: document} if number in self._classes else {}
                continue
            spans = self._spans(document)
            if is_guessed(document):
                end = len(self.documents[number].text)
                self.guesses[number] = [span._replace(end=min(span.end, end)) for span in spans]
            elif classes:
                self._add_class(number, document, spans[0].label, file_key)
            else:
                self._add_answer(_imported_answer(number, document, spans), document)
        if emptied and any(each.spans for each in documents):
            self._clear_classes(emptied, file_key)
        elif emptied:  # A deleted column must not remove every answer.
            self.repairs.note(
                "sheets whose column `label` is missing or all empty; no class was removed",
                documents[0].place,
            )


def import_files(
    store: Store,
    paths: Iterable[PathLike],
    reading: Reading,
    tokeniser: Tokeniser,
    keep_going: bool = False,
    folder: str = "",
) -> Imported:
    """Add files or folders to the project, leaving out texts and annotations that it already has.

    With `keep_going`, a file that cannot be read is skipped with a note. `folder` is a prefix to
    remove from file names, such as the temporary folder of an upload.
    """
    project, notes, read = store.project, list[str](), list[tuple[PathLike, list[Document]]]()
    pending = _PendingImport(store, tokeniser, folder)
    for path in paths:
        try:
            documents = list(_read(path, reading, project.has_classes, pending.repairs, notes))
        except InputError as error:
            if not keep_going:
                raise
            notes.append(str(error))
            continue
        read.append((path, _with_guesses_marked(documents)))
    if not project.has_classes:
        _mark_unopened(
            [documents for path, documents in read if not is_project(path)], pending.repairs
        )
    for _, documents in read:
        pending.add(documents)
    names = [os.path.basename(os.path.abspath(path)) for path, _ in read]
    every, new = pending.documents, pending.documents[len(project.documents) :]
    require_small_pool(len(every) if project.has_classes else sum(_token_counts(every, tokeniser)))
    rules = rule_set(project.rule_lines(of_words=False)).rules
    Matcher(rules).require_quick_on([each.text for each in new])
    new_types = pending.types[len(project.types) :]
    store.save_import(new, pending.guesses, pending.answers, pending.types, names, pending.removed)
    notes = [note.replace(folder, "") for note in (*notes, *pending.repairs.messages())]
    return Imported(
        documents=len(new),
        answers=len(pending.answers),
        guesses=len(pending.guesses),
        corrected=sum(answer.kind == EDIT for answer in pending.answers.values()),
        cleared=len({answer.document for answer in pending.removed.values()}),
        new_types=new_types,
        notes=notes,
    )
