"""Changing a project. Each change is on the disk before it is in memory, or acknowledged."""

import contextlib
import json
import os
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fewlabel.formats import project as files
from fewlabel.formats.project import ANSWER_COLUMNS, REMOVAL, UNDO, answer_of
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.files import PathLike
from fewlabel.text.documents import Document
from fewlabel.text.judgements import IMPORT, Answer, Piece

_LAST_IMPORT = "last_import"  # Its first document, and its answers.


class NotSavedError(InputError):
    """The disk refused a change, and the project is as it was."""


def _claim(folder: Path) -> sqlite3.Connection:
    """A lock that the system lifts however the program ends."""
    lock = sqlite3.connect(folder / "lock", timeout=0, check_same_thread=False)
    try:
        lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.OperationalError:
        raise InputError(
            f"{folder}: this project is open already; use that page, in as many tabs as you like"
        ) from None
    return lock


class Store:
    """For one thread at a time."""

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
        folder.mkdir(mode=0o700, exist_ok=True)
        if not files.is_project(folder):
            (folder / files.FILE).touch(mode=0o600)
        with files.reporting_damage(os.fspath(path)):
            self._lock = _claim(folder)
            self.database = sqlite3.connect(
                folder / files.FILE, timeout=30, check_same_thread=False
            )
            self.database.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")
            if not self.database.execute("SELECT * FROM sqlite_master").fetchone():
                self.database.executescript(files.SCHEMA)
            self.project = files.load_project(self.database, os.fspath(path))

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
        """A folder inside the project, where the text is already."""
        try:
            with tempfile.TemporaryDirectory(dir=self.folder, prefix=".scratch") as folder:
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
        """Gives all the types."""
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

    def add_answer(self, key: str, answer: Answer, replaces: int | None = None) -> Answer:
        with self._saving():
            answer = self._insert(key, answer, replaces)
        self.project.answers.pop(replaces or 0, None)
        self.project.answers[answer.id] = answer
        return answer

    def undo(self, answer: Answer, who: str, restore: bool) -> None:
        """With `restore`, the answer that this one changed stands again."""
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

    def take_in(
        self,
        documents: Sequence[Document],
        guesses: dict[int, list[Piece]],
        answers: dict[str, Answer],
        types: Sequence[str],
    ) -> None:
        """All of an import, or none. The documents are new; the answers are by their keys."""
        project, dump = self.project, json.JSONEncoder(default=str).encode
        rows = (
            (number, dump(each.id), each.text, dump(each.extra))
            for number, each in enumerate(documents, len(project.documents))
        )
        last: dict[str, Any] = {}
        with self._saving() as database:
            all_types = self._insert_types(types)
            database.executemany("INSERT INTO documents VALUES (?, ?, ?, ?, '[]')", rows)
            database.executemany(
                "UPDATE documents SET guesses = ? WHERE id = ?",
                [(dump(own), k) for k, own in guesses.items()],
            )
            saved = [self._insert(key, answer) for key, answer in answers.items()]
            if documents or saved:
                last = {_LAST_IMPORT: [len(project.documents), [answer.id for answer in saved]]}
                self._insert_settings(last)
        project.types = all_types
        project.documents = [*project.documents, *documents]
        project.guesses |= guesses
        project.settings |= last
        project.answers |= {answer.id: answer for answer in saved}

    @property
    def can_undo_import(self) -> bool:
        """Not once a person's answer stands on its documents."""
        last: Any = self.project.settings.get(_LAST_IMPORT)
        answers = self.project.answers.values()
        return bool(last) and not any(
            each.kind != IMPORT and each.document >= last[0] for each in answers
        )

    def undo_import(self) -> None:
        """The only change that deletes: the text was never meant to be here."""
        if not self.can_undo_import:
            raise InputError(
                "the last import has been answered or undone; remove its answers first"
            )
        project = self.project
        first, imported = project.settings[_LAST_IMPORT]
        with self._saving() as database:
            database.execute("PRAGMA secure_delete = ON")
            database.executemany(
                "DELETE FROM answers WHERE id = ? OR (replaces = ? AND stretches = '[]')",
                zip(imported, imported, strict=True),
            )
            database.execute("DELETE FROM answers WHERE document >= ?", (first,))
            database.execute("DELETE FROM documents WHERE id >= ?", (first,))
            self._insert_settings({_LAST_IMPORT: None})
        vars(project).update(vars(files.load_project(database, os.fspath(self.folder))))
