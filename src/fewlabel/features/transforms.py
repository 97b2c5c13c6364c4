"""What a template can do to a column before it makes features of it."""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from fewlabel.runtime.arrays import F32, I64, owners
from fewlabel.runtime.errors import InputError, quote
from fewlabel.text.tokens import MAX_VALUE, Column

_DIGIT = re.compile(r"\d")
_REPEAT = re.compile(r"(.)\1+", re.DOTALL)
_NUMBER_GAP = re.compile(r"[,;\s]+")


class _CharacterClasses(dict[int, str]):
    """A table for `str.translate` that learns each character when it first meets it."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if category[0] == "M":
            kind = ""
        elif category == "Nd":
            kind = "9"
        elif unicodedata.numeric(character, None) is not None:
            kind = "N"
        elif category in ("Lu", "Lt", "Ll"):
            kind = "x" if category == "Ll" else "X"
        elif category[0] == "L":
            # Scripts without case are told apart: C for CJK, H for hiragana, K for katakana.
            kind = unicodedata.name(character, "?")[0].lower()
        else:
            kind = character
        self[code] = kind
        return kind


_CLASSES = _CharacterClasses()


@functools.lru_cache(maxsize=1 << 12)
def _squeeze(pattern: str) -> str:
    return _REPEAT.sub(r"\1", pattern)


def _patterns(texts: Sequence[str]) -> list[str]:
    return [text.translate(_CLASSES) for text in texts]


# Each takes a column's distinct values; those of the second kind take a number too.
PLAIN_TRANSFORMS: dict[str, Callable[[Sequence[str]], list[str]]] = {
    "fold": lambda texts: [unicodedata.normalize("NFKC", text) for text in texts],
    "lower": lambda texts: [text.lower() for text in texts],
    "digits": lambda texts: [text if text.isalpha() else _DIGIT.sub("0", text) for text in texts],
    "pattern": _patterns,
    "shape": lambda texts: list(map(_squeeze, _patterns(texts))),
}
SIZED_TRANSFORMS: dict[str, Callable[[Sequence[str], int], list[str]]] = {
    "prefix": lambda texts, size: [text[:size] for text in texts],
    "suffix": lambda texts, size: [text[-size:] for text in texts],
    "length": lambda texts, size: [str(min(len(text), size)) for text in texts],
}


def position_in_sequence(bounds: I64, parts: int) -> Column:
    """Which of equal parts of its sequence each token is in."""
    sequence = owners(bounds)
    ids = (np.arange(bounds[-1]) - bounds[sequence]) * parts // np.diff(bounds)[sequence]
    return Column(ids.astype(np.int32), [str(part) for part in range(parts)])


class WordList:
    """Words and phrases to find in sequences. Spaces do not count, so any tokenising matches."""

    def __init__(self, entries: Sequence[str]) -> None:
        self._entries = {_unspaced(entry) for entry in entries} - {""}
        self._prefixes = {entry[:k] for entry in self._entries for k in range(1, len(entry) + 1)}

    def mark(self, column: Column, bounds: I64) -> Column:
        """B where the longest entry starts, I through the rest of it, and O elsewhere."""
        words = [_unspaced(value) for value in column.values]
        may_start = np.array([word in self._prefixes for word in words], np.bool_)
        starts = np.flatnonzero(may_start[column.ids])
        limits = bounds[np.searchsorted(bounds, starts, side="right")]
        ids, marks, end = column.ids.tolist(), np.zeros(len(column.ids), np.int32), 0
        for start, limit in zip(starts.tolist(), limits.tolist(), strict=True):
            if start < end:
                continue
            phrase = ""
            for token in range(start, limit):
                phrase += words[ids[token]]
                if phrase not in self._prefixes or not words[ids[token]]:
                    break
                if phrase in self._entries:
                    end = token + 1
            if end > start:
                marks[start], marks[start + 1 : end] = 1, 2
        return Column(marks, ["O", "B", "I"])


def _unspaced(text: str) -> str:
    return "".join(unicodedata.normalize("NFC", text).split())


def read_numbers(column: Column, size: int, place: Callable[[int], str]) -> F32:
    """[tokens, size], from cells that are numbers, arrays, or text such as `0.5,-1`."""
    numbers = np.empty((column.size, size))
    for k, value in enumerate(column.values):
        try:
            parts = _NUMBER_GAP.split(value.strip("[]() ")) if isinstance(value, str) else value
            numbers[k] = np.asarray(parts, np.float64).reshape(size)
        except (TypeError, ValueError):
            numbers[k] = np.nan
    if len(bad := np.flatnonzero(~(np.abs(numbers) <= MAX_VALUE).all(axis=1))):
        wanted = "a number" if size == 1 else f"{size} numbers, with commas between them,"
        raise InputError(
            f"{place(column.first_token(bad[0]))}: found {quote(str(column.values[bad[0]]))}; give "
            f"{wanted} within ±{MAX_VALUE:g}, with a point for decimals"
        )
    return numbers.astype(np.float32)[column.ids]
