"""The transforms that a template can apply to a column, such as `lower` or `suffix:3`."""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from fewlabel.runtime.arrays import F32, I64, owners
from fewlabel.runtime.errors import InputError, quote
from fewlabel.text.folding import batched_transform, fold_all
from fewlabel.text.tokens import MAX_VALUE, Column

_DIGIT = re.compile(r"\d")
_REPEAT = re.compile(r"(.)\1+", re.DOTALL)
_CELL_GAP = re.compile(r"\s*[\t|]\s*| {2,}")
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


_patterns = batched_transform(lambda text: text.translate(_CLASSES))


def _share(text: str, is_counted: Callable[[str], bool], parts: int) -> str:
    """Return the share of visible characters that are counted, rounded up to 0 to `parts`."""
    visible = "".join(text.split())
    return str(-(-parts * sum(map(is_counted, visible)) // max(1, len(visible))))


def _space_before(text: str) -> list[str]:
    return (text[: len(text) - len(text.lstrip())] + ".").expandtabs(4).splitlines()


# A transform maps a column's distinct values. A sized transform also takes a number.
PLAIN_TRANSFORMS: dict[str, Callable[[Sequence[str]], list[str]]] = {
    "fold": fold_all,
    "lower": lambda texts: list(map(str.lower, texts)),
    "digits": batched_transform(functools.partial(_DIGIT.sub, "0")),
    "pattern": _patterns,
    "shape": lambda texts: list(map(_squeeze, _patterns(texts))),
    "strip": lambda texts: list(map(str.strip, texts)),
}
SIZED_TRANSFORMS: dict[str, Callable[[Sequence[str], int], list[str]]] = {
    "prefix": lambda texts, size: [text[:size] for text in texts],
    "suffix": lambda texts, size: [text[-size:] for text in texts],
    "length": lambda texts, size: [str(n if n < size else size) for n in map(len, texts)],
    "word": lambda texts, k: ["".join(text.split(None, k)[k - 1 : k]) for text in texts],
    "width": lambda texts, step: [str(min(len(text.strip()) // step, 10)) for text in texts],
    "indent": lambda texts, most: [str(min(len(_space_before(t)[-1]) - 1, most)) for t in texts],
    "breaks": lambda texts, most: [str(min(len(_space_before(t)) - 1, most)) for t in texts],
    "cells": lambda texts, most: [str(min(len(_CELL_GAP.split(t.strip())), most)) for t in texts],
    "numeric": lambda texts, parts: [_share(text, str.isdigit, parts) for text in texts],
    "capitals": lambda texts, parts: [_share(text, str.isupper, parts) for text in texts],
}


# A template that uses one of these has whole lines as tokens, with the white space before them.
LINE_TRANSFORMS = ("indent", "breaks", "cells")


def position_in_sequence(bounds: I64, parts: int) -> Column:
    """Cut each sequence into `parts` equal parts, and return the part that each token is in."""
    sequence = owners(bounds)
    ids = (np.arange(bounds[-1]) - bounds[sequence]) * parts // np.diff(bounds)[sequence]
    return Column(ids.astype(np.int32), [str(part) for part in range(parts)])


def read_numbers(column: Column, size: int, place: Callable[[int], str]) -> F32:
    """Return an array [tokens, size] from cells that are numbers, arrays or text like `0.5,-1`."""
    if isinstance(column.values, np.ndarray):  # An encoder's vectors need no parsing.
        return column.values.reshape(-1, size)[column.ids]
    numbers = np.empty((column.size, size))
    for k, value in enumerate(column.values):
        try:
            parts = _NUMBER_GAP.split(value.strip("[]() ")) if isinstance(value, str) else value
            numbers[k] = np.asarray(parts, np.float64).reshape(size)
        except TypeError, ValueError:
            numbers[k] = np.nan
    if len(bad := np.flatnonzero(~(np.abs(numbers) <= MAX_VALUE).all(axis=1))):
        wanted = "a number" if size == 1 else f"{size} numbers, with commas between them,"
        raise InputError(
            f"{place(column.first_token(bad[0]))}: found {quote(str(column.values[bad[0]]))}; give "
            f"{wanted} within ±{MAX_VALUE:g}, with a point for decimals"
        )
    return numbers.astype(np.float32)[column.ids]
