"""Segments Chinese characters into words with parts of speech, for the `jieba` transform."""

import itertools

import numpy as np
lazy import rjieba

from fewlabel.runtime.arrays import I64, offsets, ranges
from fewlabel.text.tokens import Column, split


def mark_words(column: Column, bounds: I64) -> Column:
    """Return a column with each character's place in its word, the word's tag, and the word.

    The place is B, M, E or S: beginning, middle, end or single.
    """

    # jieba needs one character for each token, so any other token is replaced by "a" or "0".
    stand_ins = [
        text if len(text) == 1 and text.isprintable() and text != " " else "a0"[text.isdigit()]
        for text in column.values
    ]
    words = Column.of(
        list(
            itertools.chain.from_iterable(
                rjieba.tag("".join(characters))
                for characters in split(Column(column.ids, stand_ins).cells(), bounds)
            )
        )
    )
    sizes = np.array([len(word) for word, _ in words.values], np.int64)
    marks = [
        f"{place} {tag} {word}"
        for word, tag in words.values
        for place in ("S" if len(word) == 1 else "B" + "M" * (len(word) - 2) + "E")
    ]
    return Column(ranges(offsets(sizes)[words.ids], sizes[words.ids]).astype(np.int32), marks)
