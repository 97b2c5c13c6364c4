"""An annotator's answers, each of which labels some ranges of a document, and how they merge."""

import bisect
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fewlabel.text.documents import Span

# The kinds of answer. A WORD answer also applies to other occurrences of the word, and a SKIP
# labels nothing.
QUESTION, CHECK, EDIT, IMPORT, WORD, SKIP = KINDS = (
    "question",
    "check",
    "edit",
    "import",
    "word",
    "skip",
)
_WORD_RULE_PERCENT = 80

type Stretch = tuple[int, int]


class Piece(NamedTuple):
    """A labelled span or, if `label` is None, a range that is known to contain no entity."""

    start: int
    end: int
    label: str | None


class Answer(NamedTuple):
    """One answer from an annotator. Within `stretches`, `spans` are the only entities."""

    kind: str
    document: int
    asked: Stretch
    stretches: Sequence[Stretch] = ()
    spans: Sequence[Piece] = ()
    word: str | None = None
    label: str | None = None  # The label given to `word`.
    id: int = 0
    who: str = ""
    time: str = ""

    @property
    def rule(self) -> str | None:
        return word_rule(self.word, self.label) if self.word and self.label else None

    def pieces(self) -> list[Piece]:
        """Return the spans, and the entity-free ranges between them, in order."""
        spans, pieces = sorted(self.spans), list[Piece]()
        for start, end in self.stretches:
            inside = spans[bisect.bisect_left(spans, (start,)) : bisect.bisect_left(spans, (end,))]
            for span in (*inside, Piece(end, end, None)):
                pieces += [Piece(start, span.start, None), span]
                start = span.end
        return [piece for piece in pieces if piece.start < piece.end]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def word_rule(word: str, label: str) -> str:
    """Return the rule for an answer about a word. It is soft, as a few uses may not be typical."""
    name = "not" if label == "O" else label if label.isidentifier() else _quoted(label)
    return f"{name} {_WORD_RULE_PERCENT}%: {_quoted(word)}"


def merge_answers(answers: Iterable[Answer]) -> list[Piece]:
    """Merge one document's answers into a sorted list of pieces that do not overlap.

    A later answer overrides an earlier one, and any answer overrides an import. If a later answer
    covers part of a span, the rest of that span becomes unlabelled again.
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
    """Return the ranges of `text` that `stretches` do not cover, leaving out blank ones."""
    gaps, at = [], 0
    for start, end in (*sorted((each[0], each[1]) for each in stretches), (len(text), len(text))):
        if text[at:start].strip():
            gaps.append((at, start))
        at = max(at, end)
    return gaps
