"""One worker's share of a training text, and its part of each loss and gradient.

A shard numbers its own features, so it receives and returns only the weights that those use.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewlabel.crf.curvature import usage_of
from fewlabel.crf.devices import CPU
from fewlabel.crf.expectation import Expectations
from fewlabel.crf.likelihood import Dataset, Usage
from fewlabel.crf.parameters import Parameters
from fewlabel.crf.solve import summed_terms
from fewlabel.features.vocabulary import NO_VOCABULARY, renumber
from fewlabel.lattice.cpu.gradient import count_rows
from fewlabel.lattice.types import Features
from fewlabel.optimize.lbfgs import Loss
from fewlabel.rules.files import RuleSet
from fewlabel.runtime.arrays import F32, F64, I64, U64, Flags, aligned_zeros
from fewlabel.runtime.errors import InputError, NothingFoundError, log
from fewlabel.text.schemes import recognise
from fewlabel.text.strings import Strings
from fewlabel.text.tokens import Column, Corpus, Tokens
from fewlabel.training.data import count_text
from fewlabel.training.fit import Fitter
from fewlabel.training.inputs import Inputs, read_text
from fewlabel.training.label_counts import LabelCounts
from fewlabel.training.spec import ModelSpec
from fewlabel.training.training_set import Supervision, build_training_set
from fewlabel.training.weak_labels import WordStats, firm_matches, word_counts
from fewlabel.training.weights import with_dense_layout

_SPEC_FILES = 50


def _portable(corpus: Corpus | None, most: int) -> Corpus | None:
    """A sample that can be sent to the client, and holds no word of the rest."""
    if corpus is None:
        return None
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


def _aligned(weights: F32) -> F32:
    """Copy weights that have arrived, which may be read-only or off a cache line."""
    own = aligned_zeros(len(weights))
    own[:] = weights
    return own


class Shard:
    def __init__(self, share: Inputs, threads: int) -> None:
        # Rare features are dropped later, by their counts in the whole text.
        options = replace(share.options, threads=threads, min_count=1, weights="dense")
        self._share = replace(share, options=options)

    def choose_spec(self) -> ModelSpec | None:
        """Return the spec that suits the first files of this share, if they have any text."""
        share, most = self._share, _SPEC_FILES * (not self._share.has_labels)
        first = replace(
            share,
            labelled=share.labelled[:_SPEC_FILES],
            raw=share.raw[:most],
            raw_documents=share.raw_documents[:most],
        )
        log.addFilter(silence := lambda _record: False)  # `read` will report the same.
        try:
            return read_text(first, is_share=True).spec
        except NothingFoundError:
            return None
        finally:
            log.removeFilter(silence)

    def read(
        self, spec: ModelSpec, most_labelled: int, most_raw: int
    ) -> tuple[Corpus | None, Corpus | None, int]:
        """Return samples of the labelled and the raw text, and the number of raw tokens."""
        self._text = _, labelled, raw = read_text(self._share, spec, is_share=True)
        if labelled:
            about = labelled.labels, labelled.tokens.bounds, labelled.tokens.place
            recognise(*about, spec.scheme.name)
            is_guessed = self._share.options.scheme == "auto" and not spec.scheme.has_spans
            if is_guessed and (found := recognise(*about)).has_spans:
                raise InputError(
                    f"{labelled.tokens.place(0)}: these labels are {found.name.upper()}, and the "
                    "first were not; pass --scheme"
                )
        size = len(raw.tokens) if raw else 0
        return _portable(labelled, most_labelled), _portable(raw, most_raw), size

    def count(self, rules: RuleSet | None, raw_limit: int) -> LabelCounts | None:
        self._counted = count_text(self._text, rules, raw_limit, self._share.options.partial)
        return self._counted.counts if self._counted else None

    def index(
        self, spec: ModelSpec, counts: LabelCounts, more_labels: Sequence[str]
    ) -> list[tuple[U64, I64]]:
        """Return the keys of the node and the edge features, and how often each occurs here."""
        assert self._counted
        text, fitter = self._counted._replace(counts=counts), Fitter(self._share.options, spec.c)
        self._data = data = build_training_set(spec, text, fitter, more_labels)
        sides = (data.model.nodes, data.batch.nodes), (data.model.edges, data.batch.edges)
        return [(known.keys, count_rows(own.rows, len(known))) for known, own in sides]

    def names(self, node_rows: I64, edge_rows: I64) -> tuple[Strings, Strings]:
        model = self._data.model
        return model.nodes.names.take(node_rows), model.edges.names.take(edge_rows)

    def keep(self, nodes: Flags, edges: Flags) -> Parameters:
        """Drop the features that are too rare in the whole text. Return the model without any."""
        data, batch = self._data, self._data.batch
        self._data = replace(
            data,
            model=with_dense_layout(
                data.model,
                nodes=data.model.nodes.select(np.flatnonzero(nodes)),
                edges=data.model.edges.select(np.flatnonzero(edges)),
            ),
            batch=batch._replace(nodes=_kept(batch.nodes, nodes), edges=_kept(batch.edges, edges)),
            rule_features=data.rule_features[nodes],
        )
        return with_dense_layout(data.model, nodes=NO_VOCABULARY, edges=NO_VOCABULARY)

    def word_counts(self, firm: bool) -> tuple[Sequence[str], F64]:
        data = self._data
        assert data.rules and data.hits.matches
        rules = data.rules.rules
        matches = firm_matches(data.hits.matches, rules) if firm else data.hits.matches
        return data.tokens.columns[0].values, word_counts(data.tokens, matches, rules)

    def set_word_stats(self, firm: bool, stats: WordStats) -> None:
        self._data.word_stats[firm] = stats

    def begin(
        self, masks: Supervision[Dataset], *others: Supervision[Loss]
    ) -> tuple[Usage, F64 | None]:
        """Start a stage. Return the features' usage, and the table of any expectations' goals."""
        dataset, losses = self._data.objective(masks, *others)
        self._expectations = found = next((x for x in losses if isinstance(x, Expectations)), None)
        if found:  # The penalty depends on the whole text, so the client sends its slopes.
            losses[losses.index(found)] = lambda _weights, out: found.pull(self._slopes, out)
        self._loss = summed_terms(dataset, losses, self._data.threads, CPU)
        return usage_of(dataset), found.table if found else None

    def measure(self, weights: F32) -> F64:
        """Return the expected share of each goal that has tokens here."""
        assert self._expectations
        self._weights = _aligned(weights)
        return self._expectations.measure(self._weights)

    def gradient(self, weights: F32 | None, slopes: F64) -> tuple[float, F32]:
        """Return the loss and its gradient at `weights`; or without any, at those last measured."""
        own = self._weights if weights is None else _aligned(weights)
        self._slopes, gradient = slopes, aligned_zeros(len(own))
        return self._loss(own, gradient), gradient

    def label_totals(self, weights: F32) -> F64:
        return self._data.label_totals(_aligned(weights))
