"""A worker's share of the text: it reads it, keeps it, and gives its part of each term.

It numbers its own features, so it is sent, and sends back, only the weights that those use.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewlabel.crf.devices import CPU
from fewlabel.crf.likelihood import Usage
from fewlabel.crf.parameters import Parameters, legal_moves
from fewlabel.crf.solve import summed_terms, usage_of
from fewlabel.features.vocabulary import NO_VOCABULARY, Vocabulary, renumber
from fewlabel.formats.labelled import Labelled, read_labelled
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import Slice
from fewlabel.formats.unlabelled import read_unlabelled
from fewlabel.lattice.cpu.gradient import count_rows
from fewlabel.lattice.layout import make_layout
from fewlabel.lattice.types import Features
from fewlabel.runtime.arrays import F32, F64, I64, U64, Flags, aligned_zeros
from fewlabel.runtime.errors import InputError, NothingFoundError, log
from fewlabel.semi.expectation import Expectations, goal_table
from fewlabel.semi.rule_files import RuleSet
from fewlabel.semi.weak_labels import WordHabits, firm_matches, word_counts
from fewlabel.text.documents import Repairs
from fewlabel.text.schemes import recognise
from fewlabel.text.strings import Strings
from fewlabel.text.tokens import Column, Corpus, Tokens
from fewlabel.training import defaults
from fewlabel.training.defaults import Choices, Recipe
from fewlabel.training.evidence import LocalEvidence, Stage
from fewlabel.training.fitting import Fitter
from fewlabel.training.material import Outline, gather
from fewlabel.training.survey import Census, survey
from fewlabel.training.weights import Shape, dense_tables

_RECIPE_FILES = 50


class Share(NamedTuple):
    """Raw files that were found in a folder may be unreadable."""

    labelled: Sequence[Slice]
    raw: Sequence[tuple[Slice, bool]]
    reading: Reading


def _portable(corpus: Corpus, most: int) -> Corpus:
    """A sample that holds nothing of the rest."""
    sample, place = corpus.sample(most), corpus.tokens.place(0)
    tokens = sample.tokens
    columns = [Column.of(column.cells()) for column in tokens.columns]
    return Corpus(
        Tokens(tokens.bounds, columns, lambda _token: place, tokens.attributes), sample.labels
    )


def _kept(features: Features, kept: Flags) -> Features:
    if kept.all() or not len(features.starts):
        return features
    return renumber(features.copy(), np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32))


class Shard:
    def __init__(self, share: Share, threads: int) -> None:
        self._share, self._threads = share, threads
        self._labelled: Corpus | None = None
        self._raw: Corpus | None = None
        self._expectations: Expectations | None = None

    def _read_labelled(self, slices: Sequence[Slice], repairs: Repairs) -> Labelled | None:
        with contextlib.suppress(NothingFoundError):
            return read_labelled(slices, None, self._share.reading, repairs) if slices else None
        return None

    def _read_raw(self, width: int) -> Iterator[Labelled]:
        for own, may_fail in self._share.raw:
            try:
                yield read_unlabelled(own, self._share.reading, width, is_document=may_fail)
            except NothingFoundError:
                continue
            except InputError as error:
                if not may_fail:
                    raise
                log.warning(str(error))

    def recipe(self, choices: Choices, from_raw: bool) -> Recipe | None:
        """What suits this share, to be used for all."""
        width = choices.template.width if choices.template else 1
        if from_raw:
            parts = list(itertools.islice(self._read_raw(width), _RECIPE_FILES))
            data = Labelled(
                [c for part in parts for c in part.corpora],
                [d for part in parts for d in part.documents],
            )
        else:
            data = self._read_labelled(self._share.labelled[:_RECIPE_FILES], Repairs()) or Labelled(
                [], []
            )
        return (
            defaults.complete(data, choices, Repairs())._replace(corpus=None) if any(data) else None
        )

    def read(
        self, recipe: Recipe, may_differ: bool, most_labelled: int, most_raw: int
    ) -> tuple[list[Corpus | None], list[int]]:
        """Gives samples of both texts; and the labelled sequences and tokens, and raw tokens."""
        repairs = Repairs()
        if data := self._read_labelled(self._share.labelled, repairs):
            self._labelled = own = data.corpus(recipe.tokeniser, repairs)
            about = own.labels, own.tokens.bounds, own.tokens.place
            recognise(*about, recipe.scheme.name)
            if (
                may_differ
                and not recipe.scheme.has_spans
                and (found := recognise(*about)).has_spans
            ):
                raise InputError(
                    f"{own.tokens.place(0)}: these labels are {found.name.upper()}, and the first "
                    "were not; pass --scheme"
                )
        repairs.report()
        parts = [
            each.corpus(recipe.tokeniser, Repairs())
            for each in self._read_raw(recipe.template.width)
        ]
        self._raw = Labelled(parts, []).corpus(recipe.tokeniser, Repairs()) if parts else None
        pairs = (self._labelled, most_labelled), (self._raw, most_raw)
        sizes = [len(each.tokens.bounds) - 1 if each else 0 for each, _ in pairs[:1]]
        return [each and _portable(each, most) for each, most in pairs], sizes + [
            len(each.tokens) if each else 0 for each, _ in pairs
        ]

    def survey(
        self, recipe: Recipe, rules: RuleSet | None, raw_share: float, partial: bool
    ) -> Census | None:
        if self._raw:
            self._raw = self._raw.sample(round(raw_share * len(self._raw.tokens)))
            self._raw = self._raw if len(self._raw.tokens) else None
        if not (self._labelled or self._raw):
            return None
        self._survey = survey(recipe._replace(corpus=self._labelled), self._raw, rules, partial)
        return self._survey.census

    def index(
        self, census: Census, as_features: bool, fitter: Fitter, penalty_kind: str
    ) -> list[tuple[U64, I64]]:
        """The keys of its node and edge features, and how often each occurs."""
        found = self._survey._replace(census=census)
        material = gather(found, as_features, 1, "dense", replace(fitter, threads=self._threads))
        self._evidence = LocalEvidence(
            material, CPU, self._threads, found.recipe.margin, penalty_kind
        )
        model, batch = material.model, material.batch
        return [
            (known.keys, count_rows(own.rows, len(known)))
            for known, own in ((model.nodes, batch.nodes), (model.edges, batch.edges))
        ]

    def names(self, rows: Sequence[I64]) -> list[Strings]:
        model = self._evidence.material.model
        return [
            known.names.take(own)
            for known, own in zip((model.nodes, model.edges), rows, strict=True)
        ]

    def keep(self, kept: Sequence[Flags]) -> Outline:
        """Drop the node and edge features that are too rare in the whole text."""
        material = self._evidence.material
        model, batch = material.model, material.batch
        batch = batch._replace(nodes=_kept(batch.nodes, kept[0]), edges=_kept(batch.edges, kept[1]))
        model = with_features(
            model,
            model.nodes.select(np.flatnonzero(kept[0])),
            model.edges.select(np.flatnonzero(kept[1])),
        )
        labelled = material.labelled._replace(
            batch=batch.part(0, len(material.labelled.batch.bounds) - 1), layout=model.layout
        )
        material = replace(
            material,
            model=model,
            batch=batch,
            labelled=labelled,
            from_rules=material.from_rules[kept[0]],
        )
        self._evidence = replace(self._evidence, material=material)
        return material.outline._replace(model=with_features(model, NO_VOCABULARY, NO_VOCABULARY))

    def word_counts(self, firm: bool) -> tuple[Sequence[str], F64]:
        material = self._evidence.material
        assert material.rules and material.matches
        rules = material.rules.rules
        matches = firm_matches(material.matches, rules) if firm else material.matches
        return material.tokens.columns[0].values, word_counts(material.tokens, matches, rules)

    def set_habits(self, firm: bool, habits: WordHabits) -> None:
        self._evidence.habits[firm] = habits

    def begin(self, stage: Stage) -> tuple[Usage, F64]:
        """Gives what the optimiser needs to know of the features, and the table of goals."""
        evidence, data = self._evidence, self._evidence.dataset(stage)
        goals = evidence.goals(stage) if stage.has_goals else []
        self._expectations = evidence.expectations(stage, goals) if stage.has_goals else None
        terms = evidence.soft_terms(stage)
        if self._expectations:
            pull = self._expectations.pull
            terms.append(lambda _weights, gradient: pull(self._slopes, gradient))
        self._loss = summed_terms(data, terms, self._threads, CPU)
        return usage_of(data), goal_table(goals)

    def measure(self, weights: F32) -> F64:
        """The share of each goal that has tokens here."""
        assert self._expectations
        self._weights = _own_copy(weights)
        return self._expectations.measure(self._weights)

    def gradient(self, weights: F32 | None, slopes: F64) -> tuple[float, F32]:
        """With no weights, at those last measured."""
        own = self._weights if weights is None else _own_copy(weights)
        self._slopes, gradient = slopes, aligned_zeros(len(own))
        return self._loss(own, gradient), gradient

    def label_totals(self, weights: F32) -> F64:
        return self._evidence.label_totals(_own_copy(weights))


def _own_copy(weights: F32) -> F32:
    """What arrives may be read-only, or lie askew of the cache's lines."""
    own = aligned_zeros(len(weights))
    own[:] = weights
    return own


def with_features(model: Parameters, nodes: Vocabulary, edges: Vocabulary) -> Parameters:
    shape = Shape(
        len(nodes), len(edges), len(model.labels), model.template.plain_transitions is not None
    )
    layout = make_layout(
        *dense_tables(shape), legal_moves(model.scheme, model.labels, model.constrained)
    )
    return replace(model, nodes=nodes, edges=edges, layout=layout)
