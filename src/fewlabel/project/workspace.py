"""A project's documents as a pool, and the way between their characters and its tokens."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel.active import questions
from fewlabel.active.pool import Source
from fewlabel.active.questions import Part, Question
from fewlabel.active.text_pool import TextSource
from fewlabel.formats.annotations.project import Project
from fewlabel.runtime.arrays import I64, U64, ranges
from fewlabel.text.alignment import cover
from fewlabel.text.judgements import Answer
from fewlabel.text.strings import fingerprints
from fewlabel.text.tokeniser import Segments, Tokeniser, whole_texts
from fewlabel.text.tokens import Tokens
from fewlabel.training.answers import SCHEME, project_segments
from fewlabel.training.options import TrainOptions
from fewlabel.training.spec import ModelSpec, suitable_preset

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
    preset: str | None = None

    @classmethod
    def of(cls, project: Project, options: TrainOptions) -> Workspace:
        if project.has_classes:
            texts = [document.text for document in project.documents]
            return cls(whole_texts(texts), TextSource.of(texts, options))
        tokeniser = tokeniser_of(project)
        segments = project_segments(project, tokeniser)
        words = segments.column()
        preset = project.settings.get("preset") or suitable_preset(words, False, few_labels=True)
        tokens = Tokens(segments.bounds, [words], lambda _token: "the project")
        spec = ModelSpec.of_preset(preset, SCHEME, tokeniser)
        return cls(segments, Source.of(tokens, spec, options, clusters=True), preset)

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
