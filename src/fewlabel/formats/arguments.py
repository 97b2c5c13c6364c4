"""Checking the arguments of public functions, and telling a path from a text.

Where an argument can hold either, one rule decides:

- A `Path` is a file, and a `Document` is a text.
- A string with a line break is a text.
- Any other string alone is a path.
- The one-line strings in a list are paths if every one is a file name. Otherwise all are texts.

A file name is something that exists, or one word that has an ending that we read, ends in a slash
or starts like a path. Among texts, `.`, `-` and `/` are texts.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.formats.detect import known_endings
from fewlabel.formats.source import STANDARD_INPUT
from fewlabel.runtime.errors import InputError, log, quote
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.paths import describe_path
from fewlabel.text.documents import Document

type Data = PathLike | Iterable[Any]

_OTHER_ENDINGS = (".eml", ".rules", ".template")  # Of files that are in no format of the table.
_LIKE_A_PATH = re.compile(r"(?:\.{0,2}|~|[a-z]:)[/\\]\S*|\S*[/\\]", re.IGNORECASE)
_WORD_WITH_ENDING = re.compile(r"\S+?(\.\w+)(?:\.gz)?", re.IGNORECASE)
_LIKELY_COLUMNS = (
    ("label", "label|class|categ|tag"),
    ("token", "token|word"),
    ("text", "text|content|body|sentence|question"),
)
# How many strings at each end of a list of texts are checked for being files: a system call each.
_LOOKED_UP = 1000
_HOW_TO_GIVE_TEXT = ", or if this is the text itself, end it with a line break"


def is_path(item: Any) -> bool:
    """Return whether an item is a path, in an argument where no string can be a text."""
    return isinstance(item, str | os.PathLike)


def is_missing(value: Any) -> bool:
    """Return whether a value is an empty cell of a data frame: None, NaN, NaT or pandas' NA."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    return not isinstance(value, Iterable) and bool(value != value)


def _column_names(data: Any, takes_records: bool) -> list[Any] | None:
    """Return the column names of a data frame, dict or dataset, or None for anything else."""
    if type(data) in (list, tuple):
        return None
    if isinstance(data, Mapping):  # Keys that are tuples are sequences of tokens, not column names.
        return None if any(isinstance(key, tuple) for key in data) else list(data)
    if getattr(data, "ndim", None) == 1:  # A series has its index's labels as attributes.
        return None
    if hasattr(data, "columns"):
        return list(getattr(data, "column_names", data.columns))
    if hasattr(data, "column_names") and not takes_records:  # Its rows are dicts.
        return list(data.column_names or ())
    return None


def require_list(data: Any, what: str = "texts", takes_records: bool = False) -> None:
    """Refuse a table, or a single value, where a list of `what` is expected.

    A loop over a table would silently give the names of its columns.
    """
    if (names := _column_names(data, takes_records)) is None:
        if isinstance(data, bytes | bytearray | np.generic) or not (
            isinstance(data, Iterable) or hasattr(data, "__getitem__")
        ):
            raise InputError(f"found {_described(data)} where {what} are expected; give a list")
        return
    patterns = [pattern for word, pattern in _LIKELY_COLUMNS if word in f"{what} or text"]
    likely = (name for each in patterns for name in names if re.search(each, str(name).lower()))
    best = next(likely, names[0] if names else "text")
    shown = quote(best) if isinstance(best, str) else str(best)[:60]
    raise InputError(
        f"found a {type(data).__name__} where a list of {what} is expected; pass the column that "
        f"holds them, as in data[{shown}] (it has {quote(', '.join(map(str, names[:20])), 100)})"
        + ", with the labels as the next argument; or pass a list of records"
        * takes_records
    )


def _described(value: Any) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"


def as_list(data: Data, what: str = "texts") -> list[Any]:
    """Return the items of an iterable as a list. A lone path, string or document is one item."""
    if isinstance(data, str | os.PathLike | Document):
        return [data]
    require_list(data, what, takes_records=True)
    return list(data)


def as_paths(data: Data) -> list[PathLike]:
    """Return an argument that holds one path or several as a list."""
    items = as_list(data, "paths")
    for number, item in enumerate(items):
        if not is_path(item):
            raise InputError(f"item {number} is {_described(item)}; give paths of files or folders")
    return items


def _as_document(item: Any, number: int) -> Document:
    if not isinstance(item, Document):
        raise InputError(
            f"item {number} is {_described(item)}; give documents, as `read` and `extract_files` "
            "yield them, or make each with Document(text, id, spans)"
        )
    return item


def checked_documents(documents: Iterable[Any]) -> Iterable[Document]:
    """Refuse an item that is not a `Document`: in a list at once, and in a stream when it comes."""
    require_list(documents, "documents")
    checked = (_as_document(item, number) for number, item in enumerate(documents))
    return list(checked) if isinstance(documents, Sequence) else checked


