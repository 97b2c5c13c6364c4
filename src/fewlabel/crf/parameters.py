"""`Parameters`: the labels, features, weights and tokeniser that make up a trained model."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fewlabel.crf.devices import CPU, Device
from fewlabel.crf.span_windows import SpanWindows
from fewlabel.features.encoder import Encoder, with_vectors
from fewlabel.features.expansion import Expander
from fewlabel.features.template import Template
from fewlabel.features.vocabulary import Vocabulary
from fewlabel.lattice.layout import compact_table, make_layout, nonzero_cells, put_cells
from fewlabel.lattice.types import Batch, Lattice, Layout, Table
from fewlabel.runtime.arrays import F32, I32, I64, Flags, aligned_zeros
from fewlabel.runtime.errors import InputError
from fewlabel.text.schemes import Scheme
from fewlabel.text.tokeniser import Tokeniser
from fewlabel.text.tokens import Tokens


def legal_moves(scheme: Scheme, labels: Sequence[str], constrained: bool) -> Flags | None:
    return scheme.legal_moves(labels) if constrained and scheme.has_spans else None


@dataclass(frozen=True)
class Parameters:
    labels: Sequence[str]
    scheme: Scheme
    constrained: bool  # Whether label sequences that are illegal in the scheme are ruled out.
    template: Template
    nodes: Vocabulary
    edges: Vocabulary
    layout: Layout
    weights: F32
    # Facts about the training data, such as "spaced_tokens", "label_column" and "partial".
    data_traits: Mapping[str, Any] = field(default_factory=dict)
    # Whether its features are precomputed instead of coming from the template.
    attributes: bool = False
    tokeniser: Tokeniser = field(default_factory=Tokeniser)  # Splits raw text for it.
    # Its output vectors are the last column that the template reads.
    encoder: Encoder | None = None
    device: Device = CPU  # Where decoding runs.

    @functools.cached_property
    def label_numbers(self) -> dict[str, int]:
        return {label: number for number, label in enumerate(self.labels)}

    @functools.cached_property
    def _expander(self) -> Expander:
        return Expander(self.template)

    @functools.cached_property
    def width(self) -> int:
        """The number of input columns that the model needs."""
        return self.template.width - (self.encoder is not None)

    @functools.cached_property
    def span_windows(self) -> SpanWindows:
        return SpanWindows(self.scheme, self.labels, self.constrained)

    def batch(self, tokens: Tokens) -> Batch:
        """Compute the tokens' features, dropping those that the model does not know."""
        if self.attributes != (tokens.attributes is not None):
            wanted = "--format crfsuite or mallet" if self.attributes else "token columns"
            raise InputError(f"{tokens.place(0)}: this model was trained on, and needs, {wanted}")
        if tokens.attributes:
            return Batch(tokens.bounds, self.nodes.attribute_features(tokens.attributes))
        if self.encoder:
            tokens = with_vectors(tokens, self.width, self.encoder.features(tokens))
        nodes, edges = self._expander.expand(tokens)
        return Batch(tokens.bounds, self.nodes.features(nodes), self.edges.features(edges))

    @functools.cached_property
    def _placed_weights(self) -> Any:
        return self.device.place(self.weights)

    def lattice(self, batch: Batch) -> Lattice:
        lattice = self.device.lattice(batch, self.layout)
        lattice.load(self._placed_weights)
        return lattice

    def compacted(self) -> Parameters:
        """Return an equivalent sparse model if at least three quarters of the weights are 0."""
        if 4 * np.count_nonzero(self.weights) > len(self.weights):
            return self
        n_labels = len(self.labels)
        node_cells, node_values = nonzero_cells(self.layout.nodes, self.weights)
        edge_cells, edge_values = nonzero_cells(self.layout.edges, self.weights)
        node_rows, node_cells = _drop_empty_rows(node_cells, n_labels, 0)
        edge_rows, edge_cells = _drop_empty_rows(edge_cells, n_labels**2, 1)
        layout = make_layout(
            compact_table(len(edge_rows) * n_labels, n_labels, edge_cells),
            compact_table(len(node_rows), n_labels, node_cells),
            legal_moves(self.scheme, self.labels, self.constrained),
        )
        weights = aligned_zeros(layout.size)
        put_cells(layout.nodes, weights, node_cells, node_values)
        put_cells(layout.edges, weights, edge_cells, edge_values)
        nodes, edges = self.nodes.select(node_rows), self.edges.select(edge_rows[1:] - 1)
        return replace(self, nodes=nodes, edges=edges, layout=layout, weights=weights)

    def weights_from(self, other: Parameters) -> F32:
        """Return another model's weights in this layout, matched by feature and label name."""
        n_labels = len(self.labels)
        labels = np.array([self.label_numbers.get(label, -1) for label in other.labels], np.int32)
        features = np.concatenate(([0], self.edges.find(other.edges.keys) + 1))
        known = np.concatenate(([True], features[1:] > 0))[:, None] & (labels >= 0)
        edge_rows = np.where(known, features[:, None] * n_labels + labels, -1).ravel()
        weights = aligned_zeros(self.layout.size)
        for target, source, rows in (
            (self.layout.nodes, other.layout.nodes, self.nodes.find(other.nodes.keys)),
            (self.layout.edges, other.layout.edges, edge_rows),
        ):
            _copy_table(source, other.weights, rows.astype(np.int64), labels, target, weights)
        return weights


def _drop_empty_rows(cells: I64, width: int, always: int) -> tuple[I64, I64]:
    """Return the rows that have a cell, and the cells renumbered to match.

    The first `always` rows are kept even if they are empty.
    """
    rows, columns = np.divmod(cells, width)
    used = np.bincount(rows, minlength=always) > 0
    used[:always] = True
    return np.flatnonzero(used), (np.cumsum(used) - 1)[rows] * width + columns


def _copy_table(source: Table, old: F32, rows: I64, labels: I32, target: Table, new: F32) -> None:
    """Copy weights between tables. `rows` and `labels` map to the target's, with -1 for none."""
    n_labels = target.n_labels
    if all(table.n_rows == table.dense_rows and not len(table.live) for table in (source, target)):
        matrix = old[source.offset : source.end].reshape(-1, source.n_labels)[rows >= 0]
        wide = np.zeros((len(matrix), n_labels), np.float32)
        wide[:, labels[labels >= 0]] = matrix[:, labels >= 0]
        new[target.offset : target.end].reshape(-1, n_labels)[rows[rows >= 0]] = wide
        return
    cells, values = nonzero_cells(source, old)
    row, label = rows[cells // source.n_labels], labels[cells % source.n_labels]
    known = (row >= 0) & (label >= 0)
    put_cells(target, new, (row * n_labels + label)[known], values[known])
