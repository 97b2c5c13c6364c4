"""Choosing which weights a model gets: one for every feature and label, or only the pairs seen."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fewlabel.crf.parameters import Parameters, legal_moves
from fewlabel.lattice.layout import DENSE_BUDGET, compact_table, dense_table, make_layout
from fewlabel.lattice.types import Batch, Features, Masks, Table
from fewlabel.runtime.arrays import I64, Integers, owners, ranges

# Up to this many weights, a preset gets dense ones, which are more accurate and no slower.
_MOST_DENSE = 60_000_000


class Shape(NamedTuple):
    n_nodes: int
    n_edges: int
    n_labels: int
    transitions: bool


def cells_at(features: Features, tokens: I64, outcomes: Integers, width: int) -> I64:
    """Return `row * width + outcome` for every feature of the given tokens."""
    lengths = features.starts[tokens + 1] - features.starts[tokens]
    whole = len(tokens) == len(features.starts) - 1 and (np.diff(tokens) == 1).all()
    rows = features.rows if whole else features.rows[ranges(features.starts[tokens], lengths)]
    cells = rows.astype(np.int64)
    cells *= width
    cells += np.repeat(outcomes.astype(np.int32), lengths)
    return cells


def distinct(cells: I64) -> I64:
    cells.sort()
    return cells[np.concatenate(([True], cells[1:] != cells[:-1]))[: len(cells)]]


def labelled_pairs(bounds: I64, gold: Masks, n_labels: int) -> tuple[I64, I64]:
    """Return the tokens whose label j and previous label i are known, and each `i * L + j`."""
    ids, sequence = gold.ids.astype(np.int64), owners(bounds)
    known = (sequence[1:] == sequence[:-1]) & (ids[1:] < n_labels) & (ids[:-1] < n_labels)
    return np.flatnonzero(known) + 1, (ids[:-1] * n_labels + ids[1:])[known]


def dense_tables(shape: Shape) -> tuple[Table, Table]:
    n_nodes, n_edges, n_labels, transitions = shape
    edges = dense_table(
        (n_edges + 1) * n_labels, n_labels, np.arange(0 if transitions else n_labels**2)
    )
    return edges, dense_table(n_nodes, n_labels)


def with_dense_layout(model: Parameters, **changes: Any) -> Parameters:
    """Return the model with these fields changed, and room for every feature with every label."""
    model = replace(model, **changes)
    has_transitions = model.template.plain_transitions is not None
    shape = Shape(len(model.nodes), len(model.edges), len(model.labels), has_transitions)
    moves = legal_moves(model.scheme, model.labels, model.constrained)
    return replace(model, layout=make_layout(*dense_tables(shape), moves))


def observed_tables(batch: Batch, gold: Masks, shape: Shape) -> tuple[Table, Table]:
    """Give each feature weights only for the labels that it was seen with. Transitions get all."""
    n_nodes, n_edges, n_labels, transitions = shape
    certain, either = np.flatnonzero(gold.ids < n_labels), np.flatnonzero(gold.ids > n_labels)
    which, choices = np.nonzero(gold.sets[gold.ids[either]] == 0)
    tokens = np.concatenate((certain, either[which]))
    labels = np.append(gold.ids[certain], choices).astype(np.int64)
    node_cells = np.empty(0, np.int64)
    if n_nodes:
        node_cells = distinct(cells_at(batch.nodes, tokens, labels, n_labels))
    square = n_labels**2
    edge_cells = np.arange(square if transitions else 0)
    if n_edges:
        seen = cells_at(batch.edges, *labelled_pairs(batch.bounds, gold, n_labels), square)
        edge_cells = np.concatenate((edge_cells, square + distinct(seen)))
    return (
        compact_table((n_edges + 1) * n_labels, n_labels, edge_cells, DENSE_BUDGET),
        compact_table(n_nodes, n_labels, node_cells, DENSE_BUDGET),
    )


def choose_tables(kind: str, batch: Batch, gold: Masks, shape: Shape) -> tuple[Table, Table]:
    size = (shape.n_nodes + shape.n_edges * shape.n_labels) * shape.n_labels
    if kind == "dense" or (kind == "auto" and size <= _MOST_DENSE):
        return dense_tables(shape)
    return observed_tables(batch, gold, shape)
