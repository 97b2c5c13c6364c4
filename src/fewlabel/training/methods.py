"""The training methods: which sources of supervision each `--method` fits, and in which stages.

A prior is the weights that the L2 penalty pulls towards. It is how one stage hands its knowledge to
the next, while the labels keep the last word. docs/methods.md describes each method.
"""

from dataclasses import dataclass

import numpy as np

from fewlabel.crf.likelihood import Dataset
from fewlabel.optimize.lbfgs import Loss
from fewlabel.rules.hits import type_named
from fewlabel.rules.syntax import NOTHING, Rule
from fewlabel.runtime.arrays import F32
from fewlabel.runtime.errors import InputError, log
from fewlabel.training.data import TrainingData
from fewlabel.training.fit import ROUGH_TOLERANCE, Fitter
from fewlabel.training.rule_features import rule_lead
from fewlabel.training.supervision import (
    Entropy,
    Posterior,
    PseudoLabels,
    RuleExpectations,
    WeakLabels,
)
from fewlabel.training.training_set import Supervision
from fewlabel.training.weak_labels import span_prior

TEACHER_COST = 2.0
_PSEUDO_LABEL_WEIGHT = 0.7
_ENTROPY_WEIGHT = 0.3
_SHARE_WEIGHT = 3.0  # Of holding the labels' shares, relative to the entropy's weight.
_CONSTRAINT_ENTROPY = 0.25  # The weight of one token's entropy, relative to a constraint's.
_MOST_RAW_PASSES = 200  # An objective over raw text goes on falling long after it matters.


