"""Turns the annotations made on the annotation page into training labels.

An answer labels a range of characters, and leaves the rest of its document unknown. Each token gets
a mask: the set of labels that the answers allow it.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel.crf.likelihood import Dataset, with_margin
from fewlabel.formats.annotations.project import Project
from fewlabel.lattice.layout import make_masks
from fewlabel.lattice.types import Batch, Masks
from fewlabel.rules.files import RuleSet
from fewlabel.rules.hits import AFTER, ANYWHERE, position_sets, type_named
from fewlabel.rules.matching import Matcher
from fewlabel.rules.syntax import NOTHING, Rule, parse_rules
from fewlabel.runtime.arrays import I32, I64, offsets, ranges
from fewlabel.runtime.errors import quote
from fewlabel.text.alignment import cover
from fewlabel.text.judgements import IMPORT, Answer, merge_answers
from fewlabel.text.schemes import EITHER, SCHEMES, UNKNOWN, Scheme
from fewlabel.text.tokeniser import Segments, Tokeniser
from fewlabel.text.tokens import Column, Corpus, Tokens, even_sample
from fewlabel.training.labels import known_part
from fewlabel.training.spec import ModelSpec
from fewlabel.training.training_set import TrainingSet
from fewlabel.training.word_clusters import with_clusters

SCHEME = SCHEMES["iob2"]
_CLUSTERED_TOKENS = 2_000_000
_SAMPLED_HITS = 8  # Of a rule that is not firm, this many matches stand in for labels.
_REACH = 6  # Unknown tokens further than this from a known one hardly change its probability.

type Finder = Callable[[Sequence[Rule]], tuple[I64, I64]]


def project_labels(project: Project) -> list[str]:
    if project.has_classes:
        return list(project.types) or [NOTHING]
    return [NOTHING, *(f"{letter}-{kind}" for kind in project.types for letter in "BI")]


def project_segments(project: Project, tokeniser: Tokeniser) -> Segments:
    """Tokenise a project's documents, so that no sequence ends inside an imported span."""
    segments = tokeniser.segment([document.text for document in project.documents])
    imported = [
        run
        for answer in project.answers.values()
        if answer.kind == IMPORT and answer.spans
        for run in cover(segments, answer.document, answer.spans)
    ]
    return segments.unbroken(*np.array(imported, np.int64).reshape(-1, 2).T)


def project_clusters(spec: ModelSpec, text: Tokens, seed: int) -> ModelSpec:
    return with_clusters(spec, [text.take(even_sample(text.bounds, _CLUSTERED_TOKENS))], seed)


def find_matches(tokens: Tokens, rules: Sequence[Rule]) -> tuple[I64, I64]:
    """The first token and the end of each match."""
    found = Matcher(rules).find(tokens.columns[0], tokens.bounds)
    return found.firsts, found.ends


