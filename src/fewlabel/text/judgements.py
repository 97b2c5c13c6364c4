"""A person's answers about stretches of text, and what they add up to."""

import bisect
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fewlabel.text.documents import Span

# How an answer came about. A WORD's label holds for its other uses too; a SKIP says nothing.
QUESTION, CHECK, EDIT, IMPORT, WORD, SKIP = KINDS = (
    "question",
    "check",
    "edit",
    "import",
    "word",
    "skip",
)
_WORD_SHARE = 80

type Stretch = tuple[int, int]


class Piece(NamedTuple):
    """A span; or with no label, a stretch that holds none."""

    start: int
    end: int
    label: str | None


class Answer(NamedTuple):
    """Within its `stretches`, the `spans` are all that there are."""

    kind: str
    document: int
    asked: Stretch
    stretches: Sequence[Stretch] = ()
    spans: Sequence[Piece] = ()
    word: str | None = None
    label: str | None = None  # Of the word.
    id: int = 0
    who: str = ""
    time: str = ""

    @property
    def rule(self) -> str | None:
        return word_rule(self.word, self.label) if self.word and self.label else None

    def pieces(self) -> list[Piece]:
        spans, found = sorted(self.spans), list[Piece]()
        for start, end in self.stretches:
            own = spans[bisect.bisect_left(spans, (start,)) : bisect.bisect_left(spans, (end,))]
            for span in (*own, Piece(end, end, None)):
                found += [Piece(start, span.start, None), span]
                start = span.end
        return [piece for piece in found if piece.start < piece.end]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def word_rule(word: str, label: str) -> str:
    """The rule that an answer about a word becomes. A few uses do not make it firm."""
    name = "not" if label == "O" else label if label.isidentifier() else _quoted(label)
    return f"{name} {_WORD_SHARE}%: {_quoted(word)}"


def add_up(answers: Iterable[Answer]) -> list[Piece]:
    """One document's pieces, in order. A later answer wins, and any answer wins over an import.

    Of a span that a later answer cuts into, the rest is unknown again.
    """
    pieces: list[Piece] = []
    for answer in sorted(answers, key=lambda each: (each.kind != IMPORT, each.id)):
        for new in answer.pieces():
            low = bisect.bisect_right(pieces, new.start, key=lambda piece: piece.end)
            high = bisect.bisect_left(pieces, new.end, key=lambda piece: piece.start)
            old, kept = pieces[low:high], [new]
            if old and old[0].label is None and old[0].start < new.start:
                kept.insert(0, old[0]._replace(end=new.start))
            if old and old[-1].label is None and old[-1].end > new.end:
                kept.append(old[-1]._replace(start=new.end))
            pieces[low:high] = kept
    return pieces


def spans_in(text: str, pieces: Iterable[Piece]) -> list[Span]:
    return [Span(start, end, label, text[start:end]) for start, end, label in pieces if label]


def gaps_in(text: str, stretches: Iterable[Sequence[Any]]) -> list[Stretch]:
    """The rest of a text, but for bare white space."""
    gaps, at = [], 0
    for start, end in (*sorted((each[0], each[1]) for each in stretches), (len(text), len(text))):
        if text[at:start].strip():
            gaps.append((at, start))
        at = max(at, end)
    return gaps
