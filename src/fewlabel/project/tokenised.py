"""Tokenises a project's documents, and converts between character offsets and token positions.

Answers are saved as character offsets into one document. The learner numbers the tokens of all
documents in one run.
"""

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

_MAX_CHECKS = 300
_SEQUENCES_PER_CHECK = 10  # At most one sequence in this many is held out for checks.


def tokeniser_of(project: Project) -> Tokeniser:
    preset = project.settings.get("preset")
    return Tokeniser(
        split=project.settings.get("split") or ("lines" if preset == "fields" else "sentences")
    )


@dataclass(frozen=True)
class TokenisedDocuments:
    """The tokens of all of a project's documents. In a class project, each text is one token."""

    segments: Segments
    source: Source | TextSource  # Builds the pool of features for these tokens.
    preset: str | None = None

    @classmethod
    def of(cls, project: Project, options: TrainOptions) -> TokenisedDocuments:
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

    def __len__(self) -> int:
        return len(self.segments.documents) - 1

    def document_of(self, token: int) -> int:
        return int(self.segments.documents.searchsorted(token, side="right")) - 1

    def tokens_of(self, document: int, stretch: Sequence[int]) -> tuple[int, int]:
        """Return the first token and the end of the tokens that cover a range of characters."""
        ((first, end),) = cover(self.segments, document, [stretch])
        return first, end

    def characters_of(self, first: int, end: int) -> tuple[int, int]:
        return int(self.segments.starts[first]), int(self.segments.ends[end - 1])

    def question_of(self, answer: Answer, context: int) -> Question | None:
        """Return a question about the answer's text, or None if that text has no tokens."""
        first, end = self.tokens_of(answer.document, answer.asked)
        kind = questions.WORD if answer.word else questions.STRETCH
        return (
            Question(kind, (Part.around(self.segments.bounds, first, end, context),))
            if first < end
            else None
        )

    @functools.cached_property
    def _hashes(self) -> U64:
        """A hash of each sequence's words, whatever their order."""
        tokens = self.source.tokens
        words = tokens.columns[0]
        keys = fingerprints(words.packed)[:, 0][words.ids] * np.uint64(0x9E3779B97F4A7C15)
        return np.add.reduceat(keys ^ keys >> np.uint64(29), tokens.bounds[:-1])

    def check_order(self) -> I64:
        """Return the sequences to hold out. Their hashes order them, so a restart keeps them."""
        distinct = np.unique(self._hashes, return_index=True)[1]
        return distinct[: min(_MAX_CHECKS, len(self._hashes) // _SEQUENCES_PER_CHECK)]

    def with_duplicates(self, sequences: I64) -> I64:
        """Return these sequences, and all others that have the same words."""
        return np.flatnonzero(np.isin(self._hashes, self._hashes[sequences]))

    def tokens_in(self, sequences: I64) -> I64:
        bounds = self.segments.bounds
        return ranges(bounds[sequences], bounds[sequences + 1] - bounds[sequences])
