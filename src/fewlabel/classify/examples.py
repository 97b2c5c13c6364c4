"""Texts and their classes, from files or from Python."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from fewlabel.formats.arguments import Data, as_list, paths_and_texts
from fewlabel.formats.reading import Reading
from fewlabel.formats.records import RecordReader
from fewlabel.formats.tables import plain_name
from fewlabel.formats.texts import Text, class_name, is_prediction, read_texts, settled, text_of
from fewlabel.runtime.errors import InputError, log, quote
from fewlabel.text.documents import Document, Repairs


def read_examples(data: Data, labels: Iterable[Any] | None, reading: Reading) -> list[Text]:
    """The texts of paths, strings, records and pairs. Strings with `labels` are always texts."""
    items, found = paths_and_texts(data) if labels is None else as_list(data), list[Text]()
    if labels is not None:
        if len(given := list(labels)) != len(items):
            raise InputError(
                f"found {len(items):,} texts and {len(given):,} labels; give None for a text that "
                "has none"
            )
        items = list(zip(items, given, strict=True))
    reader = RecordReader(reading, Repairs(), annotations=False)
    for number, item in enumerate(items):
        if isinstance(item, os.PathLike):
            found += read_texts([os.fspath(item)], reading)
        elif isinstance(item, str | Text):
            found.append(Text(item, None, number) if isinstance(item, str) else item)
        elif isinstance(item, Document | dict):
            document = item if isinstance(item, Document) else reader.read(item, None, None, number)
            found.append(text_of(document, reading.label_column))
        elif isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], str):
            found.append(Text(item[0], class_name(item[1], Text("", None, number)), number))
        else:
            raise InputError(
                f"item {number} is {quote(str(item))}; give a text, or a text and its class"
            )
    if labels is None and (
        guessed := next(
            (text for text in found if is_prediction(text) and not text.extra["given"]), None
        )
    ):
        log.warning(
            f"{guessed.place}: a `label` with a `score` is a model's guess, and counts as no "
            "class; write true classes under `given`, or clear the score of each row that you have "
            "checked"
        )
    return list(map(settled, found))


def one_spelling(names: Iterable[str], preferred: Sequence[str] = ()) -> dict[str, str]:
    """For names that read the same, a preferred spelling, or else the commonest."""

    def plain(name: str) -> str:
        return plain_name(name).rstrip(".。")

    counts = Counter(names)
    spellings = {plain(name): name for name in reversed([*preferred, *dict(counts.most_common())])}
    return {name: name if name in preferred else spellings[plain(name)] for name in counts}


def require_labels(texts: Sequence[Text], reading: Reading, remedy: str = "") -> None:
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
