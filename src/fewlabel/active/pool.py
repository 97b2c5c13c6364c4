"""The active-learning pool: the corpus from which tokens are chosen for annotation.

Its features are built once, and reused each time that the model is retrained.
"""

import abc
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fewlabel.crf.parameters import Parameters
from fewlabel.features.encoder import Encoder
from fewlabel.formats.unlabelled import unknown_labels
from fewlabel.lattice.types import Batch, Masks
from fewlabel.rules.files import RuleSet
from fewlabel.rules.hits import ANYWHERE, position_sets
from fewlabel.rules.syntax import NOTHING, Rule
from fewlabel.runtime.arrays import F32, I32, I64, aligned_zeros, owners
from fewlabel.runtime.errors import TooBigError
from fewlabel.text.tokens import Tokens
from fewlabel.training.answers import Answers, find_matches, project_clusters
from fewlabel.training.encoder import RULE_TOKENS, teach_encoder, with_encoder
from fewlabel.training.fit import Fitter, UsedRowsFitter
from fewlabel.training.label_counts import count_labels
from fewlabel.training.methods import Trainer
from fewlabel.training.options import RAW_LIMIT, TrainOptions
from fewlabel.training.rule_features import favour, rule_lead, with_rules
from fewlabel.training.spec import ModelSpec
from fewlabel.training.supervision import Labels
from fewlabel.training.training_set import TrainingSet, build_training_set
from fewlabel.training.weak_labels import span_prior
from fewlabel.training.weights import with_dense_layout

MAX_TOKENS = 20_000_000
ROUGH, FINE = 0.05, 0.002  # Tolerances: enough to choose questions by, and enough to score.
_MOST_PASSES = 100
_OUTSIDE_LEAD = 2.0  # So that the tokens that no rule matches are not guessed at random.


def require_small_pool(size: int) -> None:
    if size > MAX_TOKENS:
        raise TooBigError(
            f"that would be {size:,} tokens to ask about, and the limit is {MAX_TOKENS:,}; give a "
            "sample of the files"
        )


class Pool(abc.ABC):
    """Tokens to ask about, their features, and a way to train on the answers about them."""

    has_rules = False  # Whether a model can guess before any answer.
    needs_teaching = False  # Whether `teach` has work to do.

    def __init__(self, tokens: Tokens, batch: Batch, model: Parameters) -> None:
        self.tokens, self.batch, self.model = tokens, batch, model  # The model has no weights.

    def __len__(self) -> int:
        return len(self.tokens)

    @functools.cached_property
    def sequence_of(self) -> I32:
        return owners(self.batch.bounds)

    @abc.abstractmethod
    def with_labels(self, labels: Sequence[str]) -> Pool: ...

    @abc.abstractmethod
    def hits(self, rules: Sequence[Rule]) -> tuple[I64, I64]:
        """Return the first token and the end of each match."""

    @abc.abstractmethod
    def batch_of(self, tokens: Tokens) -> Batch:
        """Return the features of other text."""

    def teach(self) -> None:
        """Do the slow part of training that no answer changes. Others may `fit` meanwhile."""
        self.needs_teaching = False

    @abc.abstractmethod
    def fit(self, masks: Masks, tolerance: float, start: Parameters | None = None) -> Parameters:
        """Train on the answers, starting from an earlier model of this pool if one is given."""


class TokenPool(Pool):
    """A pool for tagging. It runs `train`'s method `auto`, and stops before the last stage."""

    def __init__(self, data: TrainingSet, spec: ModelSpec, options: TrainOptions) -> None:
        super().__init__(data.tokens, data.batch, data.model)
        self._data, self._spec, self._options, model = data, spec, options, data.model
        firm = [rule for rule in data.rules.rules if rule.is_firm] if data.rules else []
        self.has_rules = self.needs_teaching = bool(firm)
        self._prior: F32 | None = None
        if firm:  # Until `teach` has run, the rules are believed as they stand.
            self._prior = rule_lead(model, firm) + span_prior(model)
            outside = position_sets(model.scheme, model.labels, NOTHING)[ANYWHERE]
            favour(model, self._prior, "Ubias", outside, _OUTSIDE_LEAD)

    def with_labels(self, labels: Sequence[str]) -> TokenPool:
        model = with_dense_layout(self.model, labels=labels)
        counts = self._data.counts._replace(labels=frozenset(labels))
        return TokenPool(replace(self._data, model=model, counts=counts), self._spec, self._options)

    def hits(self, rules: Sequence[Rule]) -> tuple[I64, I64]:
        return find_matches(self.tokens, rules)

    def batch_of(self, tokens: Tokens) -> Batch:
        return self.model.batch(tokens)

    def teach(self) -> None:
        if not self.needs_teaching:
            return
        fitter = Fitter(self._options, self._spec.c)
        trainer = Trainer(self._data.sample(RAW_LIMIT), fitter, Labels(0), has_labels=True)
        if trainer.has_teacher:
            prior = trainer.rule_prior()
            if self.model.encoder and prior is not None:
                prior = teach_encoder(replace(trainer, data=self._data.sample(RULE_TOKENS)), prior)
            self._prior = prior
        self.needs_teaching = False

    def fit(self, masks: Masks, tolerance: float, start: Parameters | None = None) -> Parameters:
        n_labels, prior = len(self.model.labels), self._prior
        if n_labels == 1 or (masks.ids == n_labels).all():
            weights = aligned_zeros(self.model.layout.size) if prior is None else prior
            return replace(self.model, weights=weights)
        options = replace(self._options, tolerance=tolerance, max_passes=_MOST_PASSES)
        fitter, answers = UsedRowsFitter(options, self._spec.c), Answers(masks, self._spec.margin)
        trainer = Trainer(self._data, fitter, answers, True, start.weights if start else None)
        return replace(self.model, weights=trainer.supervised(prior))


@dataclass(frozen=True)
class Source:
    """The part of a pool that is slow to make, and that no rule or type changes."""

    tokens: Tokens
    spec: ModelSpec
    options: TrainOptions
    encoded: tuple[Encoder, F32] | None  # An encoder, and its vectors for the tokens.

    @classmethod
    def of(cls, tokens: Tokens, spec: ModelSpec, options: TrainOptions, clusters: bool) -> Source:
        require_small_pool(len(tokens))
        spec.template.require_columns(len(tokens.columns))
        spec = project_clusters(spec, tokens, options.seed) if clusters else spec
        encoded = Encoder.fit(str(options.encoder), tokens) if options.encoder else None
        return cls(tokens, spec, options, encoded)

    def pool(self, labels: Sequence[str], rules: RuleSet | None) -> TokenPool:
        spec = self.spec
        if rules and any(rule.is_firm for rule in rules.rules):
            spec = replace(spec, template=with_rules(spec.template, rules.lines))
        else:
            rules = None
        text = count_labels(spec, None, unknown_labels(self.tokens), rules, partial=False)
        fitter = UsedRowsFitter(replace(self.options, weights="dense"), spec.c)
        data = build_training_set(spec, text, fitter, labels)
        data = with_encoder(data, *self.encoded) if self.encoded else data
        return TokenPool(data, spec, self.options).with_labels(labels)