@dataclass(frozen=True)
class Trainer:
    """Runs a method on some data. `train`, the annotation page and `simulate` all use it."""

    data: TrainingData
    fitter: Fitter
    labels: Supervision[Dataset]  # A labelled file, or a person's answers.
    has_labels: bool
    start: F32 | None = None  # Weights to start from.

    def run(self) -> F32:
        methods = {"ge": self.expectations, "entropy": self.entropy, "self": self.self_training}
        return methods.get(self.fitter.options.method, lambda: self.auto(self.rule_prior()))()

    def _fit(self, start: F32 | None, prior: F32 | None, *others: Supervision[Loss]) -> F32:
        data, losses = self.data.objective(self.labels, *others)
        passes = _MOST_RAW_PASSES if others else None
        data = data._replace(prior=prior)
        return self.fitter.fit(self.data.model, data, start, losses, max_passes=passes)

    def teach(self, source: Supervision[Dataset], c: float, prior: F32 | None = None) -> F32:
        """Fit a model to one source, only well enough to be the prior of another."""
        data, losses = self.data.objective(source)
        return self.fitter.fit_roughly(data._replace(prior=prior), c, losses)

    def supervised(self, prior: F32 | None = None) -> F32:
        if prior is not None and not self.has_labels:
            return prior
        return self._fit(self.start, prior)

    @property
    def _matched_rules(self) -> list[Rule]:
        rules, hits = self.data.rules, self.data.counts.rule_hits
        return [rules.rules[k] for k in np.flatnonzero(hits)] if rules else []

    @property
    def _rules_are_hints(self) -> bool:
        """Where labelled fields cover all the text, rules say too little about their bounds."""
        rules, labels = self.data.rules, self.data.counts.labels
        has_fields = bool(labels) and self.data.model.scheme.has_spans and NOTHING not in labels
        return has_fields and rules is not None and not rules.constraints

    @property
    def has_expectations(self) -> bool:
        """Whether `auto` has constraints, or rules that are not firm, to meet in a last stage."""
        has_soft_rules = not all(rule.is_firm for rule in self._matched_rules)
        has_constraints = bool(self.data.counts.constraint_hits.any())
        return (has_soft_rules or has_constraints) and not self._rules_are_hints

    @property
    def has_teacher(self) -> bool:
        """Whether `rule_prior` trains a model on the firm rules' labels."""
        return not self._rules_are_hints and any(rule.is_firm for rule in self._matched_rules)

    def _span_prior(self) -> F32 | None:
        return span_prior(self.data.model) if self.data.rules and self.data.rules.rules else None

    def rule_prior(self) -> F32 | None:
        """The first stage of `auto`: what the firm rules teach, which no label changes."""
        model = self.data.model
        if self._rules_are_hints:
            shown = model.scheme.tags(sorted(self.data.counts.labels)).type_names
            new = [
                rule for rule in self._matched_rules if type_named(rule.label, shown) not in shown
            ]
            return rule_lead(model, new) if new else None
        if not (self.data.rules and self.has_teacher):
            return self._span_prior()
        lead = rule_lead(model, self.data.rules.rules)
        if self.has_labels or self.has_expectations:
            return self.teach(WeakLabels(), TEACHER_COST, span_prior(model)) + lead
        # No stage follows, so the options that shape the result apply to this one.
        options, (data, losses) = self.fitter.options, self.data.objective(WeakLabels())
        weights = self.fitter.fit(
            model,
            data._replace(prior=span_prior(model) + lead),
            self.start,
            losses,
            c=options.c or TEACHER_COST,
            tolerance=None if options.is_set("tolerance") else ROUGH_TOLERANCE,
        )
        return np.where(lead != 0, lead, weights)  # The L1 penalty must not remove the rules.

    def auto(self, prior: F32 | None) -> F32:
        """The other stages of `auto`: the labels, and then the raw text or the remaining rules."""
        rules, counts = self.data.rules, self.data.counts
        if rules is None or self._rules_are_hints:
            can_self_train = counts.raw_tokens and not self.data.model.encoder
            return self.self_training(prior) if can_self_train else self.supervised(prior)
        if not self.has_expectations:
            return self.supervised(prior)
        penalty = self.fitter.options.penalty
        if self.has_labels or prior is not None:
            background = not (self.has_labels or all(r.is_firm for r in self._matched_rules))
            start = self.supervised(prior) if self.has_labels or self.start is None else self.start
            return self._fit(start, prior, RuleExpectations(penalty, background=background))
        # Constraints alone leave the tokens between their features in doubt.
        entropy = _CONSTRAINT_ENTROPY * len(rules.constraints) / counts.raw_tokens
        start = self._fit(self.start, None, RuleExpectations(penalty))
        return self._fit(start, None, RuleExpectations(penalty, entropy=entropy))

    def expectations(self) -> F32:
        """Generalized expectation for every rule, firm or not."""
        prior = self._span_prior()
        start = self.start
        if self.has_labels or (start is None and prior is not None):
            start = self.supervised(prior)
        background = bool(self._matched_rules)
        source = RuleExpectations(self.fitter.options.penalty, firm=True, background=background)
        return self._fit(start, prior, source)

    def _labelled_ratio(self) -> float:
        """Labelled tokens per raw token, up to 1. It keeps raw text from outweighing the labels."""
        if not self.data.counts.raw_tokens:
            raise InputError("--raw-limit leaves no raw sequence to learn from; raise it")
        return min(1, self.data.counts.labelled_tokens / self.data.counts.raw_tokens)

    def entropy(self) -> F32:
        """Entropy regularisation. One label for every token has no entropy, so shares are held."""
        weight = _ENTROPY_WEIGHT * self._labelled_ratio() * min(1, max(1 / self.fitter.c, 0.01))
        start, n_raw = self.supervised(), self.data.counts.raw_tokens
        before = self.data.label_totals(start) / n_raw
        weights = self._fit(start, None, Entropy(weight, before, _SHARE_WEIGHT * weight * n_raw))
        after = self.data.label_totals(weights) / n_raw
        if 1 - after[before.argmax()] < (1 - before.max()) / 2:
            log.warning("entropy regularisation drifted towards one label, and was left out")
            return self.supervised()
        return weights

    def self_training(self, prior: F32 | None = None) -> F32:
        weight, weights = _PSEUDO_LABEL_WEIGHT * self._labelled_ratio(), self.supervised(prior)
        if self.fitter.options.pseudo_labels == "soft":
            # The teacher is sharpened, since a model learns nothing from its own doubts.
            return self._fit(weights, prior, Posterior(2 * weights, weight))
        # The guessed labels are learned first, and then the true ones correct the result.
        taught = np.float32(_PSEUDO_LABEL_WEIGHT) * self.teach(PseudoLabels(weights), TEACHER_COST)
        return self.supervised(taught if prior is None else taught + prior)
