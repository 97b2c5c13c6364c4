"""Which weights CRFsuite would give a data set."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fewlabel.lattice.layout import SPARE, dense_table, sparse_table, thrifty_table
from fewlabel.lattice.types import Table
from fewlabel.runtime.arrays import F64, I64
from fewlabel.training.features import Indexed
from fewlabel.training.labels import Gold
from fewlabel.training.weights import cells_at, distinct, labelled_pairs

# With few labels whole rows are quicker, and up to this many weights their room matters little.
_MOST_WHOLE = 1 << 24


def _totals(indexed: Indexed, gold: Gold) -> tuple[I64, F64]:
    """Each pair of an attribute and a label that occurs, and the sum of its values."""
    nodes, ids = indexed.batch.nodes, gold.masks.ids
    cells = cells_at(nodes, np.arange(len(ids)), ids, len(gold.labels))
    odd = np.flatnonzero(nodes.values != 1)  # Few, as a rule; the rest need only be counted.
    odd_cells, excess = cells[odd], nodes.values[odd].astype(np.float64) - 1
    seen = distinct(cells)
    counts = np.diff(np.searchsorted(cells, seen), append=len(cells))
    return seen, counts + np.bincount(np.searchsorted(seen, odd_cells), excess, len(seen))


def crfsuite_tables(
    indexed: Indexed, gold: Gold, settings: Mapping[str, Any]
) -> tuple[Table, Table]:
    n_labels, n_rows = len(gold.labels), len(indexed.nodes.vocabulary)
    least, attributes = settings["feature.minfreq"], indexed.tokens.attributes
    assert attributes is not None

    _, pairs = labelled_pairs(indexed.batch.bounds, gold.masks, n_labels)
    counts = np.bincount(pairs, minlength=n_labels**2)
    allowed = (counts >= least) & ((counts > 0) | settings["feature.possible_transitions"])
    edges = sparse_table(n_labels, n_labels, np.flatnonzero(allowed), n_labels)

    seen, totals = _totals(indexed, gold)
    from_vector = np.zeros(attributes.names.size, np.bool_)
    from_vector[attributes.names.ids[attributes.dense]] = True
    # A hair of slack: values are float32 here, and CRFsuite's sums are rounded too.
    kept = (totals >= least - 1e-6) | from_vector[indexed.nodes.firsts][seen // n_labels]
    if not settings["feature.possible_states"] or least > 0:
        whole = n_rows * n_labels if n_labels <= 32 else 0
        return edges, thrifty_table(
            n_rows, n_labels, seen[kept], max(SPARE, min(whole, _MOST_WHOLE))
        )
    return edges, dense_table(n_rows, n_labels, dead_cells=seen[~kept])
