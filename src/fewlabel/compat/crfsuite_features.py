"""Choosing which attribute-label pairs and label pairs get a weight, by CRFsuite's rules."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fewlabel.lattice.layout import DENSE_BUDGET, compact_table, dense_table, sparse_table
from fewlabel.lattice.types import Table
from fewlabel.runtime.arrays import F64, I64
from fewlabel.training.features import Indexed
from fewlabel.training.labels import Gold
from fewlabel.training.weights import cells_at, distinct, labelled_pairs

# With few labels, dense rows are quicker. Up to this many weights, their memory matters little.
_MAX_DENSE_WEIGHTS = 1 << 24


def _totals(indexed: Indexed, gold: Gold) -> tuple[I64, F64]:
    """Return each pair of an attribute and a label that occurs, and the sum of its values."""
    nodes, ids = indexed.batch.nodes, gold.masks.ids
    cells = cells_at(nodes, np.arange(len(ids)), ids, len(gold.labels))
    weighted = np.flatnonzero(nodes.values != 1)  # Most values are 1, and need only be counted.
    weighted_cells, excess = cells[weighted], nodes.values[weighted].astype(np.float64) - 1
    seen = distinct(cells)
    counts = np.diff(np.searchsorted(cells, seen), append=len(cells))
    return seen, counts + np.bincount(np.searchsorted(seen, weighted_cells), excess, len(seen))


def crfsuite_tables(
    indexed: Indexed, gold: Gold, settings: Mapping[str, Any]
) -> tuple[Table, Table]:
    """Return the tables of transition and state weights that the `feature.*` settings ask for."""
    n_labels, n_rows = len(gold.labels), len(indexed.nodes.vocabulary)
    min_freq, attributes = settings["feature.minfreq"], indexed.tokens.attributes
    assert attributes is not None

    _, pairs = labelled_pairs(indexed.batch.bounds, gold.masks, n_labels)
    counts = np.bincount(pairs, minlength=n_labels**2)
    allowed = (counts >= min_freq) & ((counts > 0) | settings["feature.possible_transitions"])
    edges = sparse_table(n_labels, n_labels, np.flatnonzero(allowed), n_labels)

    seen, totals = _totals(indexed, gold)
    from_vector = np.zeros(attributes.names.size, np.bool_)
    from_vector[attributes.names.ids[attributes.dense]] = True
    # The tolerance allows for values being float32 here, and for CRFsuite's own rounding.
    kept = (totals >= min_freq - 1e-6) | from_vector[indexed.nodes.firsts][seen // n_labels]
    if not settings["feature.possible_states"] or min_freq > 0:
        dense_size = n_rows * n_labels if n_labels <= 32 else 0
        return edges, compact_table(
            n_rows, n_labels, seen[kept], max(DENSE_BUDGET, min(dense_size, _MAX_DENSE_WEIGHTS))
        )
    return edges, dense_table(n_rows, n_labels, dead_cells=seen[~kept])
