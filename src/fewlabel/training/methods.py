"""What each `--method` does with labels, rules and raw text."""

from dataclasses import dataclass

import numpy as np

from fewlabel.runtime.arrays import F32
from fewlabel.runtime.errors import log
from fewlabel.semi.hits import type_named
from fewlabel.semi.rule_features import rule_lead
from fewlabel.semi.weak_labels import span_prior
from fewlabel.training.evidence import GUESSED, WEAK, Evidence, Stage
from fewlabel.training.fitting import Fitter

TEACHER_COST = 2.0
_SELF_TRUST = 0.7
_ENTROPY = 0.3
_HOLD = 3.0  # The weight of the labels' shares, beside that of the entropy.
_SHARPENING = 0.25  # The weight of a token's entropy, beside that of a constraint.
_MOST_STEPS = 200  # Of L-BFGS on raw text, whose objective goes on falling long after it matters.


@dataclass(frozen=True)
class Learner:
    evidence: Evidence
    fitter: Fitter
    start: F32 | None
    pseudo_labels: str

    def _fit(self, stage: Stage, start: F32 | None, prior: F32 | None = None) -> F32:
        data, terms = self.evidence.problem(stage)
        most = _MOST_STEPS if stage.has_goals or stage.soft else None
        return self.fitter.fit(
            self.evidence.outline.model, data._replace(prior=prior), start, terms, most
        )

    def _teach(self, stage: Stage, prior: F32 | None = None) -> F32:
        data, terms = self.evidence.problem(stage)
        return self.fitter.fit_roughly(data._replace(prior=prior), TEACHER_COST, terms)

    def supervised(self, prior: F32 | None = None) -> F32:
        if prior is not None and not self.evidence.outline.n_labelled:
            return prior
        return self._fit(Stage(), self.start, prior)

    def _span_prior(self) -> F32 | None:
        outline = self.evidence.outline
        return span_prior(outline.model) if outline.rules and outline.rules.rules else None

    def expectations(self) -> F32:
        outline, prior = self.evidence.outline, self._span_prior()
        start = (
            self.supervised(prior)
            if outline.n_labelled
            else prior
            if self.start is None
            else self.start
        )
        return self._fit(
            Stage(rules=True, firm=True, background=bool(outline.matched)), start, prior
        )

    def rule_teacher(self) -> F32 | None:
        """A model taught by the firm rules."""
        outline = self.evidence.outline
        if outline.only_hints or not (
            outline.rules and any(rule.is_firm for rule in outline.matched)
        ):
            return None
        return self._teach(Stage(WEAK), span_prior(outline.model)) + rule_lead(
            outline.model, outline.rules.rules
        )

    def hints(self) -> F32 | None:
        """Where rules are only features, those of a type that no label shows start with a lead."""
        outline = self.evidence.outline
        if not outline.only_hints:
            return None
        shown = outline.model.scheme.tags(sorted(outline.census.labels)).type_names
        new = [rule for rule in outline.matched if type_named(rule.label, shown) not in shown]
        return rule_lead(outline.model, new) if new else None

    def auto(self, teacher: F32 | None) -> F32:
        outline = self.evidence.outline
        if outline.only_hints or not outline.rules:
            return (self.self_training if outline.n_raw else self.supervised)(self.hints())
        prior = self._span_prior() if teacher is None else teacher
        has_soft_rules = not all(rule.is_firm for rule in outline.matched)
        if not has_soft_rules and not outline.census.constraints:
            return self.supervised(prior)
        stage = Stage(rules=True, background=has_soft_rules and not outline.n_labelled)
        if outline.n_labelled or prior is not None:
            return self._fit(stage, self.supervised(prior), prior)
        # Constraints alone leave the tokens between their features in doubt.
        entropy = _SHARPENING * len(outline.rules.constraints) / outline.n_raw
        return self._fit(stage._replace(entropy=entropy), self._fit(stage, self.start))

    def entropy(self) -> F32:
        """Doubt is cheapest to lose by giving all tokens one label, so labels' shares are held."""
        outline, start = self.evidence.outline, self.supervised()
        before = self.evidence.label_totals(start) / outline.n_raw
        weight = (
            _ENTROPY
            * min(1, outline.n_labelled / outline.n_raw)
            * min(1, max(self.fitter.penalty.l2, 0.01))
        )
        weights = self._fit(
            Stage(shares=before, hold=_HOLD * weight * outline.n_raw, entropy=weight), start
        )
        after = self.evidence.label_totals(weights) / outline.n_raw
        if 1 - after[before.argmax()] < (1 - before.max()) / 2:
            log.warning("entropy regularisation drifted towards one label, and was left out")
            return self.supervised()
        return weights

    def self_training(self, prior: F32 | None = None) -> F32:
        outline, weights = self.evidence.outline, self.supervised(prior)
        if self.pseudo_labels == "confident":
            # Guessed labels are learned first, and then the true ones correct the result.
            taught = np.float32(_SELF_TRUST) * self._teach(Stage(GUESSED, weights))
            return self.supervised(taught if prior is None else taught + prior)
        # The teacher is sharpened, for it has nothing to learn from its own doubts.
        weight = _SELF_TRUST * min(1, outline.n_labelled / outline.n_raw)
        return self._fit(Stage(teacher=2 * weights, soft=weight), weights, prior)
