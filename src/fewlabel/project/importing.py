"""Bringing documents and their annotations into a project, with guesses kept apart from answers."""

import hashlib
import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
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
from fewlabel.project.store import Store
from fewlabel.rules.matching import Matcher
from fewlabel.rules.syntax import parse_rules
from fewlabel.runtime.errors import InputError, TooBigError, quote
from fewlabel.runtime.files import PathLike
from fewlabel.text.alignment import place_spans
from fewlabel.text.documents import Document, Repairs, batches
from fewlabel.text.judgements import EDIT, IMPORT, Answer, Piece, add_up, gaps_in
from fewlabel.text.tokeniser import Tokeniser

MAX_TYPES = 200
_LONGEST_NAME = 80
_NOT_KEPT = (GUESSED, EXPORTED, "tokens", "scheme", "columns")
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


class Imported(NamedTuple):
    documents: int
    answers: int
    guesses: int
    notes: list[str]


def type_name(name: str, known: Collection[str], classes: bool) -> str:
    """As the project spells it, if it has it."""
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    is_reserved = not classes and (name.lower() in ("o", "not") or "|" in name)
    if is_reserved or not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
        raise InputError(
            f"{quote(name)} cannot name a type; use up to {_LONGEST_NAME} characters, with no |, "
            "and neither O nor not"
        )
    found = next((each for each in known if each.casefold() == name.casefold()), None)
    if found is None and len(known) >= MAX_TYPES:
        raise TooBigError(
            f"{quote(name)} would be type {MAX_TYPES + 1}; a project may have {MAX_TYPES}"
        )
    return found or name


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
            if isinstance(cells := document.extra.get("meta"), dict) and {
                "label",
                "start",
                "end",
                "context",
            } <= set(cells):
                raise InputError(
                    f"{document.place}: this is a list of entities, and not their documents; give "
                    "those, as .jsonl"
                )
            yield document


def _sizes(documents: Sequence[Document], tokeniser: Tokeniser) -> list[int]:
    """In tokens."""
    parts = (tokeniser.segment([each.text for each in own]) for own in batches(documents))
    return [size for part in parts for size in np.diff(part.documents).tolist()]


def _answer(number: int, document: Document, spans: list[Piece]) -> Answer:
    known = gaps_in(document.text, document.unknown)
    whole = gaps_in(document.text, gaps_in(document.text, [*known, *(span[:2] for span in spans)]))
    return Answer(IMPORT, number, (0, len(document.text)), whole, spans)


def _with_guesses_marked(found: Sequence[Document]) -> list[Document]:
    """Where a model found nothing there is no score, so the file's other documents must tell."""
    files = {each.file for each in found if is_guessed(each)}
    files -= {each.file for each in found if each.spans and not is_guessed(each)}
    return [
        replace(each, extra={**each.extra, GUESSED: True}) if each.file in files else each
        for each in found
    ]


def _mark_unopened(exports: Sequence[list[Document]], repairs: Repairs) -> None:
    """Take the spans from texts that nobody opened. An export may come as many files, as brat's."""
    places = [(own, k) for own in exports for k, each in enumerate(own) if not is_guessed(each)]
    marked = mark_unopened([own[k] for own, k in places], repairs)
    for (own, k), document in zip(places, marked, strict=True):
        own[k] = document


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


