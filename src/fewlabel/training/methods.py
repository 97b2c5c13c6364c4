"""What each `--method` does with labels, rules and raw text."""

from dataclasses import dataclass

import numpy as np

from fewlabel.crf.likelihood import Dataset, with_margin
from fewlabel.features.vocabulary import renumber
from fewlabel.lattice.types import Batch, Lattice, Masks
from fewlabel.runtime.arrays import F32
from fewlabel.runtime.errors import log
from fewlabel.semi import goals as aims
from fewlabel.semi.expectation import Expectations, Goal
from fewlabel.semi.rule_features import rule_lead
from fewlabel.semi.self_training import SoftLabels, confident_labels
from fewlabel.semi.weak_labels import firm_matches, span_prior, weak_masks
from fewlabel.training.fitting import Fitter
from fewlabel.training.material import Material

TEACHER_COST = 2.0
SURE = 0.9  # The probability from which a model's own label is learned from.
_SELF_TRUST = 0.7
_ENTROPY = 0.3
_HOLD = 3.0  # The weight of the labels' shares, beside that of the entropy.
_SHARPENING = 0.25  # The weight of a token's entropy, beside that of a constraint.
_MOST_STEPS = 200  # Of L-BFGS on raw text, whose objective goes on falling long after it matters.


@dataclass(frozen=True)
class Learner:
    material: Material
    fitter: Fitter
    margin: float
    start: F32 | None
    penalty_kind: str  # For Mallet's constraints.
    pseudo_labels: str

    def _lattice(self, batch: Batch, weights: F32 | None = None) -> Lattice:
        """One that learns; or, given weights, one that is loaded with them."""
        device, layout = self.fitter.device, self.material.model.layout
        lattice = device.lattice(batch, layout, self.fitter.threads, learns=weights is None)
        if weights is not None:
            lattice.load(device.place(weights))
        return lattice

    def _labelled(self, prior: F32 | None = None) -> Dataset:
        return with_margin(self.material.labelled, self.margin)._replace(prior=prior)

    def _raw(self) -> Batch:
        batch = self.material.batch
        return batch.part(len(self.material.labelled.batch.bounds) - 1, len(batch.bounds) - 1)

    def supervised(self, prior: F32 | None = None) -> F32:
        if prior is not None and not self.material.n_labelled:
            return prior
        return self.fitter.fit(self.material.model, self._labelled(prior), self.start)

    def goals(self, firm_too: bool) -> list[Goal]:
        material, found = self.material, []
        if material.rules and material.matches:
            about = material.model, material.tokens, material.matches, material.rules.rules
            own = zip(material.rules.rules, aims.rule_goals(*about), strict=True)
            found = [goal for rule, goal in own if (firm_too or not rule.is_firm) and goal.size]
            if found and (firm_too or not material.n_labelled):
                found += aims.background_goals(*about)
        for each, places in zip(
            material.rules.constraints if material.rules else (),
            material.constraint_places,
            strict=True,
        ):
            found += (
                aims.constraint_goals(material.model, each, places, self.penalty_kind)
                if len(places)
                else []
            )
        return found

    def _with_term(
        self,
        batch: Batch,
        goals: list[Goal],
        start: F32 | None,
        prior: F32 | None,
        entropy: float = 0,
    ) -> F32:
        model = self.material.model
        term = Expectations(
            self._lattice(batch), goals, int(batch.bounds[-1]), len(model.labels), entropy
        )
        return self.fitter.fit(model, self._labelled(prior), start, [term], _MOST_STEPS)

    def expectations(self) -> F32:
        material = self.material
        prior = span_prior(material.model) if material.matches else None
        start = (
            self.supervised(prior)
            if material.n_labelled
            else self.start
            if self.start is not None
            else prior
        )
        return self._with_term(material.batch, self.goals(firm_too=True), start, prior)

    def _without_rule_features(self) -> Batch:
        batch, from_rules = self.material.batch, self.material.from_rules
        numbers = np.where(from_rules, -1, np.arange(len(from_rules))).astype(np.int32)
        return batch._replace(nodes=renumber(batch.nodes.copy(), numbers))

    def rule_teacher(self) -> F32 | None:
        """A model taught by the firm rules."""
        material = self.material
        if material.only_hints or not (material.rules and material.matches):
            return None
        model, rules = material.model, material.rules.rules
        if not len((matches := firm_matches(material.matches, rules)).rules):
            return None
        # It must find the entities without seeing the rules, or it would only copy them.
        data = Dataset(
            self._without_rule_features(),
            weak_masks(model, material.tokens, matches, rules),
            model.layout,
            prior=span_prior(model),
        )
        weights = self.fitter.fit_roughly(data, TEACHER_COST)
        return weights + rule_lead(model, rules)

    def auto(self, teacher: F32 | None) -> F32:
        material, prior = self.material, teacher
        if material.only_hints or not material.rules:
            has_raw = len(material.tokens) > material.n_labelled
            return self.self_training() if has_raw else self.supervised()
        if prior is None and material.matches:
            prior = span_prior(material.model)
        if not (goals := self.goals(firm_too=False)):
            return self.supervised(prior)
        if material.n_labelled or prior is not None:
            return self._with_term(material.batch, goals, self.supervised(prior), prior)
        # Constraints alone leave the tokens between their features in doubt.
        weights = self._with_term(material.batch, goals, self.start, None)
        entropy = _SHARPENING * len(material.constraint_places) / len(material.tokens)
        return self._with_term(material.batch, goals, weights, None, entropy)

    def _label_shares(self, weights: F32) -> np.ndarray:
        marginals, _ = self._lattice(self._raw(), weights).marginals(None)
        return marginals.mean(axis=0, dtype=np.float64)[: len(self.material.model.labels)]

    def entropy(self) -> F32:
        """Doubt is cheapest to lose by giving all tokens one label, so labels' shares are held."""
        start, raw, n_labelled = self.supervised(), self._raw(), self.material.n_labelled
        n_raw, before = int(raw.bounds[-1]), self._label_shares(start)
        weight = _ENTROPY * min(1, n_labelled / n_raw) * min(1, max(self.fitter.penalty.l2, 0.01))
        weights = self._with_term(
            raw,
            aims.proportion_goals(before, n_raw, _HOLD * weight * n_raw),
            start,
            None,
            weight,
        )
        if 1 - self._label_shares(weights)[before.argmax()] < (1 - before.max()) / 2:
            log.warning("entropy regularisation drifted towards one label, and was left out")
            return self.supervised()
        return weights

    def pseudo_labelled(
        self, masks: Masks, prior: F32 | None = None, sequences: Batch | None = None
    ) -> F32:
        """Learn from guessed labels first, and then let the true ones correct the result."""
        data = Dataset(sequences or self._raw(), masks, self.material.model.layout, prior=prior)
        return self.fitter.fit_roughly(data, TEACHER_COST)

    def self_training(self) -> F32:
        weights, raw, model = self.supervised(), self._raw(), self.material.model
        if self.pseudo_labels == "confident":
            masks = confident_labels(self._lattice(raw, weights), None, len(model.labels), SURE)
            return self.supervised(np.float32(_SELF_TRUST) * self.pseudo_labelled(masks))
        # The teacher is sharpened, for it has nothing to learn from its own doubts.
        place, weight = (
            self.fitter.device.place,
            _SELF_TRUST * min(1, self.material.n_labelled / int(raw.bounds[-1])),
        )
        term = SoftLabels(
            self._lattice(raw), place(2 * weights), place(np.zeros_like(weights)), weight
        )
        return self.fitter.fit(model, self._labelled(), weights, [term], _MOST_STEPS)
