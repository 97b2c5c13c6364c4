"""A project's documents as a pool, and the way between their characters and its tokens."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel.active import questions
from fewlabel.active.loop import Loop
from fewlabel.active.pool import Source
from fewlabel.active.questions import Part, Question
from fewlabel.active.text_pool import TextSource
from fewlabel.features.rule_syntax import NOTHING
from fewlabel.formats.project import Project
from fewlabel.runtime.arrays import I32, I64, U64, ranges
from fewlabel.runtime.files import PathLike
from fewlabel.semi.hits import AFTER
from fewlabel.text.alignment import cover
from fewlabel.text.judgements import IMPORT, Answer, Piece, add_up
from fewlabel.text.schemes import PLAIN, SCHEMES, Scheme
from fewlabel.text.strings import fingerprints
from fewlabel.text.tokeniser import Segments, Tokeniser, whole_texts
from fewlabel.text.tokens import Tokens
from fewlabel.training import defaults

_MOST_CHECKS = 300
_CHECKED_SHARE = 10  # At most one sequence in so many is kept for checks.


def tokeniser_of(project: Project) -> Tokeniser:
    preset = project.settings.get("preset")
    return Tokeniser(
        split=project.settings.get("split") or ("lines" if preset == "fields" else "sentences")
    )


@dataclass(frozen=True)
class Workspace:
    segments: Segments
    source: Source | TextSource
    scheme: Scheme
    preset: str | None = None

    @classmethod
    def of(cls, project: Project, encoder: PathLike | None, seed: int) -> Workspace:
        texts = [document.text for document in project.documents]
        if project.has_classes:
            return cls(whole_texts(texts), TextSource.of(texts, encoder), PLAIN)
        tokeniser = tokeniser_of(project)
        segments = tokeniser.segment(texts)
        imported = [
            run
            for answer in project.answers.values()
            if answer.kind == IMPORT and answer.spans
            for run in cover(segments, answer.document, answer.spans)
        ]
        segments = segments.unbroken(*np.array(imported, np.int64).reshape(-1, 2).T)
        words = segments.column()
        preset = project.settings.get("preset") or defaults.richer_preset(
            defaults.suitable_preset(words, False), words
        )
        tokens = Tokens(segments.bounds, [words], lambda _token: "the project")
        return cls(
            segments,
            Source.of(tokens, tokeniser, preset, True, encoder, seed),
            SCHEMES["iob2"],
            preset,
        )

    def labels(self, types: Iterable[str]) -> list[str]:
        if not self.scheme.has_spans:
            return list(types) or [NOTHING]
        return [NOTHING, *(f"{letter}-{kind}" for kind in types for letter in "BI")]

    def document_of(self, token: int) -> int:
        return int(self.segments.documents.searchsorted(token, side="right")) - 1

    def tokens_of(self, document: int, stretch: Sequence[int]) -> tuple[int, int]:
        ((first, end),) = cover(self.segments, document, [stretch])
        return first, end

    def characters_of(self, first: int, end: int) -> tuple[int, int]:
        return int(self.segments.starts[first]), int(self.segments.ends[end - 1])

    def question_of(self, answer: Answer, context: int) -> Question | None:
        first, end = self.tokens_of(answer.document, answer.asked)
        kind = questions.WORD if answer.word else questions.STRETCH
        return (
            Question(kind, (Part.around(self.segments.bounds, first, end, context),))
            if first < end
            else None
        )

    def paint(self, loop: Loop, said: I32, document: int, answers: Sequence[Answer]) -> None:
        """Write what a document's answers say of its tokens."""
        low, high = self.segments.documents[document : document + 2]
        said[low:high] = loop.unknown
        pieces: list[Piece] = add_up(answers)
        numbers, bounds = loop.pool.model.label_numbers, self.segments.bounds
        placed = (
            list(zip(cover(self.segments, document, pieces), pieces, strict=True)) if pieces else []
        )
        for (first, end), piece in sorted(placed, key=lambda pair: pair[1].label is not None):
            if piece.label is None or not self.scheme.has_spans:
                said[first:end] = numbers[piece.label or NOTHING]
            elif first < end:
                said[first:end] = numbers[f"I-{piece.label}"]
                # A span that a person draws over a sentence's end is learned as two.
                crossed = bounds[bounds.searchsorted(first) : bounds.searchsorted(end)]
                said[first] = said[crossed] = numbers[f"B-{piece.label}"]
                if end < high and said[end] == loop.unknown:
                    said[end] = loop.set_of(piece.label, AFTER)

    def date(self, loop: Loop, answer: Answer) -> None:
        for first, end in cover(self.segments, answer.document, answer.stretches):
            loop.dates[first:end] = np.maximum(loop.dates[first:end], answer.id)

    @functools.cached_property
    def _hashes(self) -> U64:
        """Of each sequence's words."""
        tokens = self.source.tokens
        words = tokens.columns[0]
        keys = fingerprints(words.packed)[:, 0][words.ids] * np.uint64(0x9E3779B97F4A7C15)
        return np.add.reduceat(keys ^ keys >> np.uint64(29), tokens.bounds[:-1])

    def check_order(self) -> I64:
        """Sequences drawn at random, yet the same after a restart."""
        distinct = np.unique(self._hashes, return_index=True)[1]
        return distinct[: min(_MOST_CHECKS, len(self._hashes) // _CHECKED_SHARE)]

    def with_twins(self, sequences: I64) -> I64:
        """And all others with the same words."""
        return np.flatnonzero(np.isin(self._hashes, self._hashes[sequences]))

    def tokens_in(self, sequences: I64) -> I64:
        bounds = self.segments.bounds
        return ranges(bounds[sequences], bounds[sequences + 1] - bounds[sequences])
