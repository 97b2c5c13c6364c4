"""Bringing documents and their annotations into a project, with guesses kept apart from answers."""

import hashlib
import json
import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewlabel.active.pool import require_small_pool
from fewlabel.active.store import Store
from fewlabel.formats.column_documents import read_columns
from fewlabel.formats.documents import read_documents
from fewlabel.formats.reading import Reading, ending_of
from fewlabel.formats.records import GUESSED, is_guessed
from fewlabel.formats.texts import is_prediction, read_texts, settled
from fewlabel.formats.unlabelled import holds_columns
from fewlabel.runtime.errors import InputError, TooBigError, quote
from fewlabel.runtime.files import PathLike
from fewlabel.text.alignment import place_spans
from fewlabel.text.documents import Document, Repairs, Span, batches
from fewlabel.text.judgements import IMPORT, Answer, Piece, gaps_in
from fewlabel.text.tokeniser import Tokeniser

MAX_TYPES = 200
_LONGEST_NAME = 80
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
        for text in read_texts([path], reading):
            guess = text.label if is_prediction(text) else None
            text = settled(text)
            label = text.label or guess
            spans = (
                [Span(0, len(text.text), label, score=None if text.label else 1)] if label else None
            )
            yield Document(
                text.text, text.id, spans, extra=text.extra, file=text.file, row=text.row
            )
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


def import_files(
    store: Store,
    paths: Iterable[PathLike],
    reading: Reading,
    tokeniser: Tokeniser,
    keep_going: bool = False,
) -> Imported:
    """A text or an annotation that the project has already is passed over.

    With `keep_going`, so is a file that cannot be read, with a note.
    """
    project, repairs, notes = store.project, Repairs(), list[str]()
    numbers = {document.text: k for k, document in enumerate(project.documents)}
    new, guesses, answers = list[Document](), dict[int, list[Piece]](), dict[str, Answer]()
    types, classes = list(project.types), project.has_classes
    for path in paths:
        try:
            found = list(_read(path, reading, classes, repairs, notes))
        except InputError as error:
            if not keep_going:
                raise
            notes.append(str(error))
            continue
        found = [
            replace(each, text=_HALF_CHARACTER.sub("\ufffd", each.text))
            for each in found
            if each.text.strip()
        ]
        sizes = [1] * len(found) if classes else _sizes(found, tokeniser)
        found = [each for each, size in zip(found, sizes, strict=True) if size]
        # Where a model found nothing there is no score, so the file's other documents must tell.
        guessed_files = {each.file for each in found if is_guessed(each)}
        guessed_files -= {each.file for each in found if each.spans and not is_guessed(each)}
        for document in found:
            if (number := numbers.setdefault(document.text, len(numbers))) == len(
                project.documents
            ) + len(new):
                extra = {
                    k: v
                    for k, v in document.extra.items()
                    if k not in (GUESSED, "tokens", "scheme", "columns")
                }
                new.append(Document(document.text, document.id, extra=extra))
            if document.spans is None:
                continue
            own = document.spans
            if not classes:
                own = [
                    each.span
                    for each in place_spans(
                        tokeniser.segment([document.text]), 0, document, repairs
                    )
                ]
            spans = [
                Piece(span.start, span.end, type_name(span.label, types, classes)) for span in own
            ]
            for span in spans:
                types += [str(span.label)] * (span.label not in types)
            if is_guessed(document) or document.file in guessed_files:
                guesses[number] = spans
            elif (answer := _answer(number, document, spans)).stretches:
                key = hashlib.sha256(json.dumps(answer).encode()).hexdigest()
                if not store.with_key(key):
                    answers[key] = answer
    require_small_pool(
        len(numbers) if classes else sum(_sizes([*project.documents, *new], tokeniser))
    )
    store.take_in(new, guesses, answers, types)
    return Imported(len(new), len(answers), len(guesses), [*notes, *repairs.messages()])
