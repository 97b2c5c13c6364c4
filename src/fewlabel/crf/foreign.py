"""Converts between `Parameters` and the models of CRF++ and CRFsuite."""

from collections.abc import Sequence

import numpy as np
import webencodings
from numpy.lib.stride_tricks import sliding_window_view

from fewlabel.crf.parameters import Parameters
from fewlabel.features.template import TRANSITIONS_ONLY, make_template, parse_line
from fewlabel.features.vocabulary import NO_VOCABULARY, Vocabulary
from fewlabel.formats.models.container import require
from fewlabel.formats.models.crfpp_model import CrfppModel
from fewlabel.formats.models.crfsuite_model import Cells, CrfsuiteModel
from fewlabel.lattice.layout import (
    DENSE_BUDGET,
    MAX_LABELS,
    compact_table,
    dense_table,
    make_layout,
    nonzero_cells,
    put_cells,
)
from fewlabel.runtime.arrays import I64, aligned_zeros, offsets
from fewlabel.runtime.errors import InputError
from fewlabel.text import strings
from fewlabel.text.schemes import PLAIN, SCHEMES, Scheme, recognise
from fewlabel.text.tokens import Column


def _scheme_of(labels: Sequence[str]) -> Scheme:
    """Infer a scheme from the label names. IOB1 is reported as IOB2, which gives the same spans."""
    require(len(labels) <= MAX_LABELS, f"it has more than {MAX_LABELS:,} labels")
    ids = np.arange(len(labels), dtype=np.int32)
    try:
        scheme = recognise(Column(ids, labels), np.array([0, len(ids)]), str)
    except InputError:
        return PLAIN
    return SCHEMES["iob2"] if scheme.name == "iob1" else scheme


def in_unicode(model: CrfppModel, encoding: str | None, name: str) -> CrfppModel:
    """Decode a CRF++ model's strings, which are in the encoding of its training data."""
    texts = (model.names, strings.pack(model.labels), strings.pack(model.templates))
    raw = [each.data.tobytes() for each in texts]
    for label in ("utf-8", encoding or "utf-8"):
        try:
            names, labels, templates = (
                webencodings.decode(b"\0" + each, label, "strict")[0].split("\0")[1:-1]
                for each in raw
            )
        except UnicodeDecodeError, LookupError:
            continue
        return model._replace(labels=labels, templates=templates, names=strings.pack(names))
    raise InputError(
        f"{name}: this CRF++ model is not in {encoding or 'UTF-8'}; name the encoding of its "
        "training data with --encoding, such as euc-jp or gbk"
    )


def from_crfpp(model: CrfppModel, name: str) -> Parameters:
    n_labels, scheme = len(model.labels), _scheme_of(model.labels)
    lines = [parse_line(text, f"{name}, its template") for text in model.templates]
    template, vocabulary = make_template(lines, name, {}), Vocabulary.of(model.names)
    is_edge = model.is_edge()
    node_rows, edge_rows = np.flatnonzero(~is_edge), np.flatnonzero(is_edge)
    plain_rows = edge_rows[:0]
    if plain := template.plain_transitions:
        is_plain = vocabulary.keys[edge_rows] == Vocabulary.of(strings.pack([plain.text])).keys[0]
        plain_rows, edge_rows = edge_rows[is_plain][:1], edge_rows[~is_plain]
    layout = make_layout(
        dense_table((len(edge_rows) + 1) * n_labels, n_labels),
        dense_table(len(node_rows), n_labels),
    )
    weights = aligned_zeros(layout.size)
    for rows, at, size in (
        (plain_rows, 0, n_labels**2),
        (edge_rows, n_labels**2, n_labels**2),
        (node_rows, layout.nodes.offset, n_labels),
    ):
        if len(rows):
            blocks = sliding_window_view(model.weights, size)[model.ids[rows]]
            weights[at : at + blocks.size] = blocks.ravel()
    nodes = vocabulary.select(node_rows)
    edges = vocabulary.select(edge_rows)
    data_traits = {"columns": model.columns}
    return Parameters(
        model.labels, scheme, False, template, nodes, edges, layout, weights, data_traits
    )


def to_crfpp(model: Parameters, order: I64) -> CrfppModel:
    """Convert a dense model to CRF++'s form.

    `order` lists the features in the order of their ids in the result. It indexes the node
    features, then the plain transitions, and then the edge features.
    """
    n_labels, layout, template = len(model.labels), model.layout, model.template
    plain = [template.plain_transitions.text] if template.plain_transitions else []
    names = strings.concatenate([model.nodes.names, strings.pack(plain), model.edges.names])
    n_nodes, n_edges = len(model.nodes), len(plain) + len(model.edges)
    sizes = np.repeat([1, n_labels], [n_nodes, n_edges])  # Measured in rows of L weights.
    first_rows = np.empty(len(order), np.int64)
    first_rows[order] = offsets(sizes[order])[:-1]
    rows = np.empty((sizes.sum(), n_labels), np.float32)
    rows[first_rows[:n_nodes]] = model.weights[layout.nodes.offset : layout.nodes.end].reshape(
        -1, n_labels
    )
    edge_weights = model.weights[layout.edges.end - n_edges * n_labels**2 : layout.edges.end]
    rows[(first_rows[n_nodes:, None] + np.arange(n_labels)).ravel()] = edge_weights.reshape(
        -1, n_labels
    )
    texts = sorted((line.text for line in template.lines), key=lambda text: text[0] == "B")
    return CrfppModel(model.labels, texts, model.width, names, first_rows * n_labels, rows.ravel())


def from_crfsuite(model: CrfsuiteModel) -> Parameters:
    n_labels, scheme = len(model.labels), _scheme_of(model.labels)
    nodes = compact_table(model.attributes.size, n_labels, model.states.cells, DENSE_BUDGET)
    layout = make_layout(dense_table(n_labels, n_labels), nodes)
    weights = aligned_zeros(layout.size)
    put_cells(layout.nodes, weights, *model.states)
    put_cells(layout.edges, weights, *model.transitions)
    vocabulary = Vocabulary.of(model.attributes)
    return Parameters(
        model.labels,
        scheme,
        False,
        TRANSITIONS_ONLY,
        vocabulary,
        NO_VOCABULARY,
        layout,
        weights,
        attributes=True,
    )


def to_crfsuite(model: Parameters, order: I64) -> CrfsuiteModel:
    """Convert a model to CRFsuite's form, with attributes in `order` and all-zero ones dropped."""
    n_labels = len(model.labels)
    cells, weights = nonzero_cells(model.layout.nodes, model.weights)
    rows, labels = np.divmod(cells, n_labels)
    kept = order[np.bincount(rows, minlength=len(order))[order] > 0]
    numbers = np.empty(len(order), np.int64)
    numbers[kept] = np.arange(len(kept))
    cells = numbers[rows] * n_labels + labels
    by_cell = np.argsort(cells, kind="stable")
    transitions = Cells(*nonzero_cells(model.layout.edges, model.weights))
    states = Cells(cells[by_cell], weights[by_cell])
    return CrfsuiteModel(model.labels, model.nodes.names.take(kept), states, transitions)
