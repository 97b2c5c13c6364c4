"""Converting between a JSON record and a document.

A record may be in fewlabel's own form, or in that of doccano, Prodigy or Label Studio.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fewlabel.formats.annotations import offsets
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import read_text
from fewlabel.runtime.errors import InputError, quote
from fewlabel.text.documents import Document, Repairs, Span, place_of

GUESSED = "guessed"  # Set on a document whose spans came from a tool's predictions.
_SPAN_KEYS = ("spans", "entities", "label", "labels", "annotations")
_RELATION_KEYS = ("relations", "relationships", "links")
_RESERVED_KEYS = ("id", "doc_id", "unknown", "rejected", "answer")


def _first_of(record: Mapping[str, Any], *keys: str) -> Any:
    for key in keys:
        if (value := record.get(key)) is not None:
            return value
    return None


def _as_integer(number: Any) -> Any:
    """Return 4.0 as 4, since data frames turn integers into floats. Leave other values alone."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _is_span_list(value: Any) -> bool:
    """Return whether a value may be a list of spans. A list of strings holds classes instead."""
    return isinstance(value, list) and not any(isinstance(each, str) for each in value)


def _looks_like_span(item: Any) -> bool:
    if isinstance(item, dict):
        has_start = any(key in item for key in ("start", "start_offset", "start_char", "begin"))
        return has_start and any(key in item for key in ("label", "labels", "type", "tag"))
    return isinstance(item, list | tuple) and list(map(type, item)) == [int, int, str]


