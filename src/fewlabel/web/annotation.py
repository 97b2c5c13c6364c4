"""The routes of the page that `fewlabel annotate` serves.

Every route under /api is a POST, so that no text from a document ever appears in a URL.
"""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from fewlabel.formats.reading import Reading
from fewlabel.project import exporting
from fewlabel.project.answer_checks import has_stamp, saved_answer
from fewlabel.project.curve import Curve
from fewlabel.project.session import Session
from fewlabel.project.store import ConflictError, NotSavedError
from fewlabel.runtime.errors import InputError, require_choice
from fewlabel.text.judgements import IMPORT, Answer, Piece
from fewlabel.web.annotation_messages import (
    AnswerRequest,
    AskRequest,
    DocumentRequest,
    EmptyRequest,
    IdRequest,
    LineRequest,
    ListRequest,
    UndoImportRequest,
    UndoRequest,
)
from fewlabel.web.app import make_app, parse, reply
from fewlabel.web.guard import Guard
from fewlabel.web.uploads import unpack_upload
from fewlabel.web.views import View, lists, passages
from fewlabel.web.views.progress import curve_view, progress_view

MAX_BYTES, MAX_UPLOAD_BYTES = 2_000_000, 200_000_000
PROJECT_HEADER = "Fewlabel-Project"  # The page sends back the `project` that `progress` gave it.


class StaleError(InputError):
    """The request comes from a page that shows another project, or a document since removed."""


def annotation_app(session: Session, curve: Curve, token: str, local: bool) -> ASGIApp:
    """Return the web application. `local` says that it listens only on a loopback address."""
    app = make_app("annotate.html", {ConflictError: 409, StaleError: 412, NotSavedError: 507})

    def require_same_project(request: Request) -> None:
        if request.headers.get(PROJECT_HEADER) not in (None, session.store.identity):
            raise StaleError("another project is open at this address now; reload the page")

    def route(kind: Any, locked: bool = True) -> Callable[[Callable[[Any], Any]], None]:
        """Add a handler at /api/ plus its name. It runs in a thread, on a body of type `kind`."""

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

    @route(EmptyRequest)
    def progress(_body: EmptyRequest) -> View:
        return progress_view(session) | {"curve": curve_view(curve)}

    @route(AskRequest)
    def ask(body: AskRequest) -> View:
        for draft in body.drafts:
            if has_stamp(session.project, draft.document, draft.stamp):
                unsaved = Answer(draft.kind, draft.document, draft.asked)
                if question := session.ask_again(body.who, unsaved):
                    return passages.question_view(session, question)
        return passages.question_view(session, session.ask(body.who, body.check))

    @route(AnswerRequest)
    def answer(body: AnswerRequest) -> View:
        if body.kind == IMPORT:
            raise InputError("an answer cannot have the kind import; upload a file instead")
        if body.stamp and not has_stamp(session.project, body.document, body.stamp):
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
        # If someone else gave the same answer first, this tab must not undo it.
        return {"id": saved.id, "own": saved.who == body.who}

    @route(UndoRequest)
    def undo(body: UndoRequest) -> View:
        undone = saved_answer(session.project, body.id)
        row = lists.answer_row(session.project, undone)
        row |= {"stretches": undone.stretches, "spans": undone.spans}
        question = session.undo(body.id, body.who, body.restore)
        return passages.question_view(session, question) | {"undone": row}

    @route(IdRequest)
    def reopen(body: IdRequest) -> View:
        return passages.answer_view(session, saved_answer(session.project, body.id))

    @route(ListRequest)
    def history(body: ListRequest) -> View:
        return lists.history_view(session, body.query, body.skip)

    @route(ListRequest)
    def documents(body: ListRequest) -> View:
        return lists.documents_view(session, body.query, body.skip)

    @route(DocumentRequest)
    def document(body: DocumentRequest) -> View:
        return passages.document_view(session, body.document, body.page, body.at)

    @route(EmptyRequest)
    def rules(_body: EmptyRequest) -> View:
        return lists.rules_view(session)

    @route(LineRequest, locked=False)
    def hits(body: LineRequest) -> View:
        return lists.hits_view(session, body.text)

    @route(LineRequest, locked=False)
    def add_rule(body: LineRequest) -> None:
        session.change_rules([], [body.text.strip()])

    @route(IdRequest, locked=False)
    def remove_rule(body: IdRequest) -> None:
        session.change_rules([body.id], [])

    @route(LineRequest, locked=False)
    def add_type(body: LineRequest) -> None:
        session.add_type(body.text)

    @route(UndoImportRequest, locked=False)
    def undo_import(body: UndoImportRequest) -> None:
        session.undo_import(body.key)

    @route(LineRequest, locked=False)
    def export(body: LineRequest) -> Response:
        require_choice("the export", body.text, exporting.export_names(session.project))
        with session.store.scratch() as folder:
            exporting.export(session, path := Path(folder, body.text))
            return Response(path.read_bytes(), media_type="application/octet-stream")

    def import_upload(body: bytes) -> Response:
        with session.store.scratch() as folder:
            paths = unpack_upload(body, folder)
            return reply(session.import_files(paths, Reading(), folder + os.sep)._asdict())

    async def upload(request: Request) -> Response:
        body = await request.body()  # A browser reads no reply until it has sent the whole body.
        require_same_project(request)
        return await run_in_threadpool(import_upload, body)

    app.add_route("/api/upload", upload, ["POST"])
    return Guard(
        app,
        token,
        local,
        is_public=lambda path: not path.startswith("/api/"),
        max_bytes=lambda path: MAX_UPLOAD_BYTES if path == "/api/upload" else MAX_BYTES,
    )
