"""Aligns character spans with tokens, and turns them into token labels.

A label sequence cannot express every set of spans, so some are repaired. White space at the ends of
a span is trimmed. A span that starts or ends inside a token is widened to the whole token. When
spans overlap, the longest is kept, or the first if they are equally long.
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


class AlignedSpan(NamedTuple):
    """A trimmed span, and the tokens `first` to `end` (exclusive) that it covers."""

    first: int
    end: int
    span: Span


def cover(segments: Segments, document: int, stretches: Sequence[Sequence[Any]]) -> list[list[int]]:
    """Return [first token, end token] for each (start, end) character range in a document."""
    token_range, starts, ends = (
        segments.documents[document : document + 2],
        segments.starts,
        segments.ends,
    )
    first, last = token_range.tolist()
    return [
        [bisect_right(ends, each[0], first, last), bisect_left(starts, each[1], first, last)]
        for each in stretches
    ]


def place_spans(
    segments: Segments, number: int, document: Document, repairs: Repairs
) -> list[AlignedSpan]:
    """Align a document's spans with its tokens. Return them in order and without overlaps.

    `number` is the document's index in `segments`. Every repair is counted in `repairs`.
    """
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
            kept.append(AlignedSpan(first, end, trimmed))
    return sorted(kept)


def token_ranges(aligned: Sequence[AlignedSpan]) -> tuple[I64, I64]:
    """Return the spans' first tokens and end tokens as two arrays."""
    firsts, ends = np.array([each[:2] for each in aligned], np.int64).reshape(-1, 2).T
    return firsts, ends


def label_tokens(
    segments: Segments, documents: Sequence[Document], repairs: Repairs
) -> tuple[Column, list[list[AlignedSpan]]]:
    """Return the tokens' IOB2 labels, with ? for unlabelled text, and each document's spans."""
    ids, numbers, aligned_spans = np.zeros(len(segments), np.int32), {"O": 0, UNKNOWN: 1}, []
    for number, document in enumerate(documents):
        unlabelled = [(0, len(document.text))] if document.spans is None else document.unknown
        for first, end in cover(segments, number, unlabelled) if unlabelled else ():
            ids[first:end] = numbers[UNKNOWN]
        aligned_spans.append(
            place_spans(segments, number, document, repairs) if document.spans else []
        )
        for first, end, span in aligned_spans[-1]:
            ids[first] = numbers.setdefault(f"B-{span.label}", len(numbers))
            if end > first + 1:
                ids[first + 1 : end] = numbers.setdefault(f"I-{span.label}", len(numbers))
    used = np.bincount(ids, minlength=len(numbers)) > 0
    names = [name for name, is_used in zip(numbers, used, strict=True) if is_used]
    return Column((np.cumsum(used, dtype=np.int32) - 1)[ids], names), aligned_spans
