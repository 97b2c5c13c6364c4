"""From spans in text to labels on tokens. A flat model cannot hold every span; these are the rules.

White space at a span's ends is trimmed. A span that starts or ends inside a token is widened to
it. Of spans that overlap, the longest is kept, and of equals the first.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fewlabel.runtime.arrays import I64
from fewlabel.runtime.errors import quote
from fewlabel.text.documents import Document, Repairs, Span
from fewlabel.text.schemes import UNKNOWN
from fewlabel.text.tokeniser import Segments
from fewlabel.text.tokens import Column


class Placed(NamedTuple):
    """A span, trimmed, and the tokens that it covers."""

    first: int
    end: int
    span: Span


def cover(segments: Segments, document: int, stretches: Sequence[Sequence[Any]]) -> list[list[int]]:
    """The first token and the end of each stretch of a document."""
    own, starts, ends = segments.documents[document : document + 2], segments.starts, segments.ends
    first, last = own.tolist()
    return [
        [bisect_right(ends, each[0], first, last), bisect_left(starts, each[1], first, last)]
        for each in stretches
    ]


def place_spans(
    segments: Segments, number: int, document: Document, repairs: Repairs
) -> list[Placed]:
    """A document's spans, in order and with no overlap."""
    spans, kept, taken = document.spans or (), [], set[int]()
    repairs.check_spelling(spans, document.place)
    covered = zip(cover(segments, number, spans), spans, strict=True)

    def note(kind: str, span: Span) -> None:
        shown = f"{span.label} {quote(document.text[span.start : span.end])}"
        repairs.note(kind, document.place, shown)

    for (first, end), span in sorted(
        covered, key=lambda pair: (pair[1].start - pair[1].end, pair[0])
    ):
        if end <= first:
            note("spans with no text, dropped", span)
        elif not taken.isdisjoint(range(first, end)):
            note("spans that overlap a longer or earlier one, dropped", span)
        else:
            start, stop = int(segments.starts[first]), int(segments.ends[end - 1])
            if start > span.start or stop < span.end:
                note("spans with white space at an end, trimmed", span)
            if start < span.start or stop > span.end:
                note("spans that cut a token, widened", span)
            taken.update(range(first, end))
            trimmed = Span(max(start, span.start), min(stop, span.end), span.label)
            kept.append(Placed(first, end, trimmed))
    return sorted(kept)


def token_ranges(placed: Sequence[Placed]) -> tuple[I64, I64]:
    firsts, ends = np.array([each[:2] for each in placed], np.int64).reshape(-1, 2).T
    return firsts, ends


def label_tokens(
    segments: Segments, documents: Sequence[Document], repairs: Repairs
) -> tuple[Column, list[list[Placed]]]:
    """IOB2 labels, with ? where nobody has judged; and each document's spans."""
    ids, numbers, found = np.zeros(len(segments), np.int32), {"O": 0, UNKNOWN: 1}, []
    for number, document in enumerate(documents):
        open_ends = [(0, len(document.text))] if document.spans is None else document.unknown
        for first, end in cover(segments, number, open_ends) if open_ends else ():
            ids[first:end] = numbers[UNKNOWN]
        found.append(place_spans(segments, number, document, repairs) if document.spans else [])
        for first, end, span in found[-1]:
            ids[first] = numbers.setdefault(f"B-{span.label}", len(numbers))
            if end > first + 1:
                ids[first + 1 : end] = numbers.setdefault(f"I-{span.label}", len(numbers))
    used = np.bincount(ids, minlength=len(numbers)) > 0
    names = [name for name, is_used in zip(numbers, used, strict=True) if is_used]
    return Column((np.cumsum(used, dtype=np.int32) - 1)[ids], names), found
