"""Estimates the classes of unlabelled texts from rules, by generalized expectation.

It trains a maximum-entropy model with the CRF's code, treating a text as a sequence of one token.
"""

from collections.abc import Sequence

import numpy as np

from fewlabel.classify.firm_rules import rule_matches
from fewlabel.classify.svm import Texts
from fewlabel.crf import solve
from fewlabel.crf.expectation import Expectations
from fewlabel.crf.likelihood import Dataset
from fewlabel.lattice.cpu.lattice import CpuLattice
from fewlabel.lattice.layout import make_layout, make_masks
from fewlabel.lattice.types import Batch, Features
from fewlabel.optimize.control import Control, Penalty
from fewlabel.rules.hits import type_named
from fewlabel.rules.syntax import Rule
from fewlabel.runtime.arrays import F32, I64, offsets, owners
from fewlabel.training.goals import share_goal
from fewlabel.training.weights import Shape, dense_tables

_COST = 10.0
_TOLERANCE, _MOST_PASSES = 0.01, 60


def as_batch(texts: Texts, scales: F32) -> Batch:
    """Return the texts as one-token sequences for the CRF. Dense features take the last rows."""
    n_texts, width = texts.dense.shape
    values, text_numbers = scales[texts.rows], owners(texts.starts)
    values /= np.sqrt(np.bincount(text_numbers, np.square(values), n_texts) + 1e-12)[
        text_numbers
    ].astype(np.float32)
    places = np.repeat(texts.starts[1:], width)
    rows = np.insert(texts.rows, places, np.tile(len(scales) + np.arange(width), n_texts))
    starts = offsets(np.diff(texts.starts) + width)
    return Batch(
        np.arange(n_texts + 1),
        Features(starts, rows, np.insert(values, places, texts.dense.ravel())),
    )


class RuleTeacher:
    """A maximum-entropy model that learns from rules and labels. Rule k must be feature k."""

    def __init__(
        self, texts: Texts, scales: F32, rules: Sequence[Rule], names: Sequence[str]
    ) -> None:
        self._batch, self._n_classes = as_batch(texts, scales), len(names)
        self._layout = make_layout(
            *dense_tables(Shape(len(scales) + texts.dense.shape[1], 0, len(names), True))
        )
        hit_texts, hit_rules = rule_matches(texts, len(rules))
        self._goals = [
            share_goal(
                rule,
                [(hit_texts[hit_rules == k], np.array(names) == type_named(rule.label, names))],
            )
            for k, rule in enumerate(rules)
        ]

    def beliefs(self, labelled: I64, classes: I64) -> F32:
        """Train on the rules and these labelled texts, and return every text's probabilities."""
        n_texts, n_classes = len(self._batch.bounds) - 1, self._n_classes
        lattice = CpuLattice(self._batch, self._layout, learns=True)
        data = Dataset(
            self._batch.take(labelled),
            make_masks(classes.astype(np.int32), n_classes),
            self._layout,
        )
        term = Expectations(lattice, self._goals, n_texts, n_classes)
        control = Control(_TOLERANCE, _MOST_PASSES, 1)
        lattice.load(solve.solve(data, Penalty(0, 1 / _COST), control, terms=[term]).weights)
        return lattice.marginals(None)[0][:, :n_classes]
