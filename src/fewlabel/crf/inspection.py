"""What a model has learned: its strongest features and transitions."""

from typing import Any

import numpy as np

from fewlabel.crf.model import Model
from fewlabel.lattice.layout import nonzero_cells
from fewlabel.runtime.arrays import F32, I64


def _strongest(values: F32, top: int) -> I64:
    candidates = (
        np.argpartition(-values, top)[:top] if len(values) > top else np.arange(len(values))
    )
    return candidates[np.argsort(-values[candidates], kind="stable")]


def describe_model(model: Model, top: int) -> dict[str, Any]:
    known = model.parameters
    labels, n_labels = known.labels, len(known.labels)
    cells, values = nonzero_cells(known.layout.nodes, known.weights)
    label_of = (cells % n_labels).astype(np.uint16)
    by_label = np.split(
        np.argsort(label_of, kind="stable"),
        np.cumsum(np.bincount(label_of, minlength=n_labels))[:-1],
    )
    features = {
        label: [
            {"feature": known.nodes.names.text(cells[k] // n_labels), "weight": float(values[k])}
            for k in own[_strongest(values[own], top)]
            if values[k] > 0
        ]
        for label, own in zip(labels, by_label, strict=True)
    }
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
        "weights": len(values) + len(pair_values),
        "template": [line.text for line in known.template.lines],
        "training": model.report,
        "strongest_features": features,
        "likely_transitions": transitions(pair_values),
        "unlikely_transitions": transitions(-pair_values),
    }
