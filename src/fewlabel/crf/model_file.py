"""Reads and writes fewlabel's model file. Reading checks every index that a kernel relies on."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from fewlabel.crf.parameters import Parameters, legal_moves
from fewlabel.features.encoder import Encoder
from fewlabel.features.template import make_template, parse_line
from fewlabel.features.vocabulary import Vocabulary
from fewlabel.formats.models import container
from fewlabel.formats.models.container import Arrays, require
from fewlabel.lattice.layout import MAX_LABELS, make_layout
from fewlabel.lattice.types import Table
from fewlabel.runtime.arrays import I64, U8
from fewlabel.runtime.errors import InputError
from fewlabel.text.schemes import SCHEMES
from fewlabel.text.strings import Strings
from fewlabel.text.tokeniser import Tokeniser

_KIND = "tagger"
_PARTS = frozendict(
    keys=np.uint64,
    names=np.uint8,
    name_starts=np.int64,
    row_starts=np.int64,
    row_labels=np.uint16,
)


def to_bytes(model: Parameters, report: Mapping[str, Any]) -> bytes:
    arrays: dict[str, Any] = {"weights": model.weights}
    layout = model.layout
    for side, vocabulary, table in (
        ("node", model.nodes, layout.nodes),
        ("edge", model.edges, layout.edges),
    ):
        parts = (vocabulary.keys, *vocabulary.names, table.starts, table.labels)
        arrays |= {f"{side}_{part}": array for part, array in zip(_PARTS, parts, strict=True)}
    if model.encoder:
        arrays["projection"] = model.encoder.projection.ravel()
    description = {
        "kind": _KIND,
        "labels": list(model.labels),
        "scheme": model.scheme.name,
        "constrained": model.constrained,
        "template": [line.text for line in model.template.lines],
        "word_lists": model.template.word_lists,
        "attributes": model.attributes,
        "tokeniser": asdict(model.tokeniser),
        "encoder": model.encoder
        and [model.encoder.name, model.encoder.identity, len(model.encoder.projection)],
        "habits": model.data_traits,
        # The training time is left out, so that the same training gives the same bytes.
        "report": {key: value for key, value in report.items() if key != "seconds"},
    }
    return container.to_bytes(description, arrays)


def _require_starts(starts: I64, min_length: int, end: int) -> None:
    spans_all = len(starts) and starts[0] == 0 and starts[-1] == end
    require(
        spans_all and starts.min() >= 0 and (np.diff(starts) >= min_length).all(),
        "an index is wrong",
    )


def _read_side(arrays: Arrays, side: str, n_labels: int) -> tuple[Vocabulary, Table]:
    keys, names, name_starts, starts, labels = parts = [arrays[f"{side}_{part}"] for part in _PARTS]
    require([part.dtype for part in parts] == list(_PARTS.values()), "an array has the wrong type")
    _require_starts(name_starts, 1, len(names))
    _require_starts(starts, 0, len(labels))
    n_rows = len(keys) if side == "node" else (len(keys) + 1) * n_labels
    dense_rows = n_rows - (len(starts) - 1)
    require(len(name_starts) == len(keys) + 1, "features and names differ in number")
    require(dense_rows >= (0 if side == "node" else n_labels), "it has rows for no feature")
    require(labels.max(initial=0) < n_labels, "a weight has no label")
    table = Table(0, n_labels, dense_rows, labels[:0], starts, labels)
    return Vocabulary(keys, Strings(names, name_starts)), table


def is_string_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def from_bytes(data: U8, name: str) -> tuple[Parameters, dict[str, Any]]:
    description, arrays = container.from_bytes(data, name)
    if description["kind"] != _KIND:
        raise InputError(f"{name}: this model classifies whole texts; use `fewlabel classify`")
    labels, lists = description["labels"], description["word_lists"]
    require(
        is_string_list(labels) and 0 < len(set(labels)) == len(labels) <= MAX_LABELS,
        "its labels are invalid",
    )
    require(
        all(map(is_string_list, [description["template"], *lists.values()])),
        "its template is invalid",
    )
    scheme, constrained = SCHEMES[description["scheme"]], bool(description["constrained"])
    lines = [parse_line(line, f"{name}, its template") for line in description["template"]]
    (nodes, node_table), (edges, edge_table) = (
        _read_side(arrays, side, len(labels)) for side in ("node", "edge")
    )
    layout = make_layout(edge_table, node_table, legal_moves(scheme, labels, constrained))
    weights = arrays["weights"]
    require(weights.dtype == np.float32 and len(weights) == layout.size, "weights are missing")
    template, data_traits = make_template(lines, name, lists), dict(description["habits"])
    model = Parameters(
        labels, scheme, constrained, template, nodes, edges, layout, weights, data_traits
    )
    if description["encoder"]:
        encoder, identity, rows = description["encoder"]
        projection = arrays["projection"].reshape(rows, -1).astype(np.float32)
        require(
            template.lines[-1].macros[0].numbers == projection.shape[1],
            "its encoder does not match its template",
        )
        model = replace(model, encoder=Encoder(str(encoder), str(identity), projection))
    tokeniser = Tokeniser(**description["tokeniser"])
    are_strings = is_string_list(tokeniser.words) and is_string_list(tokeniser.glue)
    require(
        are_strings and all(len(context) == 3 for context in tokeniser.glue),
        "its tokeniser settings are invalid",
    )
    return replace(model, attributes=bool(description["attributes"]), tokeniser=tokeniser), dict(
        description["report"]
    )
