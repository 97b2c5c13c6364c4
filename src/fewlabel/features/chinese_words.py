"""Chinese words and their parts of speech, from jieba's dictionary."""

import itertools

import numpy as np
lazy import rjieba

from fewlabel.runtime.arrays import I64, offsets, ranges
from fewlabel.text.tokens import Column, split


def mark_words(column: Column, bounds: I64) -> Column:
    """For each token: its place in a word (B, M, E or S), the word's part of speech, the word."""

    # A token is one character here; any other stands in as a letter or a digit.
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
