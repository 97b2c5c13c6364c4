"""Extracts spans from raw documents: tokenises, decodes in chunks and maps back to offsets."""

import bisect
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewlabel.crf.decoding import Decoding
from fewlabel.crf.forms import Corrections, enforce_once
from fewlabel.crf.parameters import Parameters
from fewlabel.lattice.types import Masks
from fewlabel.runtime.arrays import F64, I64
from fewlabel.runtime.errors import InputError, require_choice
from fewlabel.runtime.threads import stream_map
from fewlabel.text.alignment import AlignedSpan, cover, place_spans, token_ranges
from fewlabel.text.documents import Document, Repairs, Span, batches
from fewlabel.text.segmenting import FIRST_BYTE
from fewlabel.text.spans import Spans, find_spans
from fewlabel.text.tokeniser import Segments, Tokeniser
from fewlabel.text.tokens import Tokens

EVERY_TYPE = "all"
_CHUNK_TOKENS, _CHUNK_BYTES = 1 << 16, 1 << 20
_CONTEXT_TOKENS = 1000  # Context decoded on each side of a cut that falls inside a sequence.


def _chunks(segments: Segments, units: I64 | None) -> Iterator[tuple[I64, int, int]]:
    """Split the tokens into chunks that are decoded one at a time.

    Yields each chunk's sequence bounds, and the range of tokens whose spans are kept. If `units` is
    given, chunks end only at those bounds. Otherwise a very long sequence may be cut.
    """
    bounds, total = segments.bounds, len(segments)
    cuts = [0, total]
    if total >= 2 * _CHUNK_TOKENS or len(segments.data) >= 2 * _CHUNK_BYTES:
        sizes = np.arange(0, len(segments.data), _CHUNK_BYTES, dtype=np.int32)
        ideal = np.union1d(
            np.arange(0, total, _CHUNK_TOKENS), segments.fields[:, FIRST_BYTE].searchsorted(sizes)
        )
        allowed = bounds if units is None else units
        before = allowed[allowed.searchsorted(ideal, side="right") - 1]
        is_near = (ideal - before < _CHUNK_TOKENS // 2) | (units is not None)
        cuts = np.union1d(np.where(is_near, before, ideal), cuts).tolist()
    for low, high in itertools.pairwise(cuts if total else ()):
        chunk = bounds[bounds.searchsorted(low, side="right") - 1 : bounds.searchsorted(high) + 1]
        if chunk[0] < low or chunk[-1] > high:
            chunk = chunk.clip(low - _CONTEXT_TOKENS, high + _CONTEXT_TOKENS)
        yield chunk, low, high


@dataclass(frozen=True)
class Extractor:
    """Finds spans in raw text with a model, optionally under constraints."""

    model: Parameters
    tokeniser: Tokeniser
    once: Collection[int] = ()  # The types that may occur at most once in a document.
    corrected: bool = False  # Whether each document's `spans` and `rejected` constrain the result.

    @classmethod
    def of(
        cls,
        model: Parameters,
        once: Collection[str] = (),
        split: str | None = None,
        corrected: bool = False,
    ) -> Extractor:
        if model.attributes or model.width > 1:
            reads = "ready-made features" if model.attributes else f"{model.width} columns"
            raise InputError(
                f"this model reads {reads}, and raw text gives only words; use `tag`, or train one "
                "on the first column alone"
            )
        names = model.span_windows.tags.type_names
        once = [once] if isinstance(once, str) else once
        if EVERY_TYPE in once and EVERY_TYPE not in names:
            once = names
        for name in once:
            require_choice("the field", name, names)
        tokeniser = model.tokeniser if split is None else replace(model.tokeniser, split=split)
        return cls(model, tokeniser, [names.index(name) for name in once], corrected)

    def _correct(
        self, segments: Segments, documents: Sequence[Document]
    ) -> tuple[Segments, Masks | None, list[AlignedSpan]]:
        """Turn the documents' fixed and rejected spans into masks. Also return the fixed spans."""
        corrections, aligned = Corrections(self.model, self.model.span_windows.tags), []
        for number, document in enumerate(documents):
            fixed = place_spans(segments, number, document, Repairs())
            if len(fixed) < len(document.spans or ()):
                raise InputError(
                    f"{document.place}: fixed spans must hold some text and share no token"
                )
            aligned += fixed
            for (first, end), span in zip(
                cover(segments, number, document.rejected), document.rejected, strict=True
            ):
                corrections.reject(first, end, span.label)
        segments = segments.unbroken(*token_ranges(aligned))
        corrections.fix(aligned, segments.bounds)
        return segments, corrections.masks(len(segments)), aligned

    def _decode(
        self, segments: Segments, documents: Sequence[Document], masks: Masks | None, bounds: I64
    ) -> tuple[Spans, F64]:
        """Return the spans of a chunk and their probabilities.

        If `once` is set, the chunk must consist of whole documents.
        """
        first, last, span_windows = int(bounds[0]), int(bounds[-1]), self.model.span_windows

        def place(token: int) -> str:
            number = int(segments.documents.searchsorted(first + token, side="right")) - 1
            return f"{documents[number].place}, character {segments.starts[first + token]}"

        tokens = Tokens(bounds - first, [segments.column(first, last)], place)
        batch, chunk_masks = self.model.batch(tokens), masks and masks.part(first, last)
        decoding = Decoding(self.model, batch, place, chunk_masks)
        path = decoding.best_paths().labels[0]
        if self.once:
            records = np.flatnonzero(np.isin(bounds, segments.documents))
            places = [place(token) for token in tokens.bounds[records[:-1]].tolist()]
            enforce_once(
                self.model, batch, chunk_masks, span_windows.tags, self.once, records, path, places
            )
        spans = find_spans(span_windows.tags, path, tokens.bounds)
        scores = decoding.span_probabilities(spans, span_windows)
        return Spans(spans.starts + first, spans.ends + first, spans.types), scores

    def find(self, documents: Sequence[Document]) -> tuple[Segments, list[list[Span]]]:
        """Return the documents' tokens, and the predicted spans of each document."""
        segments = self.tokeniser.segment([document.text for document in documents])
        masks, exact = None, {}
        if self.corrected:
            segments, masks, aligned = self._correct(segments, documents)
            exact = {(first, end): span[:2] for first, end, span in aligned}
        units = segments.documents if self.once else segments.bounds if masks else None
        results: list[list[Span]] = [[] for _ in documents]
        names = self.model.span_windows.tags.type_names
        done = 0  # The end of the last span kept, which may be past the end of its chunk.
        for bounds, low, high in _chunks(segments, units):
            spans, scores = self._decode(segments, documents, masks, bounds)
            if bounds[0] < low or bounds[-1] > high:
                kept = (spans.ends > max(low, done)) & (spans.starts < high)
                starts = np.maximum(spans.starts[kept], max(low, done))
                spans, scores = Spans(starts, spans.ends[kept], spans.types[kept]), scores[kept]
                done = int(spans.ends.max(initial=done))
            owners = segments.documents.searchsorted(spans.starts, side="right") - 1
            columns = (
                owners,
                *spans,
                segments.starts[spans.starts],
                segments.ends[spans.ends - 1],
                scores,
            )
            for owner, first, last, kind, start, end, score in zip(
                *(each.tolist() for each in columns), strict=True
            ):
                start, end = exact.get((first, last), (start, end))
                document = documents[owner]
                page = bisect.bisect_right(document.pages, start) or None
                results[owner].append(
                    Span(start, end, names[kind], document.text[start:end], score, page)
                )
        return segments, results

    def _annotate(self, documents: list[Document]) -> list[Document]:
        annotated = []
        for document, spans in zip(documents, self.find(documents)[1], strict=True):
            where = {
                key: value
                for key, value in (("file", document.file), ("row", document.row))
                if value
            }
            rejected = document.rejected if self.corrected else ()
            annotated.append(
                Document(
                    document.text, document.id, spans, (), rejected, {**where, **document.extra}
                )
            )
        return annotated

    def stream(self, documents: Iterable[Document], threads: int) -> Iterator[Document]:
        """Yield each document with the predicted spans, and its file and row in `extra`."""
        return itertools.chain.from_iterable(
            stream_map(self._annotate, batches(documents), threads)
        )
