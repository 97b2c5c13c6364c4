"""Our parameters from CRF++'s and CRFsuite's models, and theirs from ours."""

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
    MAX_LABELS,
    SPARE,
    dense_table,
    make_layout,
    nonzero_cells,
    put_cells,
    thrifty_table,
)
from fewlabel.runtime.arrays import I64, aligned_zeros, offsets
from fewlabel.runtime.errors import InputError
from fewlabel.text import strings
from fewlabel.text.schemes import PLAIN, SCHEMES, Scheme, recognise
from fewlabel.text.tokens import Column


def _scheme_of(labels: Sequence[str]) -> Scheme:
    """For scoring and spans. IOB1 cannot be told from IOB2 here, and reads the same."""
    require(len(labels) <= MAX_LABELS, f"it has more than {MAX_LABELS:,} labels")
    ids = np.arange(len(labels), dtype=np.int32)
    try:
        scheme = recognise(Column(ids, labels), np.array([0, len(ids)]), str)
    except InputError:
        return PLAIN
    return SCHEMES["iob2"] if scheme.name == "iob1" else scheme


def in_unicode(model: CrfppModel, encoding: str | None, name: str) -> CrfppModel:
    """CRF++ never decodes, so its model is in the encoding of its training data."""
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
    template, known = make_template(lines, name, {}), Vocabulary.of(model.names)
    is_edge = model.is_edge()
    node_rows, edge_rows = np.flatnonzero(~is_edge), np.flatnonzero(is_edge)
    plain_rows = edge_rows[:0]
    if plain := template.plain_transitions:
        is_plain = known.keys[edge_rows] == Vocabulary.of(strings.pack([plain.text])).keys[0]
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
    nodes = known.select(node_rows)
    edges = known.select(edge_rows)
    data_traits = {"columns": model.columns}
    return Parameters(
        model.labels, scheme, False, template, nodes, edges, layout, weights, data_traits
    )


def to_crfpp(model: Parameters, order: I64) -> CrfppModel:
    """For a dense model. Ids follow `order` through the nodes, the plain transitions, the edges."""
    n_labels, layout, template = len(model.labels), model.layout, model.template
    plain = [template.plain_transitions.text] if template.plain_transitions else []
    names = strings.concatenate([model.nodes.names, strings.pack(plain), model.edges.names])
    n_nodes, n_edges = len(model.nodes), len(plain) + len(model.edges)
    sizes = np.repeat([1, n_labels], [n_nodes, n_edges])  # In rows of L weights.
    places = np.empty(len(order), np.int64)
    places[order] = offsets(sizes[order])[:-1]
    rows = np.empty((sizes.sum(), n_labels), np.float32)
    rows[places[:n_nodes]] = model.weights[layout.nodes.offset : layout.nodes.end].reshape(
        -1, n_labels
    )
    edge_weights = model.weights[layout.edges.end - n_edges * n_labels**2 : layout.edges.end]
    rows[(places[n_nodes:, None] + np.arange(n_labels)).ravel()] = edge_weights.reshape(
        -1, n_labels
    )
    texts = sorted((line.text for line in template.lines), key=lambda text: text[0] == "B")
    return CrfppModel(model.labels, texts, model.width, names, places * n_labels, rows.ravel())


def from_crfsuite(model: CrfsuiteModel) -> Parameters:
    n_labels, scheme = len(model.labels), _scheme_of(model.labels)
    nodes = thrifty_table(model.attributes.size, n_labels, model.states.cells, SPARE)
    layout = make_layout(dense_table(n_labels, n_labels), nodes)
    weights = aligned_zeros(layout.size)
    put_cells(layout.nodes, weights, *model.states)
    put_cells(layout.edges, weights, *model.transitions)
    known = Vocabulary.of(model.attributes)
    return Parameters(
        model.labels,
        scheme,
        False,
        TRANSITIONS_ONLY,
        known,
        NO_VOCABULARY,
        layout,
        weights,
        attributes=True,
    )


def to_crfsuite(model: Parameters, order: I64) -> CrfsuiteModel:
    """Attributes with no weight are left out, and the others numbered by `order`."""
    n_labels = len(model.labels)
    cells, weights = nonzero_cells(model.layout.nodes, model.weights)
    rows, labels = np.divmod(cells, n_labels)
    kept = order[np.bincount(rows, minlength=len(order))[order] > 0]
    numbers = np.empty(len(order), np.int64)
    numbers[kept] = np.arange(len(kept))
    cells = numbers[rows] * n_labels + labels
    rising = np.argsort(cells, kind="stable")
    transitions = Cells(*nonzero_cells(model.layout.edges, model.weights))
    states = Cells(cells[rising], weights[rising])
    return CrfsuiteModel(model.labels, model.nodes.names.take(kept), states, transitions)
