"""The active-learning pool for classification: whole texts, ranked by the classifier's SVM.

The active-learning loop works on lattices, so each text is presented as a sequence of one token.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewlabel.active.pool import Pool
from fewlabel.classify.auto import supervised_svm
from fewlabel.classify.calibration import USUAL_SHARPNESS
from fewlabel.classify.features import Featuriser, as_tokens, rule_hits
from fewlabel.classify.firm_rules import rule_records
from fewlabel.classify.rule_teacher import as_batch
from fewlabel.classify.scaling import plain_scales, uninformed_scales
from fewlabel.classify.svm import Texts
from fewlabel.crf.parameters import Parameters
from fewlabel.features.template import TRANSITIONS_ONLY
from fewlabel.features.vocabulary import NO_VOCABULARY, Vocabulary
from fewlabel.lattice.layout import make_layout
from fewlabel.lattice.types import NO_VALUES, Batch, Features, Lattice, Masks
from fewlabel.rules.files import RuleSet
from fewlabel.rules.matching import Matcher
from fewlabel.rules.syntax import Rule
from fewlabel.runtime.arrays import F32, I64, aligned_zeros, offsets, padded, ranges
from fewlabel.runtime.jit import float32, kernel
from fewlabel.text.schemes import PLAIN
from fewlabel.text.tokens import Tokens
from fewlabel.training.options import TrainOptions
from fewlabel.training.weights import Shape, dense_tables

# The weight added for a firm rule. It is large as the rule is one feature in a vector of length 1.
_RULE_WEIGHT = 40.0
_RULE_PRIOR = 2  # A rule's precision is estimated as if it had this many more right matches.


@kernel
def _rescale(features: Features, scales: F32) -> None:
    """Set the values of each text's sparse features to their scales, normalised to length 1."""
    starts, rows, values = features
    for s in range(len(starts) - 1):
        end, square = starts[s], float32(1e-12)
        while end < starts[s + 1] and rows[end] < len(scales):  # The dense features come last.
            values[end] = scales[rows[end]]
            square += values[end] * values[end]
            end += 1
        factor = float32(1) / np.sqrt(square)
        for k in range(starts[s], end):
            values[k] *= factor


def _compact(texts: Texts, which: I64, n_features: int) -> tuple[Texts, I64]:
    """Return the texts `which` with their features renumbered from 0, and the old numbers."""
    lengths = texts.starts[which + 1] - texts.starts[which]
    rows, is_used = texts.rows[ranges(texts.starts[which], lengths)], np.zeros(n_features, np.bool_)
    is_used[rows] = True
    used, numbers = np.flatnonzero(is_used), np.empty(n_features, np.int32)
    numbers[used] = np.arange(len(used))
    return Texts(offsets(lengths), numbers[rows], texts.dense[which]), used


@dataclass(frozen=True, kw_only=True)
class _ClassScores(Parameters):
    """The classifier as a lattice, whose marginals are the classifier's probabilities."""

    scales: F32
    labelled: I64  # The texts that the SVM was trained on.
    dual_coefficients: F32  # A row for each of those, to start the next fit from.

    def lattice(self, batch: Batch) -> Lattice:
        nodes = batch.nodes._replace(values=batch.nodes.values.copy())
        _rescale(nodes, self.scales)
        return super().lattice(batch._replace(nodes=nodes))


class TextPool(Pool):
    """A pool for classifying. It trains the classifier's supervised SVM, with no pseudo-labels.

    The exported classifier learns from rules through unlabelled texts, which is too slow to do
    after each answer. Here a firm rule adds to its class's score instead, by its precision so far.
    """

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
            labelled=np.empty(0, np.int64),
            dual_coefficients=np.empty((0, padded(len(labels))), np.float32),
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
        labels, layout = self.model.labels, self.model.layout
        which = np.flatnonzero(masks.ids != len(labels))
        classes = masks.sets.argmax(axis=1)[masks.ids[which]]
        scales, weights = uninformed_scales(self._scales), aligned_zeros(layout.size)
        table = weights[layout.nodes.offset : layout.nodes.end].reshape(-1, len(labels))
        duals = np.zeros((len(which), padded(len(labels))), np.float32)
        if isinstance(start, _ClassScores):
            duals[np.isin(which, start.labelled)] = start.dual_coefficients[
                np.isin(start.labelled, which)
            ]
        if len(which):
            texts, used = _compact(self._texts, which, len(scales))
            svm = supervised_svm(
                texts,
                self._scales[used],
                np.arange(len(which)),
                classes,
                len(labels),
                self._seed,
                duals,
            )
            scales[used], rows = svm.scales, np.append(used, np.arange(len(scales), len(table)))
            table[rows] = USUAL_SHARPNESS * svm.weights[:, : len(labels)]
        if self.has_rules:
            records = rule_records(self._featuriser.rules, labels, self._texts, which, classes)
            for rule, (rule_class, right, labelled) in enumerate(records):
                if rule_class >= 0:
                    precision = (right + _RULE_PRIOR) / (labelled + _RULE_PRIOR)
                    table[rule, rule_class] += _RULE_WEIGHT * precision
        return replace(
            self._blank, weights=weights, scales=scales, labelled=which, dual_coefficients=duals
        )


@dataclass(frozen=True)
class TextSource:
    """The texts of a class project, from which a pool is built for each set of rules."""

    tokens: Tokens
    options: TrainOptions

    @classmethod
    def of(cls, texts: Sequence[str], options: TrainOptions) -> TextSource:
        return cls(as_tokens(texts), options)

    def pool(self, labels: Sequence[str], rules: RuleSet) -> TextPool:
        cells, options = self.tokens.columns[0].cells(), self.options
        featuriser, texts = Featuriser.learn(cells, rules.lines, options.encoder)
        return TextPool(self.tokens, featuriser, texts, labels, options.seed)
