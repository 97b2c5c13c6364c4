"""A project's data and model, as files."""

from dataclasses import replace
from pathlib import Path

from fewlabel.active.session import Session
from fewlabel.classify.training import train_classifier
from fewlabel.crf.extraction import Extractor
from fewlabel.features.rule_syntax import NOTHING
from fewlabel.formats.conversion import write
from fewlabel.formats.project import Project
from fewlabel.formats.texts import text_of, write_texts
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.files import write_all
from fewlabel.runtime.threads import thread_count
from fewlabel.text.documents import Document, Span
from fewlabel.text.judgements import gaps_in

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


def _export_classes(session: Session, project: Project, path: Path) -> None:
    texts = [text_of(document, None) for document in project.annotated()]
    if path.stem == "annotations":
        write_texts(
            [
                [
                    {"id": each.id, "text": each.text, **each.extra, "label": each.label}
                    for each in texts
                ]
            ],
            path,
        )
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
        record |= {"label": record.pop("given"), "score": None} if text.label else {}
    write_texts([records], path)


def export(session: Session, path: Path) -> None:
    """Its name is one of SPAN_FILES or CLASS_FILES."""
    with session.lock:
        project, state = session.project.snapshot(), session.state
        said = state.loop.said.copy() if state else None
    if path.suffix == ".rules":
        write_all((f"{line}\n".encode() for line in project.rule_lines()), path)
    elif project.has_classes:
        _export_classes(session, project, path)
    elif path.stem == "annotations":
        write(project.annotated(), path)
    elif (
        state is None or said is None or not project.types or not (project.answers or project.rules)
    ):
        raise InputError("there is nothing to learn from yet; answer some questions first")
    elif path.suffix == ".model":
        state.loop.export(said).save(path)
    else:
        extractor = Extractor.of(state.loop.export(said).parameters, corrected=True)
        write(
            extractor.stream(
                map(_fixed, project.annotated()), thread_count(session.options.threads)
            ),
            path,
        )


def _fixed(document: Document) -> Document:
    """With all that is known as fixed spans, so that the model only fills in the rest."""
    if document.spans is None:
        return document
    judged = [*document.unknown, *document.spans]
    outside = [Span(start, end, NOTHING) for start, end in gaps_in(document.text, judged)]
    return replace(document, spans=[*document.spans, *outside])
