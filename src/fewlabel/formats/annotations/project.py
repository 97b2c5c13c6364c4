"""The file format of an annotation project, and reading it.

A project is a folder with one SQLite file of documents, entity types, rules and answers. Answers
are never edited or deleted: a later row names the one that it changes or undoes in `replaces`.
"""

import bisect
import contextlib
import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fewlabel.runtime.errors import InputError
from fewlabel.runtime.files import PathLike
from fewlabel.text.documents import Document, Span
from fewlabel.text.judgements import Answer, Piece, gaps_in, merge_answers, spans_in

FILE = "project.sqlite"
VERSION = 1
APPLICATION = int.from_bytes(b"fewl")
# Two kinds of row that are not answers. Undoing a row restores the answer that it had replaced.
UNDO, REMOVAL = "undo", "removal"
SCHEMA = f"""
BEGIN;
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE types (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, since INTEGER NOT NULL);
CREATE TABLE rules (
    id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL, given INTEGER NOT NULL
);
CREATE TABLE documents (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, text TEXT NOT NULL, extra TEXT NOT NULL,
    guesses TEXT NOT NULL
);
CREATE TABLE answers (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, kind TEXT NOT NULL,
    document INTEGER NOT NULL REFERENCES documents, asked TEXT NOT NULL, stretches TEXT NOT NULL,
    spans TEXT NOT NULL, word TEXT, label TEXT, who TEXT NOT NULL, time TEXT NOT NULL,
    replaces INTEGER REFERENCES answers
);
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {VERSION};
COMMIT;
"""
SOURCE = "fewlabel:source"  # The key in `extra` of a document's file, row and page offsets.
ANSWER_COLUMNS = "kind, document, asked, stretches, spans, word, label, id, who, time"


def is_project(path: Any) -> bool:
    return isinstance(path, str | os.PathLike) and os.path.isfile(os.path.join(path, FILE))


def answer_of(row: tuple[Any, ...]) -> Answer:
    """Return the answer in a database row that has `ANSWER_COLUMNS`."""
    kind, document, asked, stretches, spans, *rest = row
    ranges = [(start, end) for start, end in json.loads(stretches)]
    return Answer(
        kind,
        document,
        tuple(json.loads(asked)),
        ranges,
        list(map(Piece._make, json.loads(spans))),
        *rest,
    )


def with_pages(document: Document, spans: Iterable[Span]) -> list[Span]:
    """Return the spans, each with the number of the page on which it starts."""
    return [
        span._replace(page=bisect.bisect_right(document.pages, span.start) or None)
        for span in spans
    ]


@dataclass
class Project:
    """The contents of a project's file, in memory."""

    settings: dict[str, Any]
    types: dict[str, int]  # For each type, the id of the last answer before it was added.
    rules: dict[int, tuple[str, bool]]  # By id: the line, and whether `--rules` gave it.
    documents: list[Document]  # An answer's `document` is an index into this list.
    guesses: dict[int, list[Piece]]  # Imported predictions, which are never trained on.
    answers: dict[int, Answer]  # The answers in force, oldest first.

    @property
    def has_classes(self) -> bool:
        return bool(self.settings.get("classes"))

    @property
    def has_labels(self) -> bool:
        return any(answer.stretches for answer in self.answers.values())

    def snapshot(self) -> Project:
        """Return a copy that later answers and guesses do not change."""
        return replace(self, answers=dict(self.answers), guesses=dict(self.guesses))

    def rule_lines(self, of_words: bool = True) -> list[str]:
        """Return the project's rules in order of priority.

        Rules written on the page come first, after the word lists from `--rules` that they may use.
        With `of_words`, the rules implied by answers about single words come last.
        """
        written, given = (
            [text for text, is_given in self.rules.values() if is_given == each]
            for each in (False, True)
        )
        words = [rule for answer in self.answers.values() if of_words and (rule := answer.rule)]
        word_lists = [line for line in given if written and line.startswith("@")]
        return [*word_lists, *written, *given, *words]

    def rules_text(self) -> str | None:
        """Return the rules as the text of a rule file, or None if there are only word lists."""
        lines = self.rule_lines()
        return "\n".join([*lines, ""]) if any(line[0] != "@" for line in lines) else None

    def pieces(self) -> dict[int, list[Piece]]:
        """Return the labelled stretches that the answers add up to, by document.

        In a project of classes, a text with no answer takes the class of an identical text.
        """
        answers = defaultdict(list)
        for answer in self.answers.values():
            answers[answer.document].append(answer)
        known = {
            number: pieces for number, rows in answers.items() if (pieces := merge_answers(rows))
        }
        if not self.has_classes:
            return known
        by_text = {self.documents[number].text: pieces for number, pieces in known.items()}
        shared = {
            k: by_text[each.text] for k, each in enumerate(self.documents) if each.text in by_text
        }
        return shared | known

    def annotated(self) -> Iterator[Document]:
        """Yield each document with the spans from its answers, or its class under `label`."""
        known = self.pieces()
        for number, document in enumerate(self.documents):
            pieces, text = known.get(number), document.text
            if not pieces:
                yield document
            elif self.has_classes:
                yield replace(document, extra={**document.extra, "label": pieces[0].label})
            else:
                spans = with_pages(document, spans_in(text, pieces))
                yield replace(document, spans=spans, unknown=gaps_in(text, pieces))


