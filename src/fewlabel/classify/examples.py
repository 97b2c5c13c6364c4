"""Reads texts and their classes, from files or Python objects, to train or score a classifier."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fewlabel.formats.annotations.records import RecordReader
from fewlabel.formats.arguments import Data, as_text, is_missing, paths_and_texts, require_list
from fewlabel.formats.detect import reading_of_raw
from fewlabel.formats.reading import Reading
from fewlabel.formats.texts import (
    Class,
    Text,
    class_string,
    is_prediction,
    read_texts,
    settled,
    text_of,
)
from fewlabel.runtime.errors import InputError, log, quote
from fewlabel.text.class_names import class_key, is_blank
from fewlabel.text.documents import Document, Repairs


def _examples_of(item: Any, number: int, reading: Reading, reader: RecordReader) -> Iterable[Text]:
    if isinstance(item, os.PathLike):
        return read_texts([os.fspath(item)], reading)
    if isinstance(item, Text):
        return [item]
    if isinstance(item, dict):
        key = reading.text_column or "text"
        has_no_text = key in item and is_missing(item[key])
        item = reader.read({**item, key: ""} if has_no_text else item, None, None, number)
    if isinstance(item, Document):
        return [text_of(item, reading.label_column)]
    if isinstance(item, tuple | list | np.ndarray) and len(item) == 2:
        return [Text(as_text(item[0], number), None, number).with_class(item[1])]
    if isinstance(item, str | bytes) or not isinstance(item, Iterable):
        return [Text(as_text(item, number), None, number)]
    raise InputError(f"item {number} is {quote(str(item))}; give a text, or a text and its class")


def example_items(data: Data, labels: Iterable[Any] | None) -> list[Any]:
    """Return the items of `data` as a list of paths, strings, records and (text, class) pairs.

    If `labels` is given, every string is a text, and is paired with its label.
    """
    if labels is None:
        return paths_and_texts(data)
    if isinstance(data, str | os.PathLike) or isinstance(labels, str):
        raise InputError(
            "labels are a list beside a list of texts; name a file's column with label_column"
        )
    require_list(data)
    require_list(labels, "labels")
    items, given = list(data), list(labels)
    if len(given) != len(items):
        raise InputError(
            f"found {len(items):,} texts and {len(given):,} labels; give None for a text that "
            "has none"
        )
    return [
        (item.text if isinstance(item, Document) else item, label)
        for item, label in zip(items, given, strict=True)
    ]


def read_items(
    items: Sequence[Any], reading: Reading, labelled: Sequence[os.PathLike[str]] = ()
) -> list[Text]:
    """Read the texts of the items that `example_items` returned.

    When the items are unlabelled text, `labelled` lists the labelled files. Reading options such as
    `format` describe those, and apply to an item only if it is in the same form.
    """
    reader, texts = RecordReader(reading, Repairs(), annotations=False), list[Text]()
    for number, item in enumerate(items):
        item_reading = (
            reading_of_raw(item, labelled, reading) if isinstance(item, os.PathLike) else reading
        )
        texts += _examples_of(item, number, item_reading, reader)
    if guessed := next(
        (text for text in texts if is_prediction(text) and settled(text).label is None), None
    ):
        log.warning(
            f"{guessed.place}: a `label` with a `score` is a model's guess, and counts as no "
            "class; write true classes under `given`, or clear the score of each row that you have "
            "checked"
        )
    return [
        text.with_class(None) if text.label and is_blank(text.label) else text
        for text in map(settled, texts)
    ]


def read_examples(data: Data, labels: Iterable[Any] | None, reading: Reading) -> list[Text]:
    return read_items(example_items(data, labels), reading)


def class_reading(**options: Any) -> Reading:
    """Return the reading options for these keywords, and refuse those that only spans use."""
    reading = Reading(**options)
    for name in ("offsets", "label_map"):
        if getattr(reading, name) != getattr(Reading, name):
            raise InputError(f"{name} is for annotated spans, and not for classes; leave it out")
    return reading


def one_spelling(names: Iterable[str], preferred: Sequence[str] = ()) -> dict[str, str]:
    """Map each name to its class's spelling: the one in `preferred`, or else the commonest."""
    counts = Counter(names)
    ranked = [*preferred, *dict(counts.most_common())]
    spellings = {class_key(name): name for name in reversed(ranked)}
    return {name: name if name in preferred else spellings[class_key(name)] for name in counts}


def class_values(texts: Iterable[Text]) -> dict[str, Class]:
    """Map the name of each class that was given as a number or a boolean to that value."""
    return {class_string(text.value): text.value for text in texts if text.value is not None}


def in_order(names: Iterable[str], values: Mapping[str, Class]) -> list[Class]:
    """Return the named classes in their original types: numbers by size, and then strings."""
    classes = [values.get(name, name) for name in names]
    return sorted(classes, key=lambda each: (isinstance(each, str), each))


def require_labels(texts: Sequence[Text], reading: Reading, remedy: str = "") -> None:
    """Raise an error if no text has a class. `remedy` is added to the end of its message."""
    if not any(text.label for text in texts):
        where = f"{texts[0].file}: " if texts and texts[0].file else ""
        keys = ", ".join(
            dict.fromkeys(str(key) for text in texts[:1000] for key in text.extra if key != "sheet")
        )
        raise InputError(
            f"{where}found no text with a class under {quote(reading.label_column or 'label')}; "
            "name the column or key that has them with "
            f"--label-column{f' (there are: {quote(keys, 100)})' * bool(keys)}{remedy}"
        )
