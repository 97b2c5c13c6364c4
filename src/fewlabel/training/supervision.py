"""One class for each kind of training signal: labels, rules, pseudo-labels and entropy.

Each has one method, `term`, which gives its part of the objective on a training set: label masks
for the likelihood to fit, or a further loss. Instances are small, so a cluster can send them.
"""

from dataclasses import dataclass

import numpy as np

from fewlabel.crf.expectation import Expectations, Goal
from fewlabel.crf.likelihood import Dataset, with_margin
from fewlabel.crf.self_training import SoftLabels, confident_labels
from fewlabel.features.vocabulary import renumber
from fewlabel.lattice.types import Batch
from fewlabel.runtime.arrays import F32, F64, Flags
from fewlabel.training import goals
from fewlabel.training.training_set import TrainingSet
from fewlabel.training.weak_labels import firm_matches, weak_masks


def _without_features(batch: Batch, hidden: Flags) -> Batch:
    rows = np.where(hidden, -1, np.arange(len(hidden))).astype(np.int32)
    return batch._replace(nodes=renumber(batch.nodes.copy(), rows))


@dataclass(frozen=True)
class Labels:
    """The labels that people gave, whole or partial."""

    margin: float

    def term(self, data: TrainingSet) -> Dataset:
        return with_margin(data.labelled, self.margin)


@dataclass(frozen=True)
class WeakLabels:
    """Partial labels from the firm rules, on all the text.

    The model is not shown the rules' own features, or it would only learn to copy them. Nor is it
    shown an encoder's, which learn later and from less text.
    """

    def term(self, data: TrainingSet) -> Dataset:
        assert data.rules and data.hits.matches
        model, rules = data.model, data.rules.rules
        matches = firm_matches(data.hits.matches, rules)
        masks = weak_masks(model, data.tokens, matches, rules, data.word_stats.get(True))
        hidden = data.rule_features | _encoder_features(data)
        return Dataset(_without_features(data.batch, hidden), masks, model.layout)


def _encoder_features(data: TrainingSet) -> Flags:
    """For each node feature, whether it is one of the encoder's, which come last."""
    model = data.model
    size = model.encoder.projection.shape[1] if model.encoder else 0
    return np.arange(len(model.nodes)) >= len(model.nodes) - size


@dataclass(frozen=True)
class PseudoLabels:
    """The labels of the raw text that a teacher's weights give at least this probability."""

    teacher: F32
    least: float = 0.9

    def term(self, data: TrainingSet) -> Dataset:
        lattice = data.lattice(data.raw, self.teacher)
        masks = confident_labels(lattice, None, len(data.model.labels), self.least)
        return Dataset(data.raw, masks, data.model.layout)


@dataclass(frozen=True)
class EncoderPseudoLabels:
    """A teacher's confident labels on all the text, for the encoder's features alone to learn."""

    teacher: F32

    def term(self, data: TrainingSet) -> Dataset:
        lattice = data.lattice(data.batch, self.teacher)
        masks = confident_labels(lattice, None, len(data.model.labels), PseudoLabels.least)
        batch = _without_features(data.batch, ~_encoder_features(data))
        return Dataset(batch, masks, data.model.layout)


@dataclass(frozen=True)
class Posterior:
    """The cross-entropy on the raw text from a teacher's whole posterior, times a weight."""

    teacher: F32
    weight: float

    def term(self, data: TrainingSet) -> SoftLabels:
        teacher, counts = map(data.model.device.place, (self.teacher, np.zeros_like(self.teacher)))
        return SoftLabels(data.lattice(data.raw), teacher, counts, self.weight)


def _expectations(
    data: TrainingSet, batch: Batch, aims: list[Goal], entropy: float
) -> Expectations:
    sizes = int(batch.bounds[-1]), len(data.model.labels)
    return Expectations(data.lattice(batch), aims, *sizes, entropy)


@dataclass(frozen=True)
class RuleExpectations:
    """Generalized expectation for Mallet's constraints and for the rules that are not firm."""

    penalty: str  # For the constraints: auto, kl or l2.
    firm: bool = False  # Whether to include the firm rules.
    background: bool = False  # Whether to expect O where nothing suggests an entity.
    entropy: float = 0  # The weight of each sequence's entropy.

    def term(self, data: TrainingSet) -> Expectations:
        assert data.rules
        model, (_, rules, constraints), aims = data.model, data.rules, []
        if matches := data.hits.matches:
            own = zip(rules, goals.rule_goals(model, data.tokens, matches, rules), strict=True)
            aims = [goal for rule, goal in own if self.firm or not rule.is_firm]
            if self.background:
                stats = data.word_stats.get(False)
                aims += goals.background_goals(model, data.tokens, matches, rules, stats)
        for each, tokens in zip(constraints, data.hits.constraint_tokens, strict=True):
            aims += goals.constraint_goals(model, each, tokens, self.penalty)
        return _expectations(data, data.batch, aims, self.entropy)


@dataclass(frozen=True)
class Entropy:
    """Entropy regularisation on the raw text, with each label held to its share of the tokens."""

    weight: float
    shares: F64
    share_weight: float

    def term(self, data: TrainingSet) -> Expectations:
        aims = goals.proportion_goals(self.shares, int(data.raw.bounds[-1]), self.share_weight)
        return _expectations(data, data.raw, aims, self.weight)