def require_one_kind(items: Sequence[Any]) -> None:
    """Refuse labelled data that starts with a document or path, and goes on with something else."""
    fits = (is_path(item) or isinstance(item, Document | dict) for item in items)
    if next(fits, False):
        for number, is_fit in enumerate(fits, 1):
            if not is_fit:
                raise InputError(
                    f"item {number} is {_described(items[number])}, but those before it are "
                    "documents or paths; remove it, or give a document in its place"
                )


def require_sequences(sequences: Iterable[Any], what: str = "tokens") -> list[Any]:
    """Return sequences as a list. Refuse a table, whether as the whole or as one sequence."""
    if isinstance(sequences, str):
        raise InputError(f"found one string; give a list of sequences of {what}")
    require_list(sequences, f"sequences of {what}")
    items = list(sequences)
    for example in {type(item): item for item in items}.values():
        if not isinstance(example, dict) and _column_names(example, False) is not None:
            require_list(example, what)
    return items


def as_text(value: Any, number: int) -> str:
    """Return item `number` of a list of texts as a string. An empty cell is an empty text."""
    if isinstance(value, str):
        return value
    if is_missing(value):
        return ""
    remedy = "decode it" if isinstance(value, bytes | bytearray) else "give strings"
    raise InputError(f"text {number} is {_described(value)}; {remedy}")


def texts_and_gaps(texts: Iterable[Any]) -> tuple[list[str], list[int]]:
    """Return an argument that holds only texts as strings, and the positions of empty cells."""
    if isinstance(texts, str):
        raise InputError("found one string; give a list of them")
    require_list(texts)
    items = list(texts)
    if set(map(type, items)) <= {str}:
        return items, []
    strings = [as_text(item, k) for k, item in enumerate(items)]
    return strings, [k for k, item in enumerate(items) if not isinstance(item, str)]


def _exists(name: str) -> bool:
    return name == STANDARD_INPUT or os.path.lexists(name)


def _looks_like_path(name: str) -> bool:
    if len(name) > 4096:
        return False
    match = _WORD_WITH_ENDING.fullmatch(name)
    if match and match[1].lower() in (*known_endings(), *_OTHER_ENDINGS):
        return True
    return bool(_LIKE_A_PATH.fullmatch(name))


def is_file_name(name: str) -> bool:
    """Return whether a string names something that exists, or looks like a path."""
    return _exists(name) or _looks_like_path(name)


def require_found(items: Iterable[Any], advice: str = "") -> None:
    """Refuse any string among `items` that names no file."""
    for item in items:
        if isinstance(item, str) and not _exists(item):
            raise InputError(
                f"{describe_path(item)}: No such file or directory; check the path{advice}"
            )


def has_line_break(text: str) -> bool:
    return "\n" in text or "\r" in text


def _is_punctuation(text: str) -> bool:
    return not text.strip("./\\-")


def strings_are_paths(data: Data, items: list[Any], is_name: Callable[[str], bool]) -> list[bool]:
    """Return whether each of `items`, which is `as_list(data)`, is a string that names a file."""
    is_line = [isinstance(item, str) and not has_line_break(item) for item in items]
    if isinstance(data, str) or not any(is_line):
        return is_line
    lines = [item for item, is_one in zip(items, is_line, strict=True) if is_one]
    has_texts = len(lines) + sum(isinstance(item, os.PathLike) for item in items) < len(items)
    if all(is_name(line) and not (has_texts and _is_punctuation(line)) for line in lines):
        return is_line
    ends = dict.fromkeys([*lines[:_LOOKED_UP], *lines[-_LOOKED_UP:]])
    if name := next((s for s in ends if not _is_punctuation(s) and os.path.lexists(s)), None):
        text = next(line for line in lines if _is_punctuation(line) or not is_name(line))
        log.warning(
            f"{quote(name)} is the name of a file, but is taken as a text, because {quote(text)} "
            "in the same list is a text; give each file as a pathlib.Path"
        )
    return [False] * len(items)


def paths_and_texts(data: Data, what: str = "texts") -> list[Any]:
    """Return the items of an argument that can hold both paths and texts.

    Strings that name files become `Path`s, so every string that is left is a text.
    """
    items = as_list(data, what)
    are_paths = strings_are_paths(data, items, is_file_name)
    if not any(are_paths):
        return items
    pairs = list(zip(items, are_paths, strict=True))
    require_found((item for item, is_file in pairs if is_file), _HOW_TO_GIVE_TEXT)
    return [Path(item) if is_file else item for item, is_file in pairs]


def readable(path: os.PathLike[str]) -> PathLike:
    """Return a path as the readers take it: they know standard input as the string `-`."""
    return STANDARD_INPUT if path == Path(STANDARD_INPUT) else path


def given_text(source: PathLike | Document) -> str | None:
    """Return the text of an argument that is one path or one text, or None if it is a path."""
    if not isinstance(source, str | os.PathLike | Document):
        raise InputError(f"found {_described(source)}; give one path, or one text")
    (item,) = paths_and_texts(source)  # type: ignore[arg-type]
    return item.text if isinstance(item, Document) else item if isinstance(item, str) else None
