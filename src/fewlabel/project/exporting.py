"""Exports a project's annotations, predictions, rules or trained model to a file."""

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
from fewlabel.project.learner import Learner
from fewlabel.project.session import Session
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


def export_names(project: Project) -> tuple[str, ...]:
    return CLASS_FILES if project.has_classes else SPAN_FILES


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
    """Write the export that the file's name selects. That name is one of `export_names`."""
    with session.lock:
        project, learner = session.project.snapshot(), session.learner
        label_ids = learner.loop.label_ids.copy() if learner else None
    if path.suffix == ".rules":
        write_all((f"{line}\n".encode() for line in project.rule_lines()), path)
    elif project.has_classes:
        _export_classes(session, project, path)
    elif path.stem == "annotations":
        write(project.annotated(), path)
    elif (
        learner is None
        or label_ids is None
        or not project.types
        or not (project.answers or project.rules)
    ):
        raise InputError("there is nothing to learn from yet; answer some questions first")
    elif path.suffix == ".model":
        options = replace(session.options.training, data=session.store.folder)
        train(gather_inputs(options), LocalBackend()).save(path)
    else:
        write(_with_predictions(project, learner, label_ids), path)


def _is_unanswered(pieces: list[Piece], start: int, end: int) -> bool:
    after = bisect.bisect_right(pieces, start, key=lambda piece: piece.end)
    return after == len(pieces) or end <= pieces[after].start


def _with_predictions(project: Project, learner: Learner, label_ids: I32) -> Iterator[Document]:
    """Yield each document with the answers' spans, and the model's where there is no answer."""
    loop, segments = learner.loop, learner.documents.segments
    model = loop.trained_on(label_ids, loop.rules, FINE)
    decoding = Decoding(
        model, loop.pool.batch, loop.pool.tokens.place, loop.masks._replace(ids=label_ids)
    )
    windows = model.span_windows
    spans = find_spans(windows.tags, decoding.best_paths().labels[0], decoding.bounds)
    columns = (
        segments.starts[spans.starts],
        segments.ends[spans.ends - 1],
        spans.types,
        decoding.span_probabilities(spans, windows),
    )
    rows = list(zip(*(each.tolist() for each in columns), strict=True))
    by_document = dict(enumerate(split(rows, spans.starts.searchsorted(segments.documents))))
    known = project.pieces()
    for number, document in enumerate(project.documents):
        pieces = known.get(number, [])
        merged = spans_in(document.text, pieces) + [
            Span(a, b, windows.tags.type_names[k], document.text[a:b], score)
            for a, b, k, score in by_document.get(number, ())
            if _is_unanswered(pieces, a, b)
        ]
        yield replace(document, spans=with_pages(document, sorted(merged)))
