"""A project's data and model, as files."""

import bisect
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from fewlabel.active.pool import FINE
from fewlabel.classify.training import train_classifier
from fewlabel.crf.decoding import Decoding
from fewlabel.formats.annotations.project import Project, with_pages
from fewlabel.formats.conversion import write
from fewlabel.formats.texts import text_of, write_texts
from fewlabel.project.class_rows import EXPORTED
from fewlabel.project.session import Session, State
from fewlabel.runtime.arrays import I32
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.files import write_all
from fewlabel.text.documents import Document, Span
from fewlabel.text.judgements import Piece, spans_in
from fewlabel.text.spans import find_spans
from fewlabel.text.tokens import split
from fewlabel.training.data import LocalBackend
from fewlabel.training.inputs import gather_inputs
from fewlabel.training.train import train

SPAN_FILES = (
    "annotations.jsonl",
    "annotations.tsv",
    "annotations.xlsx",
    "entities.xlsx",
    "project.rules",
    "project.model",
)
CLASS_FILES = (
    "annotations.jsonl",
    "annotations.xlsx",
    "predictions.xlsx",
    "project.rules",
    "project.model",
)


def _write_rows(records: list[dict[str, Any]], path: Path) -> None:
    if path.suffix == ".xlsx":
        records = [record | {EXPORTED: record["label"]} for record in records]
    write_texts([records], path)


def _export_classes(session: Session, project: Project, path: Path) -> None:
    texts = [text_of(document, None) for document in project.annotated()]
    if path.stem == "annotations":
        rows = [{"id": t.id, "text": t.text, **t.extra, "label": t.label} for t in texts]
        _write_rows(rows, path)
        return
    if not project.answers and not project.rules:
        raise InputError("there is nothing to learn from yet; give some texts a class first")
    model = train_classifier(
        texts,
        rules=project.rules_text(),
        encoder=session.options.encoder,
        seed=session.options.seed,
    )
    if path.suffix == ".model":
        model.save(path)
        return
    records = [record for batch in model.records(texts) for record in batch]
    for record, text in zip(records, texts, strict=True):
        record |= {"label": text.label, "score": None} if text.label else {}
    _write_rows(records, path)


def export(session: Session, path: Path) -> None:
    """Its name is one of SPAN_FILES or CLASS_FILES."""
    with session.lock:
        project, state = session.project.snapshot(), session.state
        label_ids = state.loop.label_ids.copy() if state else None
    if path.suffix == ".rules":
        write_all((f"{line}\n".encode() for line in project.rule_lines()), path)
    elif project.has_classes:
        _export_classes(session, project, path)
    elif path.stem == "annotations":
        write(project.annotated(), path)
    elif (
        state is None
        or label_ids is None
        or not project.types
        or not (project.answers or project.rules)
    ):
        raise InputError("there is nothing to learn from yet; answer some questions first")
    elif path.suffix == ".model":
        options = replace(session.options.training, data=session.store.folder)
        train(gather_inputs(options), LocalBackend()).save(path)
    else:
        write(_completed(project, state, label_ids), path)


def _is_unjudged(pieces: list[Piece], start: int, end: int) -> bool:
    after = bisect.bisect_right(pieces, start, key=lambda piece: piece.end)
    return after == len(pieces) or end <= pieces[after].start


def _completed(project: Project, state: State, label_ids: I32) -> Iterator[Document]:
    """Each document with the answers' spans as given, and the model's where nobody has judged."""
    workspace, loop, _ = state
    model, segments = loop.trained_on(label_ids, loop.rules, FINE), workspace.segments
    decoding = Decoding(
        model, loop.pool.batch, loop.pool.tokens.place, loop.masks._replace(ids=label_ids)
    )
    events = model.span_windows
    spans = find_spans(events.tags, decoding.best_paths().labels[0], decoding.bounds)
    columns = (
        segments.starts[spans.starts],
        segments.ends[spans.ends - 1],
        spans.types,
        decoding.span_probabilities(spans, events),
    )
    rows = list(zip(*(each.tolist() for each in columns), strict=True))
    by_document = dict(enumerate(split(rows, spans.starts.searchsorted(segments.documents))))
    known = project.pieces()
    for number, document in enumerate(project.documents):
        pieces = known.get(number, [])
        found = spans_in(document.text, pieces) + [
            Span(a, b, events.tags.type_names[k], document.text[a:b], score)
            for a, b, k, score in by_document.get(number, ())
            if _is_unjudged(pieces, a, b)
        ]
        yield replace(document, spans=with_pages(document, sorted(found)))
