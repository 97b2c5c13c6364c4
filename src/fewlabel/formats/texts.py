"""Data for text classification: reading texts with their classes, and writing predictions."""

import functools
import itertools
import math
import numbers
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fewlabel.formats import detect
from fewlabel.formats.annotations import trec
from fewlabel.formats.annotations.json_lines import encoded, json_records
from fewlabel.formats.annotations.records import RecordReader
from fewlabel.formats.arguments import is_missing
from fewlabel.formats.files import read_documents
from fewlabel.formats.headers import plain_name
from fewlabel.formats.pieces import whole_lines
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import STANDARD_INPUT, name_of, read_utf8
from fewlabel.formats.tables import sheets
from fewlabel.runtime.errors import InputError, quote
from fewlabel.runtime.files import PathLike, is_standard_output, require_writable, write_all
from fewlabel.text.documents import Document, Repairs

_LABEL_NAMES = (
    "label",
    "labels",
    "class",
    "category",
    "nhãn",
    "lớp",
    "loại",
    "标签",
    "类别",
    "分类",
    "问题分类",
    "问题类别",
    "问题类型",
    "类型",
)

type Class = str | int | float | bool


class Text(NamedTuple):
    """A text to classify, with its class if it has one, and where it came from."""

    text: str
    label: str | None = None
    id: Any = None
    extra: Mapping[str, Any] = frozendict()  # Other keys or columns, passed on as they are.
    file: str | None = None
    row: int | None = None
    value: Class | None = None  # The class, if it is a number or a boolean; `label` is its name.

    @property
    def given(self) -> Class | None:
        """The class as the user gave it, which may be a number or a boolean."""
        return self.label if self.value is None or self.label is None else self.value

    def with_class(self, label: Any) -> Text:
        value = _class_value(label, self)
        name = None if value is None else class_string(value)
        non_string = None if isinstance(value, str) else value
        return Text(self.text, name, self.id, self.extra, self.file, self.row, non_string)

    @property
    def place(self) -> str:
        return Document("", self.id, file=self.file, row=self.row).place


@functools.lru_cache(maxsize=1024)
def _label_key(keys: tuple[Any, ...], label_column: str | None) -> Any:
    """Return the key that holds the class: the one named, or else one with a usual name."""
    names = {plain_name(str(key)): key for key in keys}
    return next(
        (
            names[name]
            for name in ([plain_name(label_column)] if label_column else _LABEL_NAMES)
            if name in names
        ),
        None,
    )


def _class_value(label: Any, text: Text) -> Class | None:
    """Return a class as a plain Python value, or None for a blank."""
    if isinstance(label, list) and len(label) <= 1:
        label = label[0] if label else None
    if isinstance(label, str):
        return (
            str(label if label.isascii() else unicodedata.normalize("NFC", label)).strip() or None
        )
    if is_missing(label):
        return None
    if isinstance(label, bool | np.bool_):
        return bool(label)
    if isinstance(label, numbers.Integral):
        return int(label)
    if isinstance(label, numbers.Real) and math.isfinite(label):
        return float(label)
    raise InputError(
        f"{text.place}: the label is {quote(str(label))}; give each text one class, or none"
    )


def class_string(value: Class) -> str:
    """Return a class's name in rules and tables. 4.0 is 4, as data frames confuse the two."""
    return value if isinstance(value, str) else str(value).removesuffix(".0")


def class_name(label: Any, text: Text) -> str | None:
    """Return the name of the class in one of a text's cells, or None for a blank."""
    return text.with_class(label).label


def _with_label(text: Text, label_column: str | None) -> Text:
    """Return the text with its class moved from `extra` to `label`."""
    if (key := _label_key(tuple(text.extra), label_column)) is None:
        return text
    extra = dict(text.extra)
    label = extra.pop(key)
    return Text(text.text, None, text.id, extra, text.file, text.row).with_class(label)


def is_prediction(text: Text) -> bool:
    """Return whether `classify predict` wrote this row, and nobody has cleared its score."""
    return "given" in text.extra and text.extra.get("score") not in (None, "")


def settled(text: Text) -> Text:
    """Return a row of predictions with a person's class, if any, in place of the model's."""
    if "given" not in text.extra:
        return text
    checked = text.with_class(text.extra["given"])
    if checked.label is None and not is_prediction(text):
        checked = text
    extra = {k: v for k, v in text.extra.items() if k not in ("given", "score")}
    return checked._replace(extra=extra)


def text_of(document: Document, label_column: str | None) -> Text:
    """Return a document as a text, with its class taken from its other keys or columns."""
    extra = dict(document.extra)
    if isinstance(extra.get("meta"), dict) and document.row:  # A table's other columns.
        extra |= extra.pop("meta")
    return _with_label(
        Text(document.text, None, document.id, extra, document.file, document.row), label_column
    )