class TokenAnswers:
    """What a person has said about each token of a text. It changes in place as answers come.

    `ids` has, for each token, the number of its label; or `unknown`; or that of a set of labels.
    """

    def __init__(
        self, words: Column, scheme: Scheme, labels: Sequence[str], find: Finder, seed: int
    ) -> None:
        self._words, self._scheme, self._find, self._seed = words, scheme, find, seed
        self._numbers, self.unknown = {label: k for k, label in enumerate(labels)}, len(labels)
        self._types = [NOTHING, *scheme.tags(labels).type_names]
        sets = [
            np.flatnonzero(position_sets(scheme, labels, kind)[position])
            for kind in self._types
            for position in (ANYWHERE, AFTER)
        ]
        self.ids = np.full(len(words.ids), self.unknown, np.int32)
        self.sets = make_masks(self.ids, self.unknown, sets).sets
        self.dates = np.zeros(len(self.ids), np.int32)  # The last answer that covered each token.
        self.late_types: dict[str, int] = {}  # Each with the last answer from before it was added.
        self._hits: dict[tuple[str, ...], tuple[I64, I64]] = {}

    def _set_of(self, kind: str, position: int) -> int:
        """The set for a token that has a type (ANYWHERE), or that follows a span of it (AFTER)."""
        return self.unknown + 1 + 2 * self._types.index(kind) + (position == AFTER)

    def record(
        self, ids: I32, segments: Segments, document: int, answers: Iterable[Answer]
    ) -> None:
        """Write into `ids` what all of one document's answers add up to."""
        low, high = segments.documents[document : document + 2]
        ids[low:high] = self.unknown
        pieces, numbers, bounds = merge_answers(answers), self._numbers, segments.bounds
        placed = zip(cover(segments, document, pieces) if pieces else [], pieces, strict=True)
        for (first, end), piece in sorted(placed, key=lambda pair: pair[1].label is not None):
            if piece.label is None or not self._scheme.has_spans:
                ids[first:end] = numbers[piece.label or NOTHING]
            elif first < end:
                ids[first:end] = numbers[f"I-{piece.label}"]
                # A span that a person draws over a sentence's end is learned as two.
                crossed = bounds[bounds.searchsorted(first) : bounds.searchsorted(end)]
                ids[first] = ids[crossed] = numbers[f"B-{piece.label}"]
                if end < high and ids[end] == self.unknown:
                    ids[end] = self._set_of(piece.label, AFTER)

    def record_date(self, segments: Segments, answer: Answer) -> None:
        for first, end in cover(segments, answer.document, answer.stretches):
            self.dates[first:end] = np.maximum(self.dates[first:end], answer.id)

    def _matches(self, rules: Sequence[Rule]) -> tuple[I64, I64]:
        """The first token and the length of each match."""
        if (key := tuple(rule.text for rule in rules)) not in self._hits:
            firsts, ends = self._find(rules) if rules else np.empty((2, 0), np.int64)
            self._hits[key] = firsts, ends - firsts
        return self._hits[key]

    def _forget_early_outside(self, ids: I32, kind: str, since: int, rules: Sequence[Rule]) -> None:
        """Make an O from before a type was added unknown, if its word now has that type."""
        words, own = self._words.ids, np.flatnonzero(self.sets[self._set_of(kind, ANYWHERE)] == 0)
        firm = [r for r in rules if r.is_firm and type_named(r.label, self._types) == kind]
        known = np.flatnonzero(ids < self.unknown)
        old = known[(ids[known] == self._numbers[NOTHING]) & (self.dates[known] <= since)]
        is_alike = np.isin(words[old], words[known[np.isin(ids[known], own)]])
        ids[old[is_alike | np.isin(old, ranges(*self._matches(firm)))]] = self.unknown

    def masks(self, given: I32, rules: Sequence[Rule]) -> Masks:
        """The masks to train on: the `given` ids, and a few matches of each soft rule."""
        ids, is_free = given.copy(), np.pad(given == self.unknown, 1, constant_values=True)
        for kind, since in self.late_types.items():
            self._forget_early_outside(ids, kind, since, rules)
        for rule in rules:
            kind = type_named(rule.label, self._types)
            if rule.is_firm or rule.low <= 0.5 or rule.before or kind not in self._types:
                continue
            if (self.sets[own := self._set_of(kind, ANYWHERE)] == 0).any():
                firsts, lengths = self._matches([rule])
                rng = np.random.default_rng(self._seed)
                some = rng.choice(len(firsts), min(len(firsts), _SAMPLED_HITS), replace=False)
                hits = ranges(firsts[some], lengths[some])
                ids[hits[is_free[hits] & is_free[hits + 1] & is_free[hits + 2]]] = own
        return Masks(ids, self.sets)


def late_types(project: Project) -> dict[str, int]:
    return {kind: since for kind, since in project.types.items() if since}


def word_answers(project: Project) -> list[str]:
    """Return the soft rule that each answer about a word stands for."""
    return [rule for answer in project.answers.values() if (rule := answer.rule)]


def answered_corpus(
    project: Project, tokeniser: Tokeniser, rules: RuleSet | None, seed: int
) -> Corpus:
    """A project's sequences that have an answer, with the same labels that its page trains on."""
    segments, labels = project_segments(project, tokeniser), project_labels(project)

    def place(token: int) -> str:
        return project.documents[int(segments.documents.searchsorted(token, "right")) - 1].place

    tokens = Tokens(segments.bounds, [segments.column()], place)
    find = functools.partial(find_matches, tokens)
    answers = TokenAnswers(tokens.columns[0], SCHEME, labels, find, seed)
    answers.late_types, by_document = late_types(project), defaultdict(list)
    for answer in project.answers.values():
        by_document[answer.document].append(answer)
        answers.record_date(segments, answer)
    for document, own in by_document.items():
        answers.record(answers.ids, segments, document, own)
    words = parse_rules((quote(line), line) for line in word_answers(project))
    masks = answers.masks(answers.ids, [*(rules.rules if rules else ()), *words])
    names = [EITHER.join(itertools.compress(labels, allowed == 0)) for allowed in masks.sets]
    names[answers.unknown] = UNKNOWN
    cells = Column.of(names)
    return known_part(Corpus(tokens, cells.with_ids(cells.ids[masks.ids])))


@dataclass(frozen=True)
class Answers:
    """The source of supervision for masks on a whole text, most of which is unknown.

    Only the tokens near a known one are trained on, so the time follows the answers, not the text.
    """

    masks: Masks
    margin: float

    def term(self, data: TrainingSet) -> Dataset:
        layout, bounds = data.model.layout, data.batch.bounds
        known = np.flatnonzero(self.masks.ids != layout.n_labels)
        own = bounds.searchsorted(known, "right") - 1
        lows = np.maximum(known - _REACH, bounds[own])
        highs = np.minimum(known + _REACH + 1, bounds[own + 1])
        opens = np.flatnonzero(np.concatenate(([True], lows[1:] >= highs[:-1])))
        lengths = highs[np.append(opens[1:], len(known)) - 1] - lows[opens]
        tokens, moves = ranges(lows[opens], lengths), layout.moves.copy()
        moves[layout.n_labels :, : layout.n_labels] = 0  # A run may start or end inside a span.
        batch = Batch(offsets(lengths), data.batch.nodes.take(tokens))
        masks = self.masks._replace(ids=self.masks.ids[tokens])
        return with_margin(Dataset(batch, masks, layout._replace(moves=moves)), self.margin)
