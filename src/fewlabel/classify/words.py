"""Splits texts into the words that a classifier's features are made from."""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy import rjieba

from fewlabel.features.transforms import PLAIN_TRANSFORMS
from fewlabel.runtime.arrays import I32, I64, offsets
from fewlabel.text.tokens import Column

HAN = re.compile("[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")
# Not \w+, which stops at the vowel signs of Thai and of Indic scripts.
_WORD = re.compile(
    r"[^\s!-/:-@\[-`{-~\u2000-\u2bff\u3000-\u303f\U0001f000-\U0001ffff]+|[\u2600-\u27bf\U0001f000-\U0001ffff]"
)


class Words(NamedTuple):
    """Text s has the words `ids[bounds[s]:bounds[s + 1]]`."""

    bounds: I64
    ids: I32
    values: Sequence[str]


def _cut_chinese(text: str) -> list[str]:
    return rjieba.cut(text.encode(errors="replace").decode())


def cut_words(texts: Sequence[str]) -> Words:
    """Split texts into words, with Unicode normalised and without spaces or punctuation."""
    lists = [
        _cut_chinese(text) if not text.isascii() and HAN.search(text) else _WORD.findall(text)
        for text in (
            each if each.isascii() else unicodedata.normalize("NFKC", each) for each in texts
        )
    ]
    column = Column.of(list(itertools.chain.from_iterable(lists)))
    values = PLAIN_TRANSFORMS["fold"](column.values)
    kept = np.array([bool(_WORD.search(word)) for word in values], np.bool_)[column.ids]
    bounds = offsets(kept.view(np.uint8))[offsets(list(map(len, lists)))]
    return Words(bounds, column.ids[kept], values)
