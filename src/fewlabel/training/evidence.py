"""The terms that labels, rules and raw text give, for whichever stage of a method asks."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from fewlabel.crf.devices import Device
from fewlabel.crf.likelihood import Dataset, with_margin
from fewlabel.features.vocabulary import renumber
from fewlabel.lattice.types import Batch, Lattice
from fewlabel.optimize.lbfgs import Loss
from fewlabel.runtime.arrays import F32, F64
from fewlabel.semi import goals as aims
from fewlabel.semi.expectation import Expectations, Goal
from fewlabel.semi.self_training import SoftLabels, confident_labels
from fewlabel.semi.weak_labels import WordHabits, firm_matches, weak_masks
from fewlabel.training.material import Material, Outline

SURE = 0.9  # The probability from which a model's own label is learned from.
TRUE, WEAK, GUESSED = "true", "weak", "guessed"


class Stage(NamedTuple):
    """What one run of the optimiser minimises."""

    labels: str = TRUE  # Or those that firm rules give, or that the teacher is sure of.
    teacher: F32 | None = None
    soft: float = 0  # The weight of the teacher's whole posterior on the raw text.
    rules: bool = False  # Whether to meet the constraints and the rules that are not firm,
    firm: bool = False  # and the firm ones,
    background: bool = False  # and to keep what no rule speaks of outside.
    shares: F64 | None = None  # Or, on the raw text, to hold each label's share,
    hold: float = 0  # with this weight.
    entropy: float = 0

    @property
    def has_goals(self) -> bool:
        return self.rules or self.shares is not None


class Evidence(Protocol):
    """The text may be here, or spread over a cluster."""

    @property
    def outline(self) -> Outline: ...

    def problem(self, stage: Stage) -> tuple[Dataset, list[Loss]]:
        """The likelihood's data, and the further terms."""

    def label_totals(self, weights: F32) -> F64:
        """The expected number of raw tokens with each label."""


@dataclass(frozen=True)
class LocalEvidence:
    material: Material
    device: Device
    threads: int
    margin: float
    penalty_kind: str  # For Mallet's constraints.
    # Those of a larger text that this is a part of: by the firm rules (True), or by all.
    habits: dict[bool, WordHabits] = field(default_factory=dict)

    @property
    def outline(self) -> Outline:
        return self.material.outline

    def _lattice(self, batch: Batch, weights: F32 | None = None) -> Lattice:
        """One that learns; or, given weights, one that is loaded with them."""
        layout = self.material.model.layout
        lattice = self.device.lattice(batch, layout, self.threads, learns=weights is None)
        if weights is not None:
            lattice.load(self.device.place(weights))
        return lattice

    def _raw(self) -> Batch:
        batch = self.material.batch
        return batch.part(len(self.material.labelled.batch.bounds) - 1, len(batch.bounds) - 1)

    def dataset(self, stage: Stage) -> Dataset:
        material, model = self.material, self.material.model
        if stage.labels == GUESSED:
            masks = confident_labels(
                self._lattice(self._raw(), stage.teacher), None, len(model.labels), SURE
            )
            return Dataset(self._raw(), masks, model.layout)
        if stage.labels == WEAK and material.rules and material.matches:
            # It must find the entities without seeing the rules, or it would only copy them.
            numbers = np.where(material.from_rules, -1, np.arange(len(model.nodes))).astype(
                np.int32
            )
            batch = material.batch._replace(nodes=renumber(material.batch.nodes.copy(), numbers))
            rules = material.rules.rules
            masks = weak_masks(
                model,
                material.tokens,
                firm_matches(material.matches, rules),
                rules,
                self.habits.get(True),
            )
            return Dataset(batch, masks, model.layout)
        return with_margin(material.labelled, self.margin)

    def goals(self, stage: Stage) -> list[Goal]:
        """The same list for any text, though some of them may have no token in it."""
        material, found = self.material, []
        if stage.shares is not None:
            return aims.proportion_goals(stage.shares, int(self._raw().bounds[-1]), stage.hold)
        if material.rules and material.matches:
            about = material.model, material.tokens, material.matches, material.rules.rules
            own = zip(material.rules.rules, aims.rule_goals(*about), strict=True)
            found = [goal for rule, goal in own if stage.firm or not rule.is_firm]
            found += (
                aims.background_goals(*about, self.habits.get(False)) if stage.background else []
            )
        constraints = material.rules.constraints if material.rules else ()
        for each, places in zip(constraints, material.constraint_places, strict=True):
            found += aims.constraint_goals(material.model, each, places, self.penalty_kind)
        return found

    def expectations(self, stage: Stage, goals: list[Goal]) -> Expectations:
        batch = self.material.batch if stage.shares is None else self._raw()
        sizes = int(batch.bounds[-1]), len(self.material.model.labels)
        return Expectations(self._lattice(batch), goals, *sizes, stage.entropy)

    def soft_terms(self, stage: Stage) -> list[Loss]:
        if not stage.soft or stage.teacher is None:
            return []
        teacher, room = map(self.device.place, (stage.teacher, np.zeros_like(stage.teacher)))
        return [SoftLabels(self._lattice(self._raw()), teacher, room, stage.soft)]

    def problem(self, stage: Stage) -> tuple[Dataset, list[Loss]]:
        terms = self.soft_terms(stage)
        terms += [self.expectations(stage, self.goals(stage))] if stage.has_goals else []
        return self.dataset(stage), terms

    def label_totals(self, weights: F32) -> F64:
        marginals, _ = self._lattice(self._raw(), weights).marginals(None)
        return marginals.sum(axis=0, dtype=np.float64)[: len(self.material.model.labels)]
