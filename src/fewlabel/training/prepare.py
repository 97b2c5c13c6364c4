"""From a corpus and a template to arrays to train on, and a model that lacks only its weights."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fewlabel.crf.likelihood import Dataset
from fewlabel.crf.parameters import Parameters, legal_moves
from fewlabel.features.expansion import Expander
from fewlabel.features.template import Line, Template
from fewlabel.features.vocabulary import learn_vocabulary
from fewlabel.lattice.layout import make_layout
from fewlabel.lattice.types import NO_VALUES, Batch
from fewlabel.runtime.arrays import I64
from fewlabel.runtime.errors import TooBigError, count, quote
from fewlabel.runtime.memory import available_bytes, describe_bytes, fits
from fewlabel.text.schemes import Scheme
from fewlabel.text.tokens import Tokens
from fewlabel.training import weights as kinds
from fewlabel.training.gold import Gold


class Recipe(NamedTuple):
    template: Template
    scheme: Scheme
    constrained: bool
    weights: str  # One of `weights.KINDS`.
    min_count: int


class _Share(NamedTuple):
    """What one template line brings."""

    line: Line
    features: int
    weights: int


def _shares(sources: Sequence[Line], origins: I64, width: int) -> list[_Share]:
    counts = np.bincount(origins, minlength=len(sources)).tolist()
    return [_Share(line, n, n * width) for line, n in zip(sources, counts, strict=True)]


def _refusal(size: int, what: str, remedy: str) -> TooBigError:
    return TooBigError(
        f"{what}; training would need {describe_bytes(size)} of memory and "
        f"{describe_bytes(available_bytes())} is free; {remedy}"
    )


def prepare(
    tokens: Tokens, gold: Gold, recipe: Recipe, threads: int, bytes_needed: Callable[[Dataset], int]
) -> tuple[Dataset, Parameters]:
    template, n_labels = recipe.template, len(gold.labels)
    template.require_columns(len(tokens.columns))
    node_expansion, edge_expansion = Expander(template).expand(tokens)
    lines = node_expansion.lines + edge_expansion.lines
    if not fits(size := len(tokens) * lines * (8 if node_expansion.valued else 4)):
        what = f"{template.lines[0].place}: {lines:,} features a token, on {len(tokens):,} tokens"
        raise _refusal(size, what, "use fewer template lines or less data")
    nodes, node_features, node_origins = learn_vocabulary(node_expansion, recipe.min_count, threads)
    edges, edge_features, edge_origins = learn_vocabulary(edge_expansion, recipe.min_count, threads)
    batch = Batch(tokens.bounds, node_features, edge_features)

    shares = _shares(node_expansion.sources, node_origins, n_labels)
    shares += _shares(edge_expansion.sources, edge_origins, n_labels**2)
    dense = recipe.weights == "dense" or (
        recipe.weights == "auto" and sum(share.weights for share in shares) <= kinds.MOST_DENSE
    )
    shape = (len(nodes), len(edges), n_labels, template.plain_transitions is not None)
    tables = (
        kinds.dense_tables(*shape) if dense else kinds.observed_tables(batch, gold.masks, *shape)
    )
    layout = make_layout(*tables, legal_moves(recipe.scheme, gold.labels, recipe.constrained))
    data = Dataset(batch, gold.masks, layout)
    if not fits(size := bytes_needed(data)):
        what = f"{tokens.place(0)}: {count(len(tokens), 'token')} with {count(n_labels, 'label')}"
        if shares:
            line, features, weights = max(shares, key=lambda share: share.weights)
            what = (
                f"{line.place}: the template {quote(line.text)} makes "
                f"{count(features, 'feature')}, which with {count(n_labels, 'label')} is up to "
                f"{weights:,} weights"
            )
        remedy = "pass --weights observed, or " if dense else ""
        raise _refusal(size, what, f"{remedy}drop rare features with --min-count 2")
    untrained = Parameters(
        gold.labels, recipe.scheme, recipe.constrained, template, nodes, edges, layout, NO_VALUES
    )
    return data, untrained
