"""A pool of whole texts: each is a sequence of one token, with a classifier's features."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel.active.pool import Pool, dense_layout
from fewlabel.classify.features import Featuriser, as_tokens, rule_hits
from fewlabel.classify.rule_teacher import as_batch
from fewlabel.classify.scaling import plain_scales
from fewlabel.crf.parameters import Parameters
from fewlabel.features.rule_matching import Matcher
from fewlabel.features.rule_syntax import Rule
from fewlabel.features.template import TRANSITIONS_ONLY
from fewlabel.features.vocabulary import NO_VOCABULARY, Vocabulary
from fewlabel.lattice.layout import put_cells
from fewlabel.lattice.types import NO_VALUES, Batch
from fewlabel.runtime.arrays import F32, I64, aligned_zeros
from fewlabel.runtime.files import PathLike
from fewlabel.semi.hits import type_named
from fewlabel.semi.rule_files import RuleSet
from fewlabel.text.schemes import Scheme
from fewlabel.text.tokens import Tokens

_COST = 30.0
_RULE_LEAD = 20.0  # A rule's feature is a small part of a vector of length 1.


@dataclass(frozen=True, kw_only=True)
class TextPool(Pool):
    featuriser: Featuriser
    scales: F32

    @functools.cached_property
    def prior(self) -> F32 | None:
        if not self.firm_rules:
            return None
        labels, weights = self.model.labels, aligned_zeros(self.model.layout.size)
        cells = [
            row * len(labels) + labels.index(name)
            for row, rule in enumerate(self.featuriser.rules)
            if rule.is_firm and (name := type_named(rule.label, labels)) in labels
        ]
        put_cells(
            self.model.layout.nodes,
            weights,
            np.array(cells, np.int64),
            np.full(len(cells), _RULE_LEAD, np.float32),
        )
        return weights

    def hits(self, rules: Sequence[Rule]) -> tuple[I64, I64]:
        texts, _ = rule_hits(Matcher(rules), self.tokens.columns[0].cells())
        return texts, texts + 1

    def batch_of(self, tokens: Tokens) -> Batch:
        return as_batch(self.featuriser(tokens.columns[0].cells()), self.scales)


@dataclass(frozen=True)
class TextSource:
    tokens: Tokens
    encoder: PathLike | None

    @classmethod
    def of(cls, texts: Sequence[str], encoder: PathLike | None) -> TextSource:
        return cls(as_tokens(texts), encoder)

    def pool(self, scheme: Scheme, labels: Sequence[str], rules: RuleSet) -> Pool:
        featuriser, texts = Featuriser.learn(
            self.tokens.columns[0].cells(), rules.lines, self.encoder
        )
        scales = plain_scales(texts, featuriser.kinds)
        n_rows = len(scales) + texts.dense.shape[1]
        # Only the number of rows matters: the featuriser knows what they stand for.
        rows = Vocabulary(np.zeros(n_rows, np.uint64), NO_VOCABULARY.names)
        layout = dense_layout(n_rows, scheme, labels)
        model = Parameters(
            labels, scheme, False, TRANSITIONS_ONLY, rows, NO_VOCABULARY, layout, NO_VALUES
        )
        firm = [rule for rule in rules.rules if rule.is_firm]
        return TextPool(
            self.tokens,
            as_batch(texts, scales),
            model,
            _COST,
            firm,
            featuriser=featuriser,
            scales=scales,
        )
