"""Importing a table of texts into a classification project: which of the project's texts each
imported row stands for, and which class the row gives it.

Every row is a document, even if its text repeats another's, so that an export gives them all back.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence

from fewlabel.formats.annotations.records import GUESSED
from fewlabel.formats.texts import Text, class_name, is_prediction, settled
from fewlabel.text.documents import Document, Span

# A column of exported sheets. It repeats `label`, so an import can tell which rows were edited.
EXPORTED = "exported_label"
_NOT_CELLS = (EXPORTED, GUESSED, "sheet")


def as_document(text: Text) -> Document:
    """Return a row as a document whose one span is its class. A model's guess has a score.

    If the row's class was emptied in an exported sheet, `spans` is empty and not None.
    """
    guess, confirmed = text.label if is_prediction(text) else None, settled(text)
    label, spans = confirmed.label, None
    if EXPORTED in text.extra:
        exported = class_name(text.extra[EXPORTED], text)
        given = class_name(text.extra.get("given"), text)
        edits = [each for each in (given, text.label) if each and each != exported]
        if edits:
            label = edits[0]
        elif exported and not text.label:
            label, spans = None, list[Span]()
    if name := label or guess:
        spans = [Span(0, len(text.text), name, score=None if label else 1)]
    return Document(text.text, text.id, spans, extra=confirmed.extra, file=text.file, row=text.row)


def _cells(row: Document) -> Hashable:
    return frozenset(
        (key, str(value))
        for key, value in row.extra.items()
        if key not in _NOT_CELLS and value not in (None, "")
    )


def _letters(text: str) -> str:
    """Return the part of a text that a spreadsheet neither truncates nor changes."""
    return "".join(filter(str.isalnum, text[:1000]))


def _keys(row: Document) -> list[Hashable]:
    """Return the keys by which a row can be matches, the most exact first."""
    row_id = str(row.id)
    return [
        ("id", row.text, row_id),
        ("sheet", _letters(row.text), row_id),
        ("cells", row.text, _cells(row)),
        ("text", row.text),
    ]


def find_rows(known: Sequence[Document], rows: Sequence[Document]) -> list[int | None]:
    """Return the index in `known` of each row of one file, or None for a new row.

    Rows match by text and id. If the file gives no ids, they match by text and other cells.
    """
    places: dict[Hashable, deque[int]] = defaultdict(deque)
    for number, row in enumerate(known):
        for key in _keys(row):
            places[key].append(number)
    wanted = []
    for row in rows:
        by_id, by_sheet, by_cells, by_text = _keys(row)
        has_id = not str(row.id).endswith(f":{row.row}") and row.row is not None
        if EXPORTED in row.extra:
            wanted.append((by_id, by_sheet))
        else:
            wanted.append((by_id, None if has_id else by_cells if _cells(row) else by_text))
    matches: list[int | None] = [None] * len(rows)
    taken = set[int]()
    for attempt in range(2):
        for k, keys in enumerate(wanted):
            candidates = places.get(keys[attempt])
            while matches[k] is None and candidates:
                if (number := candidates.popleft()) not in taken:
                    matches[k] = number
                    taken.add(number)
    return matches