class _Import:
    """What some files add to a project, gathered before any of it is saved."""

    def __init__(self, store: Store, tokeniser: Tokeniser, folder: str) -> None:
        self._store, self._tokeniser, self._folder = store, tokeniser, folder
        self._project = project = store.project
        self.repairs, self.types = Repairs(), list(project.types)
        self.documents = list(project.documents)  # The project's, and then the new ones.
        self.guesses, self.answers = dict[int, list[Piece]](), dict[str, Answer]()
        self._numbers = {document.text: k for k, document in enumerate(project.documents)}
        self._standing = defaultdict[int, list[Answer]](list)
        for answer in project.answers.values():
            self._standing[answer.document].append(answer)
        self._classes = project.pieces() if project.has_classes else {}
        self._earlier_classes = store.labels_given() if project.has_classes else set()

    def _with_text(self, found: Sequence[Document]) -> list[Document]:
        found = [replace(each, text=_HALF_CHARACTER.sub("\ufffd", each.text)) for each in found]
        sizes = [1] * len(found) if self._project.has_classes else _sizes(found, self._tokeniser)
        kept = []
        for document, size in zip(found, sizes, strict=True):
            if size and document.text.strip():
                kept.append(document)
            else:
                self.repairs.note("documents with no text, left out", document.place)
        return kept

    def _append(self, document: Document) -> int:
        extra = {k: v for k, v in document.extra.items() if k not in _NOT_KEPT}
        own = Document(document.text, document.id, extra=extra)
        if document.file and not self._project.has_classes:
            file = document.file.removeprefix(self._folder)
            own = replace(own, file=file, row=document.row, pages=document.pages)
        self.documents.append(own)
        return len(self.documents) - 1

    def _place(self, found: Sequence[Document]) -> list[int]:
        """The number of each document in the project, to which the new ones are added."""
        if self._project.has_classes:
            places = zip(found, class_rows.find_rows(self.documents, found), strict=True)
            return [self._append(row) if number is None else number for row, number in places]
        for document in found:
            if document.text not in self._numbers:
                self._numbers[document.text] = self._append(document)
            elif self._numbers[document.text] >= len(self._project.documents):
                self.repairs.note("texts that repeat another, kept once", document.place)
        return [self._numbers[document.text] for document in found]

    def _spans(self, document: Document) -> list[Piece]:
        own, classes, spans = document.spans or (), self._project.has_classes, []
        if not classes:
            segments = self._tokeniser.segment([document.text])
            own = [each.span for each in place_spans(segments, 0, document, self.repairs)]
        for span in own:
            name = type_name(span.label, self.types, classes)
            self.types += [name] * (name not in self.types)
            spans.append(Piece(span.start, span.end, name))
        return spans

    def _add_answer(self, answer: Answer, document: Document) -> None:
        if not answer.stretches or self._store.with_key(key := _digest(answer)):
            return
        self.answers[key] = answer
        if own := [each for each in self._standing[answer.document] if each.kind != IMPORT]:
            standing = {
                piece
                for piece in add_up([answer, *own])
                if piece.label
                and any(a < piece.end and piece.start < b for a, b in answer.stretches)
            }
            if standing != set(answer.spans):
                self.repairs.note(
                    "documents that differ from answers given on the page; the answers stand",
                    document.place,
                )

    def _add_class(self, number: int, row: Document, label: str | None, file_key: str) -> None:
        """A class that differs from the project's is a correction, unless it is out of date."""
        whole = (0, len(self.documents[number].text))
        answer = Answer(IMPORT, number, whole, [whole], [Piece(*whole, label)])
        is_exported = EXPORTED in row.extra
        was_given = number in self._classes or (number, label) in self._earlier_classes
        if is_exported and was_given and str(row.extra[EXPORTED]).strip() == label:
            return  # Nobody has edited this row since the export.
        if number not in self._classes:
            self._add_answer(answer, row)
        elif label == self._classes[number][0].label:
            return
        elif not is_exported and (number, label) in self._earlier_classes:
            self.repairs.note(
                "rows whose class has been changed in the project since; the change stands",
                row.place,
            )
        elif not self._store.with_key(key := _digest([answer, file_key])):
            self.answers[key] = answer._replace(kind=EDIT)
            self.repairs.note("classes that were corrected", row.place)

    def add(self, found: Sequence[Document]) -> None:
        """Add the documents of one file or folder."""
        found, classes = self._with_text(found), self._project.has_classes
        # A sheet's corrections are taken once, however often it is imported.
        file_key = _digest([(each.spans, str(each.extra)) for each in found]) if classes else ""
        for number, document in zip(self._place(found), found, strict=True):
            if document.spans is None:
                continue
            spans = self._spans(document)
            if is_guessed(document):
                end = len(self.documents[number].text)
                self.guesses[number] = [span._replace(end=min(span.end, end)) for span in spans]
            elif classes:
                self._add_class(number, document, spans[0].label, file_key)
            else:
                self._add_answer(_answer(number, document, spans), document)


def import_files(
    store: Store,
    paths: Iterable[PathLike],
    reading: Reading,
    tokeniser: Tokeniser,
    keep_going: bool = False,
    folder: str = "",
) -> Imported:
    """A text or an annotation that the project has already is passed over.

    With `keep_going`, so is a file that cannot be read, with a note. `folder` is the start of the
    paths that is no part of the files' names, as for uploads.
    """
    project, notes, read = store.project, list[str](), list[tuple[PathLike, list[Document]]]()
    found = _Import(store, tokeniser, folder)
    for path in paths:
        try:
            documents = list(_read(path, reading, project.has_classes, found.repairs, notes))
        except InputError as error:
            if not keep_going:
                raise
            notes.append(str(error))
            continue
        read.append((path, _with_guesses_marked(documents)))
    if not project.has_classes:
        _mark_unopened([own for path, own in read if not is_project(path)], found.repairs)
    for _, documents in read:
        found.add(documents)
    names = [os.path.basename(os.path.abspath(path)) for path, _ in read]
    every, new = found.documents, found.documents[len(project.documents) :]
    require_small_pool(len(every) if project.has_classes else sum(_sizes(every, tokeniser)))
    rules = parse_rules((quote(line), line) for line in project.rule_lines(of_words=False))
    Matcher(rules).require_quick_on([each.text for each in new])
    store.take_in(new, found.guesses, found.answers, found.types, names)
    notes = [note.replace(folder, "") for note in (*notes, *found.repairs.messages())]
    return Imported(len(new), len(found.answers), len(found.guesses), notes)
