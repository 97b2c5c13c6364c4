"""A pool of whole texts to give classes to. Each text is a sequence of one token."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewlabel.active.pool import Pool
from fewlabel.classify.auto import supervised_svm
from fewlabel.classify.calibration import USUAL_SHARPNESS
from fewlabel.classify.features import Featuriser, as_tokens, rule_hits
from fewlabel.classify.firm_rules import trusted_classes
from fewlabel.classify.rule_teacher import as_batch
from fewlabel.classify.scaling import plain_scales
from fewlabel.classify.svm import Texts
from fewlabel.crf.parameters import Parameters
from fewlabel.features.template import TRANSITIONS_ONLY
from fewlabel.features.vocabulary import NO_VOCABULARY, Vocabulary
from fewlabel.lattice.layout import make_layout
from fewlabel.lattice.types import NO_VALUES, Batch, Lattice, Masks
from fewlabel.rules.files import RuleSet
from fewlabel.rules.matching import Matcher
from fewlabel.rules.syntax import Rule
from fewlabel.runtime.arrays import F32, I64, aligned_zeros, owners
from fewlabel.text.schemes import PLAIN
from fewlabel.text.tokens import Tokens
from fewlabel.training.options import TrainOptions
from fewlabel.training.weights import Shape, dense_tables

_RULE_LEAD = 20.0  # It is large because a rule's feature is a small part of a vector of length 1.


@dataclass(frozen=True, kw_only=True)
class _ClassScores(Parameters):
    """The classifier as a lattice, whose marginals are the classifier's probabilities."""

    scales: F32

    def lattice(self, batch: Batch) -> Lattice:
        starts, rows, values = batch.nodes
        is_sparse, texts = rows < len(self.scales), owners(starts)
        scaled = self.scales.take(rows, mode="clip") * is_sparse
        norms = np.sqrt(np.bincount(texts, np.square(scaled), len(starts) - 1) + 1e-12)
        values = np.where(is_sparse, scaled / norms[texts], values).astype(np.float32)
        return super().lattice(batch._replace(nodes=batch.nodes._replace(values=values)))


class TextPool(Pool):
    """It trains the classifier's own SVM, and stops before it learns from unlabelled texts."""

    def __init__(
        self, tokens: Tokens, featuriser: Featuriser, texts: Texts, labels: Sequence[str], seed: int
    ) -> None:
        self._featuriser, self._texts, self._seed = featuriser, texts, seed
        self._scales = scales = plain_scales(texts, featuriser.kinds)
        n_rows = len(scales) + texts.dense.shape[1]
        # Only the number of rows matters: the featuriser knows what they stand for.
        rows = Vocabulary(np.zeros(n_rows, np.uint64), NO_VOCABULARY.names)
        layout = make_layout(*dense_tables(Shape(n_rows, 0, len(labels), True)))
        self._blank = _ClassScores(
            labels,
            PLAIN,
            False,
            TRANSITIONS_ONLY,
            rows,
            NO_VOCABULARY,
            layout,
            NO_VALUES,
            scales=scales,
        )
        super().__init__(tokens, as_batch(texts, scales), self._blank)
        self.has_rules = any(rule.is_firm for rule in featuriser.rules)

    def with_labels(self, labels: Sequence[str]) -> TextPool:
        return TextPool(self.tokens, self._featuriser, self._texts, labels, self._seed)

    def hits(self, rules: Sequence[Rule]) -> tuple[I64, I64]:
        texts, _ = rule_hits(Matcher(rules), self.tokens.columns[0].cells())
        return texts, texts + 1

    def batch_of(self, tokens: Tokens) -> Batch:
        return as_batch(self._featuriser(tokens.columns[0].cells()), self._scales)

    def fit(self, masks: Masks, tolerance: float, start: Parameters | None = None) -> Parameters:
        labels, layout, scales = self.model.labels, self.model.layout, self._scales
        which = np.flatnonzero(masks.ids != len(labels))
        classes = masks.sets.argmax(axis=1)[masks.ids[which]]
        weights = aligned_zeros(layout.size)
        table = weights[layout.nodes.offset : layout.nodes.end].reshape(-1, len(labels))
        if len(which):
            scales, svm = supervised_svm(
                self._texts, scales, which, classes, len(labels), self._seed
            )
            table[:] = USUAL_SHARPNESS * svm[:, : len(labels)]
        trusted = trusted_classes(self._featuriser.rules, labels, self._texts, which, classes)
        for rule, wanted in enumerate(trusted):
            table[rule, wanted] += _RULE_LEAD * (wanted >= 0)
        return replace(self._blank, weights=weights, scales=scales)


@dataclass(frozen=True)
class TextSource:
    tokens: Tokens
    options: TrainOptions

    @classmethod
    def of(cls, texts: Sequence[str], options: TrainOptions) -> TextSource:
        return cls(as_tokens(texts), options)

    def pool(self, labels: Sequence[str], rules: RuleSet) -> TextPool:
        cells, options = self.tokens.columns[0].cells(), self.options
        featuriser, texts = Featuriser.learn(cells, rules.lines, options.encoder)
        return TextPool(self.tokens, featuriser, texts, labels, options.seed)
