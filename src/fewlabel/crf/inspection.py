"""Summarises a model for `fewlabel inspect`, with its strongest features and transitions."""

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


def _candidates(table: Table, weights: F32, top: int) -> tuple[I64, F32]:
    """Return positive cells and their weights, including at least the `top` for each label."""
    dense = weights[table.offset :][: table.dense_rows * table.n_labels].reshape(-1, table.n_labels)
    thresholds = np.zeros(table.n_labels, np.float32)
    if len(dense) > top:  # Common features come first, and few later ones have larger weights.
        thresholds = np.sort(dense[: max(top, _COMMON)], axis=0)[-top]
    kept = np.maximum(weights, 0)
    kept[table.offset :][: dense.size] *= (dense >= thresholds).ravel()
    return nonzero_cells(table, kept)


def describe_model(model: Model, top: int) -> dict[str, Any]:
    parameters = model.parameters
    labels, n_labels = parameters.labels, len(parameters.labels)
    cells, values = _candidates(parameters.layout.nodes, parameters.weights, top)
    features = {}
    for number, label in enumerate(labels):
        of_label = np.flatnonzero(cells % n_labels == number)
        features[label] = [
            {
                "feature": parameters.nodes.names.text(cells[k] // n_labels),
                "weight": float(values[k]),
            }
            for k in of_label[_strongest(values[of_label], top)]
        ]
    pairs, pair_values = nonzero_cells(parameters.layout.edges, parameters.weights)

    def transitions(signed: F32) -> list[dict[str, Any]]:
        listed = []
        for k in _strongest(signed, 2 * top):
            feature, i, j = np.unravel_index(
                pairs[k], (len(parameters.edges) + 1, n_labels, n_labels)
            )
            name = parameters.edges.names.text(int(feature) - 1) if feature else ""
            if signed[k] > 0:
                listed.append(
                    {
                        "from": labels[i],
                        "to": labels[j],
                        "feature": name,
                        "weight": float(pair_values[k]),
                    }
                )
        return listed

    return {
        "labels": list(labels),
        "scheme": parameters.scheme.name,
        "constrained": parameters.constrained and parameters.scheme.has_spans,
        "columns": parameters.width,
        "features": len(parameters.nodes) + len(parameters.edges),
        "weights": int(np.count_nonzero(parameters.weights)),
        "template": [line.text for line in parameters.template.lines],
        "training": model.report,
        "strongest_features": features,
        "likely_transitions": transitions(pair_values),
        "unlikely_transitions": transitions(-pair_values),
    }
