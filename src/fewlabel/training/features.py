"""Builds the feature vocabulary of a training corpus, and an untrained model that uses it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fewlabel.crf.likelihood import Dataset
from fewlabel.crf.parameters import Parameters, legal_moves
from fewlabel.features.expansion import Expander, Expansion
from fewlabel.features.template import TRANSITIONS_ONLY, Line, Template
from fewlabel.features.vocabulary import (
    NO_VOCABULARY,
    Vocabulary,
    learn_attributes,
    learn_vocabulary,
)
from fewlabel.lattice.layout import make_layout
from fewlabel.lattice.types import NO_VALUES, Batch, Table
from fewlabel.runtime.arrays import I64
from fewlabel.runtime.errors import TooBigError, count, quote
from fewlabel.runtime.memory import available_bytes, describe_bytes, fits
from fewlabel.text.schemes import PLAIN, Scheme
from fewlabel.text.tokens import Tokens
from fewlabel.training import weights as kinds
from fewlabel.training.labels import Gold


class FeatureSet(NamedTuple):
    """The node features (on one label) or the edge features (on a pair of labels) of a text."""

    vocabulary: Vocabulary
    # Where each feature first occurred. With a template, this is `token * len(lines) + line`.
    firsts: I64
    lines: list[Line]


class Indexed(NamedTuple):
    """Tokens whose features have been numbered."""

    tokens: Tokens
    template: Template
    batch: Batch
    nodes: FeatureSet
    edges: FeatureSet

    def shape(self, n_labels: int) -> kinds.Shape:
        transitions = self.template.plain_transitions is not None
        return kinds.Shape(
            len(self.nodes.vocabulary), len(self.edges.vocabulary), n_labels, transitions
        )


def _refusal(size: int, what: str, remedy: str) -> TooBigError:
    return TooBigError(
        f"{what}; training would need {describe_bytes(size)} of memory and "
        f"{describe_bytes(available_bytes())} is free; {remedy}"
    )


def index_features(tokens: Tokens, template: Template, min_count: int, threads: int) -> Indexed:
    """Number the features. Tokens that bring their own attributes take no template."""
    if tokens.attributes:
        known, features, firsts = learn_attributes(tokens.attributes, min_count)
        sides = FeatureSet(known, firsts, []), FeatureSet(NO_VOCABULARY, firsts[:0], [])
        return Indexed(tokens, TRANSITIONS_ONLY, Batch(tokens.bounds, features), *sides)
    template.require_columns(len(tokens.columns))
    expansions: tuple[Expansion, ...] = Expander(template).expand(tokens)
    lines = sum(expansion.lines for expansion in expansions)
    if not fits(size := len(tokens) * lines * (8 if expansions[0].valued else 4)):
        what = f"{template.lines[0].place}: {lines:,} features a token, on {len(tokens):,} tokens"
        raise _refusal(size, what, "use fewer template lines or less data")
    found = [learn_vocabulary(expansion, min_count, threads) for expansion in expansions]
    nodes, edges = (
        FeatureSet(known, firsts, list(expansion.sources))
        for (known, _, firsts), expansion in zip(found, expansions, strict=True)
    )
    return Indexed(tokens, template, Batch(tokens.bounds, found[0][1], found[1][1]), nodes, edges)


def _heaviest(indexed: Indexed, n_labels: int) -> str:
    """Describe the template line that needs the most weights, for an error message."""
    labels = count(n_labels, "label")
    found = [
        (
            0,
            f"{indexed.tokens.place(0)}: {count(len(indexed.nodes.vocabulary), 'feature')} and "
            f"{labels}",
        )
    ]
    for side, width in ((indexed.nodes, n_labels), (indexed.edges, n_labels**2)):
        if side.lines and len(side.firsts):
            counts = np.bincount(side.firsts % len(side.lines))
            line, most = side.lines[counts.argmax()], int(counts.max())
            what = (
                f"{line.place}: the template {quote(line.text)} makes {count(most, 'feature')}, "
                f"which with {labels} is up to {most * width:,} weights"
            )
            found.append((most * width, what))
    return max(found)[1]


def blank_model(
    indexed: Indexed,
    gold: Gold,
    tables: tuple[Table, Table],
    bytes_needed: Callable[[Dataset], int],
    remedy: str,
    scheme: Scheme = PLAIN,
    constrained: bool = False,
) -> tuple[Dataset, Parameters]:
    """Return the data to fit and a model without weights, or refuse a job that would not fit.

    `remedy` tells the user how to make the job smaller.
    """
    layout = make_layout(*tables, legal_moves(scheme, gold.labels, constrained))
    data = Dataset(indexed.batch, gold.masks, layout)
    if not fits(size := bytes_needed(data)):
        raise _refusal(size, _heaviest(indexed, len(gold.labels)), remedy)
    nodes = indexed.nodes.vocabulary
    edges = indexed.edges.vocabulary
    given = indexed.tokens.attributes
    return data, Parameters(
        gold.labels,
        scheme,
        constrained,
        indexed.template,
        nodes,
        edges,
        layout,
        NO_VALUES,
        attributes=given is not None,
    )
