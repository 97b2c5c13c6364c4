"""What a model has learned: its strongest features and transitions."""

from typing import Any

import numpy as np

from fewlabel.crf.model import Model
from fewlabel.lattice.layout import nonzero_cells
from fewlabel.lattice.types import Table
from fewlabel.runtime.arrays import F32, I64

_COMMON = 20_000


def _strongest(values: F32, top: int) -> I64:
    candidates = (
        np.argpartition(-values, top)[:top] if len(values) > top else np.arange(len(values))
    )
    return candidates[np.argsort(-values[candidates], kind="stable")]


def _contenders(table: Table, weights: F32, top: int) -> tuple[I64, F32]:
    """Positive cells and their weights, among which are the strongest of each label."""
    dense = weights[table.offset :][: table.dense_rows * table.n_labels].reshape(-1, table.n_labels)
    floors = np.zeros(table.n_labels, np.float32)
    if len(dense) > top:  # The common features come first, and few later ones beat their best.
        floors = np.sort(dense[: max(top, _COMMON)], axis=0)[-top]
    kept = np.maximum(weights, 0)
    kept[table.offset :][: dense.size] *= (dense >= floors).ravel()
    return nonzero_cells(table, kept)


def describe_model(model: Model, top: int) -> dict[str, Any]:
    known = model.parameters
    labels, n_labels = known.labels, len(known.labels)
    cells, values = _contenders(known.layout.nodes, known.weights, top)
    features = {}
    for number, label in enumerate(labels):
        own = np.flatnonzero(cells % n_labels == number)
        features[label] = [
            {"feature": known.nodes.names.text(cells[k] // n_labels), "weight": float(values[k])}
            for k in own[_strongest(values[own], top)]
        ]
    pairs, pair_values = nonzero_cells(known.layout.edges, known.weights)

    def transitions(signed: F32) -> list[dict[str, Any]]:
        found = []
        for k in _strongest(signed, 2 * top):
            feature, i, j = np.unravel_index(pairs[k], (len(known.edges) + 1, n_labels, n_labels))
            name = known.edges.names.text(int(feature) - 1) if feature else ""
            if signed[k] > 0:
                found.append(
                    {
                        "from": labels[i],
                        "to": labels[j],
                        "feature": name,
                        "weight": float(pair_values[k]),
                    }
                )
        return found

    return {
        "labels": list(labels),
        "scheme": known.scheme.name,
        "constrained": known.constrained and known.scheme.has_spans,
        "columns": known.width,
        "features": len(known.nodes) + len(known.edges),
        "weights": int(np.count_nonzero(known.weights)),
        "template": [line.text for line in known.template.lines],
        "training": model.report,
        "strongest_features": features,
        "likely_transitions": transitions(pair_values),
        "unlikely_transitions": transitions(-pair_values),
    }