def load_rule_lines(database: sqlite3.Connection) -> dict[int, tuple[str, bool]]:
    rows = database.execute("SELECT id, text, given FROM rules ORDER BY id")
    return {number: (text, bool(given)) for number, text, given in rows}


def load_project(database: sqlite3.Connection, name: str) -> Project:
    rows = database.execute
    if rows("PRAGMA application_id").fetchone()[0] != APPLICATION:
        raise InputError(f"{name}: its {FILE} is not fewlabel's; choose another folder")
    if (version := rows("PRAGMA user_version").fetchone()[0]) != VERSION:
        raise InputError(
            f"{name}: this project has format version {version}, and this fewlabel reads "
            f"{VERSION}; upgrade fewlabel"
        )
    documents, guesses = list[Document](), {}
    for document_id, text, extra, guessed in rows(
        "SELECT name, text, extra, guesses FROM documents ORDER BY id"
    ):
        if guessed != "[]":
            guesses[len(documents)] = list(map(Piece._make, json.loads(guessed)))
        cells = json.loads(extra)
        file, row, pages = cells.pop(SOURCE, (None, None, ()))
        documents.append(
            Document(text, json.loads(document_id), extra=cells, file=file, row=row, pages=pages)
        )
    standing = rows(
        f"SELECT {ANSWER_COLUMNS} FROM answers WHERE kind NOT IN (:undo, :removal) AND id NOT IN "
        "(SELECT replaces FROM answers WHERE replaces IS NOT NULL AND id NOT IN "
        "(SELECT replaces FROM answers WHERE kind = :undo)) ORDER BY id",
        {"undo": UNDO, "removal": REMOVAL},
    )
    return Project(
        {key: json.loads(value) for key, value in rows("SELECT name, value FROM settings")},
        dict(rows("SELECT name, since FROM types ORDER BY id")),
        load_rule_lines(database),
        documents,
        guesses,
        {answer.id: answer for answer in map(answer_of, standing)},
    )


@contextlib.contextmanager
def reporting_damage(name: str) -> Iterator[None]:
    """Turn an error from reading a project's database into an `InputError`."""
    try:
        yield
    except (sqlite3.Error, json.JSONDecodeError) as error:
        raise InputError(
            f"{name}: cannot open this project ({error}); check the disk and the folder's "
            "permissions, or restore it from a copy"
        ) from None


def read_project(folder: PathLike) -> Project:
    """Read a project in one transaction, as the annotation page may be writing to it."""
    name = os.fspath(folder)
    with (
        reporting_damage(name),
        contextlib.closing(sqlite3.connect(Path(folder, FILE), timeout=30)) as database,
    ):
        database.execute("BEGIN")
        return load_project(database, name)
