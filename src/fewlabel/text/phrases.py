"""Finds the entries of a word list, which may be several tokens long, in tokenised text."""

import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from fewlabel.runtime.arrays import I64
from fewlabel.text.tokens import Column


def unspaced(text: str) -> str:
    """Return `text` in NFC, without white space or underscores."""
    return "".join(unicodedata.normalize("NFC", text).replace("_", " ").split())


class Phrases:
    """A list of phrases. Matching ignores spaces and underscores, so it suits any tokenisation."""

    def __init__(self, entries: Sequence[str]) -> None:
        self._entries = {key: entry for entry in reversed(entries) if (key := unspaced(entry))}
        self._prefixes = {key[:k] for key in self._entries for k in range(1, len(key) + 1)}

    def find(self, column: Column, bounds: I64) -> Iterator[tuple[int, int, str]]:
        """Yield (first token, end token, entry) for each leftmost-longest match."""
        words = [unspaced(value) for value in column.values]
        may_start = np.array([word in self._prefixes for word in words], np.bool_)
        starts = np.flatnonzero(may_start[column.ids])
        limits = bounds[np.searchsorted(bounds, starts, side="right")]
        ids, end = column.ids.tolist(), 0
        for start, limit in zip(starts.tolist(), limits.tolist(), strict=True):
            phrase = entry = ""
            for token in range(start, limit if start >= end else start):
                phrase += words[ids[token]]
                if phrase not in self._prefixes or not words[ids[token]]:
                    break
                if phrase in self._entries:
                    end, entry = token + 1, self._entries[phrase]
            if entry:
                yield start, end, entry

    def mark(self, column: Column, bounds: I64) -> Column:
        """Return a column with B where a match starts, I in the rest of it, and O elsewhere."""
        marks = np.zeros(len(column.ids), np.int32)
        for start, end, _ in self.find(column, bounds):
            marks[start], marks[start + 1 : end] = 1, 2
        return Column(marks, ["O", "B", "I"])
