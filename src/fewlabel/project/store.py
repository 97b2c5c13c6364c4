"""Saves changes to a project's SQLite file.

Each change is committed to disk first, and only then applied to the `Project` in memory.
"""

import contextlib
import functools
import hashlib
import json
import os
import secrets
import shutil
import sqlite3
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from fewlabel.formats.annotations import project as files
from fewlabel.formats.annotations.project import ANSWER_COLUMNS, REMOVAL, SOURCE, UNDO, answer_of
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.files import PathLike
from fewlabel.text.documents import Document
from fewlabel.text.judgements import IMPORT, Answer, Piece

_LAST_IMPORT = "last_import"
_SCRATCH = ".scratch"


class LastImport(NamedTuple):
    """The record that lets the last import be undone. Older projects have only two fields."""

    first: int  # The number of the first document that the import added.
    answers: list[int]
    key: str = ""
    files: Sequence[str] = ()
    guesses: Sequence[tuple[int, list[Piece]]] = ()  # The guesses it replaced, by document.


class ConflictError(InputError):
    """The project has changed since the page showed what a request is about."""


class NotSavedError(InputError):
    """A change could not be written to disk, so the project is unchanged."""


def _make_private(folder: Path) -> None:
    """Create what a project's folder lacks, so that only its owner can read it."""
    try:
        if not files.is_project(folder):
            folder.mkdir(mode=0o700, exist_ok=True)
            folder.chmod(0o700)  # It may have been there, empty.
            (folder / files.FILE).touch(mode=0o600)
        if not (folder / "lock").exists():
            (folder / "lock").touch(mode=0o600)
    except OSError as error:
        raise InputError(
            f"{folder}: cannot write a project here ({error.strerror}); check the path and the disk"
        ) from None


def _lock_project(folder: Path) -> sqlite3.Connection:
    """Lock the project against other processes. The lock is released even after a crash."""
    lock = sqlite3.connect(folder / "lock", timeout=0, check_same_thread=False)
    try:
        lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.OperationalError:
        raise InputError(
            f"{folder}: this project is open already; use that page, in as many tabs as you like"
        ) from None
    return lock


