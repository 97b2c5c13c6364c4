"""Training on what is known of a pool, in time that depends on the answers and not on the pool."""

from dataclasses import replace

import numpy as np

from fewlabel.active.pool import Pool, dense_layout
from fewlabel.crf import solve
from fewlabel.crf.likelihood import Dataset, with_margin
from fewlabel.crf.parameters import Parameters
from fewlabel.lattice.types import Batch, Layout, Masks
from fewlabel.optimize.control import Control, Penalty
from fewlabel.runtime.arrays import F32, I64, aligned_zeros, offsets, ranges
from fewlabel.training.defaults import PRESET_MARGIN

ROUGH, FINE = 0.05, 0.002  # Tolerances: enough to choose questions by, and to use.
_MOST_PASSES = 100
_REACH = 6  # Unknown tokens further than this from a known one hardly change its probability.


def _near_known(pool: Pool, masks: Masks) -> tuple[I64, I64]:
    """The tokens worth training on, and the bounds of their runs."""
    known = np.flatnonzero(masks.ids != len(pool.model.labels))
    own, bounds = pool.sequence_of[known], pool.batch.bounds
    lows = np.maximum(known - _REACH, bounds[own])
    highs = np.minimum(known + _REACH + 1, bounds[own + 1])
    opens = np.flatnonzero(np.concatenate(([True], lows[1:] >= highs[:-1])))
    lengths = highs[np.append(opens[1:], len(known)) - 1] - lows[opens]
    return ranges(lows[opens], lengths), offsets(lengths)


def _rows_of(weights: F32, layout: Layout) -> F32:
    return weights[layout.nodes.offset : layout.nodes.end].reshape(-1, layout.n_labels)


def fit(pool: Pool, masks: Masks, tolerance: float, seed: int, threads: int = 1) -> Parameters:
    model, prior = pool.model, pool.prior
    whole, n_labels = model.layout, len(model.labels)
    weights = aligned_zeros(whole.size)
    if prior is not None:
        weights[:] = prior
    if n_labels == 1 or (masks.ids == n_labels).all():
        return replace(model, weights=weights)

    tokens, bounds = _near_known(pool, masks)
    features, is_used = pool.batch.nodes.take(tokens), np.zeros(len(model.nodes), np.bool_)
    is_used[features.rows] = True
    used = np.flatnonzero(is_used)
    features = features._replace(rows=(np.cumsum(is_used, dtype=np.int32) - 1)[features.rows])
    layout, pairs = dense_layout(len(used), model.scheme, model.labels), slice(whole.nodes.offset)
    layout.moves[n_labels:, :n_labels] = 0  # A run may start or end in the middle of a span.
    own_prior = None
    if prior is not None:
        own_prior = aligned_zeros(layout.size)
        own_prior[pairs] = prior[pairs]
        _rows_of(own_prior, layout)[:] = _rows_of(prior, whole)[used]
    data = Dataset(
        Batch(bounds, features), Masks(masks.ids[tokens], masks.sets), layout, prior=own_prior
    )
    found = solve.solve(
        with_margin(data, PRESET_MARGIN),
        Penalty(0, 1 / pool.c),
        Control(tolerance, _MOST_PASSES, threads),
        seed=seed,
    ).weights
    weights[pairs], _rows_of(weights, whole)[used] = found[pairs], _rows_of(found, layout)
    return replace(model, weights=weights)
