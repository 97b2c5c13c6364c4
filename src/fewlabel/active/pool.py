"""The text that questions are drawn from, with its features found once for every retraining."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fewlabel.crf.parameters import Parameters, legal_moves
from fewlabel.features import clusters
from fewlabel.features.encoder import Encoder, with_vectors
from fewlabel.features.rule_matching import Matcher
from fewlabel.features.rule_syntax import NOTHING, Rule
from fewlabel.features.template import Template, preset_template
from fewlabel.lattice.layout import make_layout
from fewlabel.lattice.types import NO_VALUES, Batch, Layout
from fewlabel.runtime.arrays import F32, I32, I64, owners
from fewlabel.runtime.errors import TooBigError
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.threads import thread_count
from fewlabel.semi.hits import ANYWHERE, position_sets
from fewlabel.semi.rule_features import favour, rule_lead, with_rules
from fewlabel.semi.rule_files import RuleSet
from fewlabel.semi.weak_labels import span_prior
from fewlabel.text.schemes import Scheme
from fewlabel.text.tokeniser import Tokeniser
from fewlabel.text.tokens import Tokens, spread_sample
from fewlabel.training.cluster_trial import CLUSTERS
from fewlabel.training.defaults import PRESET_COSTS
from fewlabel.training.prepare import index_features
from fewlabel.training.weights import Shape, dense_tables

MAX_TOKENS = 20_000_000
_CLUSTERED_TOKENS = 2_000_000
_OUTSIDE_LEAD = 2.0  # Beside rules, lest all that they do not match be guessed at random.


def require_small_pool(size: int) -> None:
    if size > MAX_TOKENS:
        raise TooBigError(
            f"that would be {size:,} tokens to ask about, and the limit is {MAX_TOKENS:,}; give a "
            "sample of the files"
        )


def dense_layout(n_rows: int, scheme: Scheme, labels: Sequence[str]) -> Layout:
    tables = dense_tables(Shape(n_rows, 0, len(labels), True))
    return make_layout(*tables, legal_moves(scheme, labels, True))


@dataclass(frozen=True)
class Pool:
    tokens: Tokens
    batch: Batch
    model: Parameters  # With no weights.
    c: float
    firm_rules: Sequence[Rule] = ()  # The features show where these match.

    def __len__(self) -> int:
        return len(self.tokens)

    @functools.cached_property
    def sequence_of(self) -> I32:
        return owners(self.batch.bounds)

    @functools.cached_property
    def prior(self) -> F32 | None:
        """What is believed before any answer."""
        if not self.firm_rules:
            return None
        model = self.model
        weights = rule_lead(model, self.firm_rules) + span_prior(model)
        outside = position_sets(model.scheme, model.labels, NOTHING)[ANYWHERE]
        favour(model, weights, "Ubias", outside, _OUTSIDE_LEAD)
        return weights

    def with_labels(self, labels: Sequence[str]) -> Pool:
        layout = dense_layout(len(self.model.nodes), self.model.scheme, labels)
        return replace(self, model=replace(self.model, labels=labels, layout=layout))

    def hits(self, rules: Sequence[Rule]) -> tuple[I64, I64]:
        """The first token and the end of each match."""
        found = Matcher(rules).find(self.tokens.columns[0], self.tokens.bounds)
        return found.firsts, found.ends

    def batch_of(self, tokens: Tokens) -> Batch:
        """The features of other text."""
        return self.model.batch(tokens)


@dataclass(frozen=True)
class Source:
    """The part of a pool that is slow to make, and that no rule or type changes."""

    tokens: Tokens
    tokeniser: Tokeniser
    template: Template
    c: float
    encoder: Encoder | None

    @classmethod
    def of(
        cls,
        tokens: Tokens,
        tokeniser: Tokeniser,
        preset: str,
        clustered: bool,
        encoder: PathLike | None,
        seed: int,
    ) -> Source:
        require_small_pool(len(tokens))
        template = preset_template(preset)
        template.require_columns(len(tokens.columns))
        if clustered:
            sample = tokens.take(spread_sample(tokens.bounds, _CLUSTERED_TOKENS))
            if entries := clusters.learn_clusters(sample.columns[0], sample.bounds, seed):
                lines = clusters.template_lines(CLUSTERS)
                template = template.extended(lines, **{CLUSTERS: entries})
        fitted = None
        if encoder:
            fitted, vectors = Encoder.fit(str(encoder), tokens)
            tokens = with_vectors(tokens, template.width, vectors)
        return cls(tokens, tokeniser, template, PRESET_COSTS[preset], fitted)

    def pool(self, scheme: Scheme, labels: Sequence[str], rules: RuleSet | None) -> Pool:
        template = self.template
        firm = [rule for rule in rules.rules if rule.is_firm] if rules else []
        if rules and firm:
            template = with_rules(template, rules.lines)
        if self.encoder:
            template = template.extended([self.encoder.template_line(template.width)])
        indexed = index_features(self.tokens, template, 1, thread_count(None))
        nodes, edges = indexed.nodes.vocabulary, indexed.edges.vocabulary
        model = Parameters(
            labels,
            scheme,
            True,
            template,
            nodes,
            edges,
            dense_layout(len(nodes), scheme, labels),
            NO_VALUES,
            tokeniser=self.tokeniser,
            encoder=self.encoder,
        )
        return Pool(self.tokens, indexed.batch, model, self.c, firm)