class Store:
    """A project that is open for writing. Only one thread may use it at a time."""

    def __init__(self, path: PathLike) -> None:
        self.folder = folder = Path(path)
        if (
            folder.exists()
            and not files.is_project(folder)
            and (folder.is_file() or any(folder.iterdir()))
        ):
            raise InputError(
                f"{path} is not a project; name a new folder first, and the files to annotate "
                "after it"
            )
        _make_private(folder)
        with files.reporting_damage(os.fspath(path)):
            self._lock = _lock_project(folder)
            self.database = sqlite3.connect(
                folder / files.FILE, timeout=30, check_same_thread=False
            )
            self.database.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")
            if not self.database.execute("SELECT * FROM sqlite_master").fetchone():
                self.database.executescript(files.SCHEMA)
            self.project = files.load_project(self.database, os.fspath(path))
        for leftover in folder.glob(f"{_SCRATCH}*"):  # Left by a server that was killed.
            shutil.rmtree(leftover, ignore_errors=True)
        if "id" not in self.project.settings:
            self.set(id=secrets.token_hex(16))

    @functools.cached_property
    def identity(self) -> str:
        """An id that survives a restart, and that differs even for a copy of the project."""
        parts = self.project.settings["id"], self.folder.resolve(), self.project.has_classes
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]

    def close(self) -> None:
        self.database.close()
        self._lock.close()

    @contextlib.contextmanager
    def _saving(self) -> Iterator[sqlite3.Connection]:
        try:
            with self.database:
                yield self.database
        except sqlite3.OperationalError as error:
            raise NotSavedError(
                f"{self.folder}: this was not saved ({error}); make room on the disk, and try again"
            ) from None

    @contextlib.contextmanager
    def scratch(self) -> Iterator[str]:
        """Yield a temporary folder inside the project, so that no text is written elsewhere."""
        try:
            with tempfile.TemporaryDirectory(dir=self.folder, prefix=_SCRATCH) as folder:
                yield folder
        except OSError as error:
            raise NotSavedError(
                f"{self.folder}: cannot write here ({error.strerror}); check the disk"
            ) from None

    def _insert_settings(self, settings: dict[str, Any]) -> None:
        rows = [(name, json.dumps(value)) for name, value in settings.items()]
        self.database.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", rows)

    def set(self, **settings: Any) -> None:
        with self._saving():
            self._insert_settings(settings)
        self.project.settings |= settings

    def _insert_types(self, names: Iterable[str]) -> dict[str, int]:
        """Insert the types that are new, and return all the project's types."""
        since = next(reversed(self.project.answers), 0)
        new = {name: since for name in names if name not in self.project.types}
        self.database.executemany("INSERT INTO types (name, since) VALUES (?, ?)", new.items())
        return self.project.types | new

    def add_types(self, names: Iterable[str]) -> None:
        with self._saving():
            types = self._insert_types(names)
        self.project.types = types

    def change_rules(self, removed: Iterable[int], added: Iterable[str], given: bool) -> None:
        with self._saving() as database:
            database.executemany("DELETE FROM rules WHERE id = ?", zip(removed))
            database.executemany(
                "INSERT INTO rules (text, given) VALUES (?, ?)", [(line, given) for line in added]
            )
        self.project.rules = files.load_rule_lines(self.database)

    def _insert(self, key: str, answer: Answer, replaces: int | None = None) -> Answer:
        answer = answer._replace(time=datetime.now(UTC).isoformat(timespec="seconds"))
        lists = map(json.dumps, (answer.asked, answer.stretches, answer.spans))
        rest = answer.word, answer.label, None, answer.who, answer.time
        row = self.database.execute(
            f"INSERT INTO answers ({ANSWER_COLUMNS}, key, replaces) VALUES ({', '.join('?' * 12)})",
            (answer.kind, answer.document, *lists, *rest, key, replaces),
        )
        return answer._replace(id=row.lastrowid or 0)

    def _find(self, column: str, value: object) -> Answer | None:
        query = f"SELECT {ANSWER_COLUMNS} FROM answers WHERE {column} = ?"
        return next(map(answer_of, self.database.execute(query, (value,))), None)

    def with_key(self, key: str) -> Answer | None:
        return self._find("key", key)

    def labels_given(self) -> Collection[tuple[int, str | None]]:
        """Return every (document, label) pair ever answered, including those changed since."""
        rows = self.database.execute(f"SELECT {ANSWER_COLUMNS} FROM answers")
        return {(each.document, span.label) for each in map(answer_of, rows) for span in each.spans}

    def add_answer(self, key: str, answer: Answer, replaces: int | None = None) -> Answer:
        with self._saving():
            answer = self._insert(key, answer, replaces)
        self.project.answers.pop(replaces or 0, None)
        self.project.answers[answer.id] = answer
        return answer

    def undo(self, answer: Answer, who: str, restore: bool) -> None:
        """Remove an answer. With `restore`, the answer that it replaced applies again."""
        query = "SELECT replaces FROM answers WHERE id = ?"
        earlier = self._find("id", self.database.execute(query, (answer.id,)).fetchone()[0])
        with self._saving():
            blank = Answer(UNDO if restore else REMOVAL, answer.document, answer.asked, who=who)
            self._insert(f"{UNDO} {answer.id}", blank, answer.id)
        del self.project.answers[answer.id]
        if restore and earlier:
            self.project.answers = dict(
                sorted({**self.project.answers, earlier.id: earlier}.items())
            )

    def _update_guesses(self, guesses: Iterable[tuple[int, list[Piece]]]) -> None:
        rows = [(json.dumps(spans), number) for number, spans in guesses]
        self.database.executemany("UPDATE documents SET guesses = ? WHERE id = ?", rows)

    def save_import(
        self,
        documents: Sequence[Document],
        guesses: dict[int, list[Piece]],
        answers: dict[str, Answer],
        types: Sequence[str],
        names: Sequence[str],
        removed: dict[str, Answer],
    ) -> None:
        """Save an import in one transaction. `documents` are new, and `names` are its files.

        `answers` are added and `removed` are taken away, each under its key.
        """
        project, dump = self.project, json.JSONEncoder(default=str).encode
        replaced = [
            (k, project.guesses.get(k, []))
            for k, spans in guesses.items()
            if k < len(project.documents) and spans != project.guesses.get(k, [])
        ]

        def extra(each: Document) -> dict[str, Any]:
            source = {SOURCE: [each.file, each.row, list(each.pages)]} if each.file else {}
            return {**each.extra, **source}

        rows = (
            (number, dump(each.id), each.text, dump(extra(each)))
            for number, each in enumerate(documents, len(project.documents))
        )
        last: dict[str, Any] = {}
        with self._saving() as database:
            all_types = self._insert_types(types)
            database.executemany("INSERT INTO documents VALUES (?, ?, ?, ?, '[]')", rows)
            self._update_guesses(guesses.items())
            saved = [self._insert(key, answer) for key, answer in answers.items()]
            removals = [
                self._insert(key, Answer(REMOVAL, old.document, old.asked), old.id)
                for key, old in removed.items()
            ]
            if documents or saved or removals or replaced:
                ids, key = [answer.id for answer in saved + removals], secrets.token_hex(8)
                last = {_LAST_IMPORT: LastImport(len(project.documents), ids, key, names, replaced)}
                self._insert_settings(last)
        project.types = all_types
        project.documents = [*project.documents, *documents]
        project.guesses |= guesses
        project.settings |= last
        project.answers |= {answer.id: answer for answer in saved}
        for old in removed.values():
            project.answers.pop(old.id, None)

    @property
    def last_import(self) -> LastImport | None:
        """The last import, or None if it was undone or a person has answered on its documents."""
        if not (fields := self.project.settings.get(_LAST_IMPORT)):
            return None
        last, answers = LastImport(*fields), self.project.answers.values()
        is_answered = any(each.kind != IMPORT and each.document >= last.first for each in answers)
        return None if is_answered else last

    def undo_import(self, key: str | None = None) -> None:
        """Delete the last import's documents and answers. If given, `key` must be that import's."""
        if (last := self.last_import) is None:
            raise InputError(
                "the last import has been answered or undone; remove its answers first"
            )
        if key not in (None, last.key):
            raise ConflictError("there has been a newer import, so nothing was undone")
        project, first, imported = self.project, last.first, last.answers
        with self._saving() as database:
            database.execute("PRAGMA secure_delete = ON")
            database.executemany(
                "DELETE FROM answers WHERE id = ? OR (replaces = ? AND stretches = '[]')",
                zip(imported, imported, strict=True),
            )
            database.execute("DELETE FROM answers WHERE document >= ?", (first,))
            database.execute("DELETE FROM documents WHERE id >= ?", (first,))
            self._update_guesses(last.guesses)
            self._insert_settings({_LAST_IMPORT: None})
        vars(project).update(vars(files.load_project(database, os.fspath(self.folder))))
