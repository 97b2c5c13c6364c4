"""The annotation page's routes."""

import contextlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import msgspec
from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp

from fewlabel.formats.reading import Reading
from fewlabel.project import exporting
from fewlabel.project.curve import LEAST_CHECKS, Curve
from fewlabel.project.session import Session, StaleError
from fewlabel.project.store import ConflictError, NotSavedError
from fewlabel.runtime.errors import InputError, require_choice
from fewlabel.text.judgements import IMPORT, Answer, Piece
from fewlabel.web import views
from fewlabel.web.guard import Guard
from fewlabel.web.plumbing import make_app, parse, reply

MOST_BYTES, MOST_UPLOAD_BYTES = 2_000_000, 200_000_000
PROJECT_HEADER = "Fewlabel-Project"  # The page sends the `project` that `progress` gave it.

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=200)]
Number = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class Draft(msgspec.Struct):
    """A question that has marks on the page, and no answer yet."""

    kind: str
    document: Number
    stamp: str
    asked: tuple[Number, Number]


class Asking(msgspec.Struct):
    who: Name  # A tab.
    check: bool = False
    drafts: list[Draft] = []  # The first of these that is still open is asked again.


class Answering(msgspec.Struct):
    who: Name
    key: Name  # Made by the page, so that an answer that is sent again is saved once.
    seen: Number
    kind: str
    document: Number
    asked: tuple[Number, Number]
    stretches: list[tuple[Number, Number]] = []
    spans: list[tuple[Number, Number, str]] = []
    word: Name | None = None
    label: str | None = None
    replaces: Number | None = None
    stamp: str | None = None  # Of the text that was shown.


class Undoing(msgspec.Struct):
    who: Name
    id: Number
    restore: bool = True


class Text(msgspec.Struct):
    text: Annotated[str, msgspec.Meta(pattern=r"\A[ \t]*\S[^\n\r\0]*\Z", max_length=10_000)]


class Row(msgspec.Struct):
    id: Number


class Listing(msgspec.Struct):
    query: str = ""
    skip: Number = 0


class Place(msgspec.Struct):
    document: Number
    page: Number | None = None
    at: Number = 0


class Import(msgspec.Struct):
    key: str | None = None


class Nothing(msgspec.Struct):
    pass


