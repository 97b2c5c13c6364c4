"""A training corpus in memory, as feature arrays with its labels and its rule matches."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from fewlabel.crf.likelihood import Dataset
from fewlabel.crf.parameters import Parameters
from fewlabel.lattice.types import Batch, Lattice, Masks
from fewlabel.optimize.lbfgs import Loss
from fewlabel.rules.files import RuleSet
from fewlabel.rules.hits import RuleHits, labels_of_type, token_hits, type_named
from fewlabel.rules.syntax import NOTHING
from fewlabel.runtime.arrays import F32, F64, I64, Flags
from fewlabel.runtime.errors import InputError
from fewlabel.text.schemes import UNKNOWN
from fewlabel.text.tokens import Column, Corpus, Tokens, even_sample
from fewlabel.training.features import Indexed, blank_model, index_features
from fewlabel.training.fit import Fitter
from fewlabel.training.label_counts import CountedText, LabelCounts
from fewlabel.training.labels import read_gold
from fewlabel.training.rule_features import RULE_LINES
from fewlabel.training.spec import ModelSpec
from fewlabel.training.weak_labels import WordStats
from fewlabel.training.weights import choose_tables


class Supervision[Term](Protocol):
    """A source of knowledge about a text. Its term is masks to fit, or a loss to add to them."""

    def term(self, data: TrainingSet) -> Term: ...


@dataclass(frozen=True)
class TrainingSet:
    """The `TrainingData` of one computer. A cluster's workers each hold one too."""

    model: Parameters  # With no weights yet.
    rules: RuleSet | None
    counts: LabelCounts
    tokens: Tokens
    batch: Batch
    n_labelled: int  # The first sequences are labelled, and the others are raw text.
    gold: Masks  # Of the labelled sequences.
    hits: RuleHits
    rule_features: Flags  # For each node feature, whether it tells what a rule matches.
    threads: int
    # Where this is one part of a text: how the whole uses its words, by the firm rules or by all.
    word_stats: dict[bool, WordStats] = field(default_factory=dict)

    @property
    def labelled(self) -> Dataset:
        batch = self.batch
        is_whole = self.n_labelled == len(batch.bounds) - 1
        part = batch if is_whole else batch.part(0, self.n_labelled)
        return Dataset(part, self.gold, self.model.layout)

    @property
    def raw(self) -> Batch:
        return self.batch.part(self.n_labelled, len(self.batch.bounds) - 1)

    def lattice(self, batch: Batch, weights: F32 | None = None) -> Lattice:
        """Return a lattice that holds `weights`; or without them, one that computes gradients."""
        device = self.model.device
        lattice = device.lattice(batch, self.model.layout, self.threads, learns=weights is None)
        if weights is not None:
            lattice.load(device.place(weights))
        return lattice

    def objective(
        self, masks: Supervision[Dataset], *others: Supervision[Loss]
    ) -> tuple[Dataset, list[Loss]]:
        return masks.term(self), [source.term(self) for source in others]

    def label_totals(self, weights: F32) -> F64:
        marginals, _ = self.lattice(self.raw, weights).marginals(None)
        return marginals.sum(axis=0, dtype=np.float64)[: len(self.model.labels)]

    def sample(self, raw_tokens: int) -> TrainingSet:
        """Keep the labelled sequences, and about this many raw tokens, sampled evenly."""
        if raw_tokens >= self.counts.raw_tokens:
            return self
        raw: I64 = even_sample(self.batch.bounds[self.n_labelled :], raw_tokens)
        chosen = np.concatenate((np.arange(self.n_labelled), self.n_labelled + raw))
        tokens = self.tokens.take(chosen)
        return replace(
            self,
            counts=self.counts._replace(raw_tokens=len(tokens) - self.counts.labelled_tokens),
            tokens=tokens,
            batch=self.batch.take(chosen),
            hits=RuleHits.find(self.rules, tokens),
        )


def _rule_labels(spec: ModelSpec, rules: RuleSet, counts: LabelCounts) -> list[str]:
    """The labels that the matching rules and constraints need."""
    known = sorted(counts.labels)
    types = spec.scheme.tags(known).type_names
    matched = [rules.rules[k] for k in np.flatnonzero(counts.rule_hits)]
    names = {
        type_named(name, types) for each in matched for name in (each.label, each.before) if name
    }
    if not known and (spec.preset != "fields" if names else any(r.is_firm for r in rules.rules)):
        names.add(NOTHING)
    labels = [label for name in names for label in labels_of_type(spec.scheme, name, known)]
    constraints = [rules.constraints[k] for k in np.flatnonzero(counts.constraint_hits)]
    return labels + [target.label for each in constraints for target in each.targets]


def _without_false_outside(spec: ModelSpec, text: CountedText) -> Corpus:
    """Where the labels never show a firm rule's type, make the O of its matches unknown."""
    labels, matches = text.labelled.labels, text.hits.matches
    if not (text.rules and matches and NOTHING in labels.values and spec.scheme.has_spans):
        return text.labelled
    types = spec.scheme.tags(sorted(text.counts.labels)).type_names
    is_new = np.array(
        [
            rule.is_firm and type_named(rule.label, types) not in (*types, NOTHING)
            for rule in text.rules.rules
        ]
    )
    places = token_hits(matches.where(is_new[matches.rules])).tokens
    ids, values = labels.ids.copy(), list(labels.values)
    if not len(places := places[places < len(ids)]):
        return text.labelled
    values += [UNKNOWN] * (UNKNOWN not in values)
    ids[places[ids[places] == values.index(NOTHING)]] = values.index(UNKNOWN)
    return Corpus(text.labelled.tokens, Column(ids, values))


def _rule_features(indexed: Indexed) -> Flags:
    nodes = indexed.nodes
    if not any(is_rule := [line.text in RULE_LINES for line in nodes.lines]):
        return np.zeros(len(nodes.vocabulary), np.bool_)
    return np.array(is_rule)[nodes.firsts % len(nodes.lines)]


def build_training_set(
    spec: ModelSpec, text: CountedText, fitter: Fitter, more_labels: Sequence[str] = ()
) -> TrainingSet:
    """Number a text's labels and features. The model gets `more_labels` in any case."""
    options, counts = fitter.options, text.counts
    labels = [*sorted(counts.labels), *more_labels]
    if text.rules and not (labels := labels + _rule_labels(spec, text.rules, counts)):
        raise InputError(
            "no rule matches the text, and nothing is labelled; see `fewlabel rules check`"
        )
    labelled = _without_false_outside(spec, text)
    gold = read_gold(labelled, spec.scheme, options.partial, spec.constrained, further=labels)
    indexed = index_features(text.tokens, spec.template, options.min_count, fitter.threads)

    # Observed weights come from the labels alone, so they leave nothing for other sources to set.
    is_supervised = not (counts.raw_tokens or text.rules)
    kind = options.weights
    if kind == "auto" and not (spec.preset and is_supervised):
        kind = "dense"
    tables = choose_tables(kind, indexed.batch, gold.masks, indexed.shape(len(gold.labels)))
    remedy = "pass --weights observed, or " * (is_supervised and kind != "observed")
    remedy += "drop rare features with --min-count 2"
    _, model = blank_model(
        indexed, gold, tables, fitter.bytes_needed, remedy, spec.scheme, spec.constrained
    )
    return TrainingSet(
        replace(model, tokeniser=spec.tokeniser, device=fitter.device),
        text.rules,
        counts,
        text.tokens,
        indexed.batch,
        len(labelled.tokens.bounds) - 1,
        gold.masks,
        text.hits,
        _rule_features(indexed),
        fitter.threads,
    )