def _has_only_a_class(record: dict[str, Any], reading: Reading) -> bool:
    return set(record) - {"id"} == {_label_key(tuple(record), reading.label_column)}


def _read_records(path: PathLike, reading: Reading) -> Iterator[Text]:
    name, reader = name_of(path), RecordReader(reading, Repairs(), annotations=False)
    stem, key = os.path.basename(name), reading.text_column or "text"
    for row, record in json_records(path, reading):
        if isinstance(record, InputError):
            raise record
        # The general reader takes a record's only string for its text, but that may be its class.
        if type(record) is dict and (
            isinstance(record.get(key, 0), str | None) or _has_only_a_class(record, reading)
        ):
            text, text_id = record.pop(key, None) or "", record.pop("id", None)
            yield _with_label(
                Text(
                    text, None, f"{stem}:{row}" if text_id is None else text_id, record, name, row
                ),
                reading.label_column,
            )
            continue
        try:
            yield text_of(reader.read(record, name, row, f"{stem}:{row}"), reading.label_column)
        except AttributeError, KeyError, TypeError:
            raise InputError(
                f'{name}:{row}: this record is in no known form; write {{"text": "…"}}'
            ) from None


def _read_lines(path: PathLike, reading: Reading) -> Iterator[Text]:
    """Yield a text for each line, unless the first lines show a file of JSON or a table."""
    name = name_of(path)
    numbered = enumerate(whole_lines(read_utf8(path, reading.encoding), name), 1)
    lines = ((row, line.strip(" \r\n")) for row, line in numbered if not line.isspace())
    head, stem = list(itertools.islice(lines, 1 if path == "-" else 20)), os.path.basename(name)
    format = reading.format
    if format == "auto" and head:
        start = detect.FileStart([line for _, line in head])
        recognised = detect.format_by_content(start, "classes")
        format = recognised.name if recognised else "lines"
        if recognised and recognised.layout != "lines":
            if path == STANDARD_INPUT:
                raise InputError(
                    f"{name}: found {format}; pass --format {format}, or --format lines for bare "
                    "texts"
                )
            yield from read_texts([path], replace(reading, format=format))
            return
    for row, line in itertools.chain(head, lines):
        if format == "trec" and (match := trec.LINE.match(line)):
            extra = {"label": match[1], "fine": f"{match[1]}:{match[2]}"}
            yield _with_label(
                Text(match[3], None, f"{stem}:{row}", extra, name, row), reading.label_column
            )
        else:
            yield Text(line, None, f"{stem}:{row}", {}, name, row)


def read_texts(paths: Iterable[PathLike], reading: Reading) -> Iterator[Text]:
    """Yield the texts in files and folders.

    A row, a record or a line is one text. So is a Word or PDF file, or a text file in a folder.
    """
    detect.require_format(reading.format, "classes")
    reading = replace(reading, classes=True)
    for path in paths:
        is_searched = reading.format == "auto" and os.path.isdir(path)
        layout = None if is_searched else detect.detect(path, reading, "classes").layout
        if layout == "json":
            yield from _read_records(path, reading)
        elif layout == "lines":
            yield from _read_lines(path, reading)
        else:
            for document in read_documents([path], reading, Repairs(), annotations=False):
                yield text_of(document, reading.label_column)


def output_format(path: PathLike | None) -> detect.Format:
    """Return the format in which to write texts to `path`. Call it early, to refuse a bad path."""
    format = detect.output_format(path, "writing classes")
    if path is not None and not is_standard_output(path):
        require_writable(path)
    return format


def _cell(value: Any, head: str) -> Any:
    """Return a value as a table cell. A whole number in a string becomes a number."""
    if not isinstance(value, str):
        return value if isinstance(value, int | float | None) else encoded(value).decode()
    return int(value) if head != "text" and re.fullmatch("0|[1-9][0-9]{0,10}", value) else value


def _table(records: list[dict[str, Any]]) -> sheets.Rows:
    classes = [key for key in ("label", "score", "given") if records and key in records[0]]
    heads = list(dict.fromkeys(["id", "text", *classes, *itertools.chain.from_iterable(records)]))
    yield heads
    for record in records:
        yield [_cell(record.get(head), head) for head in heads]


def write_texts(batches: Iterable[list[dict[str, Any]]], path: PathLike | None) -> None:
    """Write records of texts and their classes, as JSON Lines or as a table."""
    format, repairs = output_format(path), Repairs()
    if format.write_records:
        write_all(map(format.write_records, batches), path)
    elif format.write_table:
        rows = _table(list(itertools.chain.from_iterable(batches)))
        write_all(format.write_table(rows, "Texts", repairs), path)
    repairs.report()