def annotation_app(session: Session, curve: Curve, token: str, local: bool) -> ASGIApp:
    app = make_app("annotate.html", {ConflictError: 409, StaleError: 412, NotSavedError: 507})

    def require_same_project(request: Request) -> None:
        if request.headers.get(PROJECT_HEADER) not in (None, session.store.identity):
            raise StaleError("another project is open at this address now; reload the page")

    def route(kind: Any, locked: bool = True) -> Callable[[Callable[[Any], Any]], None]:
        """All are POSTs, so that no text ever stands in an address."""

        def add(handle: Callable[[Any], Any]) -> None:
            def work(body: bytes) -> Response:
                with session.lock if locked else contextlib.nullcontext():
                    result = handle(parse(body, kind))
                return result if isinstance(result, Response) else reply(result or {})

            async def endpoint(request: Request) -> Response:
                require_same_project(request)
                return await run_in_threadpool(work, await request.body())

            app.add_route(f"/api/{handle.__name__}", endpoint, ["POST"])

        return add

    @route(Nothing)
    def progress(_body: Nothing) -> views.View:
        scored = {
            "points": curve.points,
            "size": curve.size,
            "least": LEAST_CHECKS,
            "test": curve.has_test,
        }
        files = exporting.CLASS_FILES if session.project.has_classes else exporting.SPAN_FILES
        return views.progress_view(session) | {"curve": scored, "exports": files}

    @route(Asking)
    def ask(body: Asking) -> views.View:
        for draft in body.drafts:
            if session.has_text(draft.document, draft.stamp) and (
                again := session.ask_again(
                    body.who, Answer(draft.kind, draft.document, draft.asked)
                )
            ):
                return views.question_view(session, again)
        return views.question_view(session, session.ask(body.who, body.check))

    @route(Answering)
    def answer(body: Answering) -> views.View:
        if body.kind == IMPORT:
            raise InputError("imports come from files")
        if body.stamp and not session.has_text(body.document, body.stamp):
            raise StaleError("this document has been removed from the project; reload the page")
        spans = list(map(Piece._make, body.spans))
        given = Answer(
            body.kind,
            body.document,
            body.asked,
            body.stretches,
            spans,
            body.word,
            body.label,
            who=body.who,
        )
        saved = session.answer(body.key, given, body.seen, body.replaces)
        return {"id": saved.id, "own": saved.who == body.who}  # Someone may have said it first.

    @route(Undoing)
    def undo(body: Undoing) -> views.View:
        undone = session.project.answers.get(body.id)
        row = undone and views.answer_row(session.project, undone) | {
            "stretches": undone.stretches,
            "spans": undone.spans,
        }
        question = session.undo(body.id, body.who, body.restore)
        return views.question_view(session, question) | {"undone": row}

    @route(Row)
    def reopen(body: Row) -> views.View:
        if body.id not in session.project.answers:
            raise ConflictError("this answer has been changed or removed meanwhile")
        return views.answer_view(session, session.project.answers[body.id])

    @route(Listing)
    def history(body: Listing) -> views.View:
        return views.history_view(session, body.query, body.skip)

    @route(Listing)
    def documents(body: Listing) -> views.View:
        return views.documents_view(session, body.query, body.skip)

    @route(Place)
    def document(body: Place) -> views.View:
        return views.document_view(session, body.document, body.page, body.at)

    @route(Nothing)
    def rules(_body: Nothing) -> views.View:
        return views.rules_view(session)

    @route(Text, locked=False)
    def hits(body: Text) -> views.View:
        return views.hits_view(session, body.text)

    @route(Text, locked=False)
    def add_rule(body: Text) -> None:
        session.change_rules([], [body.text.strip()])

    @route(Row, locked=False)
    def remove_rule(body: Row) -> None:
        session.change_rules([body.id], [])

    @route(Text, locked=False)
    def add_type(body: Text) -> None:
        session.add_type(body.text)

    @route(Import, locked=False)
    def undo_import(body: Import) -> None:
        session.undo_import(body.key)

    @route(Text, locked=False)
    def export(body: Text) -> Response:
        require_choice(
            "the export",
            body.text,
            exporting.CLASS_FILES if session.project.has_classes else exporting.SPAN_FILES,
        )
        with session.store.scratch() as folder:
            exporting.export(session, path := Path(folder, body.text))
            return Response(path.read_bytes(), media_type="application/octet-stream")

    def take_in(body: bytes) -> Response:
        """The body is a line of JSON that lists names and sizes, and then the files' bytes."""
        head, _, data = body.partition(b"\n")
        at, paths = 0, []
        with session.store.scratch() as folder:
            for k, (name, size) in enumerate(parse(head, list[tuple[Name, Number]])):
                name = re.sub(r"[/\\\0]|^\.+$", "_", name)
                # brat's two files must lie together; two of one name must not.
                own = Path(folder, str(k) if Path(folder, name).exists() else "", name)
                own.parent.mkdir(mode=0o700, exist_ok=True)
                own.touch(mode=0o600)
                own.write_bytes(data[at : at + size])
                at += size
                paths.append(own)
            paths = [
                path
                for path in paths
                if not (path.suffix == ".ann" and path.with_suffix(".txt") in paths)
            ]
            return reply(session.import_files(paths, Reading(), folder + os.sep)._asdict())

    async def upload(request: Request) -> Response:
        body = await request.body()  # A browser sees no reply until it has sent all of it.
        require_same_project(request)
        return await run_in_threadpool(take_in, body)

    app.add_route("/api/upload", upload, ["POST"])
    return Guard(
        app,
        token,
        local,
        lambda path: not path.startswith("/api/"),
        lambda path: MOST_UPLOAD_BYTES if path == "/api/upload" else MOST_BYTES,
    )