class RecordReader:
    """Turns JSON records into documents. With `annotations` off, their spans are not read."""

    def __init__(self, reading: Reading, repairs: Repairs, annotations: bool = True) -> None:
        self._reading, self._repairs, self._annotations = reading, repairs, annotations
        self._label_names: dict[str, str] = {}
        if reading.label_map:
            try:
                listed = json.loads(read_text(reading.label_map))
                pairs = (
                    listed.items()
                    if isinstance(listed, dict)
                    else ((e["id"], e["text"]) for e in listed)
                )
                self._label_names = {str(number): str(name) for number, name in pairs}
            except json.JSONDecodeError, KeyError, TypeError:
                raise InputError(
                    f'{reading.label_map}: this is no label map; write {{"1": "PER"}}, or give '
                    "doccano's list of labels"
                ) from None

    def _span(self, item: Any, place: str) -> list[Span]:
        if isinstance(item, list | tuple) and len(item) == 3:
            item = dict(zip(("start", "end", "label"), item, strict=True))
        fields = item if isinstance(item, dict) else {}
        start, end = (
            _as_integer(_first_of(fields, side, f"{side}_offset")) for side in ("start", "end")
        )
        labels = _first_of(fields, "label", "labels", "type")
        labels = [
            self._label_names.get(str(each), each)
            for each in (labels if isinstance(labels, list) else [labels])
        ]
        if any(type(label) is int for label in labels):
            raise InputError(
                f"{place}: the label {labels[0]} is a number; give the names with --label-map FILE"
            )
        named = labels and all(isinstance(label, str) and label.strip() for label in labels)
        if not (type(start) is int and type(end) is int and named):
            raise InputError(
                f"{place}: found {quote(str(item))}; a span needs a whole start, an end and a label"
            )
        score, page, text = fields.get("score"), fields.get("page"), fields.get("text")
        score = score if isinstance(score, int | float) else None
        text, page = text if isinstance(text, str) else "", page if type(page) is int else None
        return [Span(start, end, label.strip(), text, score, page) for label in labels]

    def _spans(self, document: Document, items: Any, trusted: bool) -> list[Span]:
        place = document.place
        if not isinstance(items, list):
            raise InputError(f"{place}: found {quote(str(items))} where a list of spans should be")
        spans = [span for item in items for span in self._span(item, place)]
        return offsets.resolve(
            document.text, spans, self._reading.offsets, place, self._repairs, trusted
        )

    def _text_key(self, record: Mapping[str, Any], place: str, *likely: str) -> str:
        """Return the key of a record's text: the one named, a usual one, or its only string."""
        texts = [key for key, value in record.items() if isinstance(value, str)]
        wanted = (
            [self._reading.text_column]
            if self._reading.text_column
            else [*likely, "text", "data", "content", "question", "sentence"]
        )
        for name in wanted:
            for key in texts:
                if key.lower() == name.lower():
                    return key
        if len(texts) == 1 and texts != ["id"] and not self._reading.text_column:
            return texts[0]
        raise InputError(
            f"{place}: found no text under {quote(wanted[0])}; name its key with --text-column "
            f"(there are: {quote(', '.join(record), 100)})"
        )

    def read(self, record: Any, file: str | None, row: int | None, default_id: Any) -> Document:
        """Return a record as a document. `default_id` is used if the record has no id."""
        if isinstance(record, str):
            return Document(record, default_id, file=file, row=row)
        if not isinstance(record, dict):
            place = place_of(default_id, file, row)
            raise InputError(f'{place}: found {quote(str(record))}; write {{"text": "…"}}')
        if (document_id := _first_of(record, "id", "doc_id")) is None:
            document_id = default_id
        if isinstance(record.get("data"), dict) and "text" not in record:
            return self._label_studio(record, Document("", document_id, file=file, row=row))
        place = place_of(document_id, file, row)
        text_key = self._text_key(record, place)
        lists = [key for key in _SPAN_KEYS if _is_span_list(record.get(key))]
        extra = {k: v for k, v in record.items() if k not in (text_key, *lists, *_RESERVED_KEYS)}
        document = Document(record[text_key], document_id, extra=extra, file=file, row=row)
        if not self._annotations:
            return document
        key = next((key for key in lists if record[key]), lists[0] if lists else None)
        spans = None if key is None else self._spans(document, record[key], trusted=key == "spans")
        self._note_unused(record, key, place)
        document = self._with_judgements(replace(document, spans=spans), record)
        return self._answered(document, record) if "answer" in record else document

    def _note_unused(self, record: Mapping[str, Any], used: str | None, place: str) -> None:
        """Note annotations under any key but the one whose spans are read."""
        for key, value in record.items():
            if type(value) is not list or not value or key in (used, "tokens", *_RESERVED_KEYS):
                continue
            if key in _RELATION_KEYS:
                self._repairs.note("records with relations, which are not read", place)
            elif value != record.get(used or "") and (
                (key in _SPAN_KEYS and _is_span_list(value)) or _looks_like_span(value[0])
            ):
                kind = f"records with spans under {quote(str(key))}, which are not read"
                self._repairs.note(kind, place)

    def _with_judgements(self, document: Document, record: Mapping[str, Any]) -> Document:
        """Return the document with the record's unknown stretches and rejected spans."""
        if listed := record.get("unknown"):
            stretches = [[*each, "?"] if isinstance(each, list) else each for each in listed]
            document = replace(
                document, unknown=[span[:2] for span in self._spans(document, stretches, True)]
            )
        if listed := record.get("rejected"):
            document = replace(document, rejected=self._spans(document, listed, True))
        return document

    def _answered(self, document: Document, record: Mapping[str, Any]) -> Document:
        """Apply Prodigy's answer. A binary one judges the span shown, and nothing else."""
        answer, spans = record["answer"], document.spans or []
        if answer not in ("accept", "reject", "ignore"):
            return replace(document, extra={**document.extra, "answer": answer})
        if is_binary(record) and answer != "ignore":
            accepted, rejected = (spans, ()) if answer == "accept" else ([], spans)
            return replace(
                document, spans=accepted, rejected=rejected, unknown=[(0, len(document.text))]
            )
        if answer != "accept":
            self._repairs.note(
                "tasks that were rejected or ignored, taken as unlabelled", document.place
            )
        return replace(document, spans=spans if answer == "accept" else None)

    def _label_studio(self, task: Mapping[str, Any], blank: Document) -> Document:
        """Return a Label Studio task as a document, by filling in `blank`."""
        place = blank.place
        done = [
            each
            for each in _first_of(task, "annotations", "completions") or []
            if not each.get("was_cancelled")
        ]
        if len(done) > 1 and self._annotations:
            self._repairs.note(
                "tasks with several annotations; the ground truth or the last is used", place
            )
        guesses = [each for each in task.get("predictions") or [] if isinstance(each, dict)]
        chosen = [*guesses, *sorted(done, key=lambda each: bool(each.get("ground_truth")))][-1:]
        results = [result for each in chosen for result in each.get("result") or []]
        regions = [result for result in results if result.get("type", "labels") == "labels"]
        targets = [each["to_name"] for each in regions if each.get("to_name") in task["data"]]
        key = self._text_key(
            task["data"], place, *(str(each.get("to_name")) for each in regions[:1])
        )
        extra = {k: v for k, v in task["data"].items() if k != key and k not in _RESERVED_KEYS}
        document_id = task["data"].get("id", blank.id)
        document = replace(blank, id=document_id, text=task["data"][key], extra=extra)
        if self._annotations:
            document = self._with_judgements(document, task["data"])
        if self._reading.classes and done:
            choices = [each for result in results for each in result["value"].get("choices", ())]
            return replace(document, extra={**extra, "label": choices})
        if self._annotations and task.get("drafts") and not done:
            self._repairs.note("tasks with only a draft, which is not read", place)
        if not (chosen and self._annotations):
            return document
        if len(regions) < len(results):
            self._repairs.note("tasks with results that are not spans, which were left out", place)
        if key in targets and len(set(targets)) > 1:
            self._repairs.note("tasks with spans in a second text, which were left out", place)
            regions = [each for each in regions if each.get("to_name") == key]
        items = [{**region["value"], "score": region.get("score")} for region in regions]
        spans = self._spans(document, items, trusted=False)
        return replace(
            document,
            spans=spans,
            extra=extra if done else {**extra, GUESSED: True},
        )


def is_binary(record: Any) -> bool:
    """Return whether a record is a Prodigy answer of yes or no about one span."""
    return isinstance(record, dict) and bool(
        record.get("_is_binary") or record.get("_view_id") == "ner"
    )


def _span_record(span: Span) -> dict[str, Any]:
    record = {"start": span.start, "end": span.end, "label": span.label, "text": span.text}
    if span.score is not None:
        record["score"] = (span.score * 1e4 + 0.5) // 1 / 1e4  # `round` is slow at this.
    if span.page is not None:
        record["page"] = span.page
    return record


def fewlabel_record(document: Document) -> dict[str, Any]:
    """Return a document as a record of fewlabel's own JSON Lines."""
    record = {"id": document.id, **document.extra, "text": document.text}
    if document.spans is not None:
        record["spans"] = list(map(_span_record, document.spans))
    if document.unknown:
        record["unknown"] = document.unknown
    if document.rejected:
        record["rejected"] = list(map(_span_record, document.rejected))
    return record


def doccano_record(document: Document) -> dict[str, Any]:
    record = fewlabel_record(document)
    if record.pop("spans", None) is not None:
        record["label"] = [list(span[:3]) for span in document.spans or ()]
    return record


def prodigy_record(document: Document) -> dict[str, Any]:
    record = fewlabel_record(document)
    if document.spans is not None and not is_guessed(document):
        record["answer"] = "accept"
    if record.get("tokens") and not isinstance(record["tokens"][0], dict):
        record["tokens"] = [
            {"text": document.text[start:end], "start": start, "end": end, "id": k}
            for k, (start, end) in enumerate(record["tokens"])
        ]
    return record


def is_guessed(document: Document) -> bool:
    """Return whether a document's spans came from a model, and not from a person."""
    return bool(document.extra.get(GUESSED)) or any(
        span.score is not None for span in document.spans or ()
    )


def label_studio_record(document: Document) -> dict[str, Any]:
    """Return a Label Studio task. A model's spans are predictions, so they count as unfinished."""
    data = {k: v for k, v in fewlabel_record(document).items() if k not in ("spans", GUESSED)}
    if document.spans is None:
        return {"data": data}
    results = [
        {
            "from_name": "label",
            "to_name": "text",
            "type": "labels",
            "value": {"start": s.start, "end": s.end, "text": s.text, "labels": [s.label]},
            **({} if s.score is None else {"score": round(s.score, 4)}),
        }
        for s in document.spans
    ]
    return {
        "data": data,
        "predictions" if is_guessed(document) else "annotations": [{"result": results}],
    }
