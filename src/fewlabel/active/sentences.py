"""The published query strategies that ask for whole sentences: random, entropy and confidence."""

from collections.abc import Callable, Iterator

import numpy as np

from fewlabel.active.questions import STRETCH, LoopState, Part, Question
from fewlabel.crf.decoding import Decoding
from fewlabel.runtime.arrays import F64


def decoding_of(state: LoopState) -> Decoding:
    return Decoding(state.model, state.pool.batch, state.pool.tokens.place, state.masks)


def total_token_entropy(decoding: Decoding) -> F64:
    marginals = decoding.marginals()
    entropies = -(marginals * np.log(np.maximum(marginals, 1e-30))).sum(axis=1, dtype=np.float64)
    return np.add.reduceat(entropies, decoding.bounds[:-1])


def least_confidence(decoding: Decoding) -> F64:
    """Return -log P of each best labelling, which ranks sentences as 1 - P does."""
    return -decoding.log_probabilities(decoding.best_paths().scores[0])


def normalised_confidence(decoding: Decoding) -> F64:
    """Return a score that ranks sentences as 1 - P^(1 / length) does."""
    return least_confidence(decoding) / np.diff(decoding.bounds)


def in_order(state: LoopState, measure: Callable[[Decoding], F64] | None) -> Iterator[Part]:
    """Yield the open sentences by falling measure; at random if there is none, or no model yet."""
    bounds = state.pool.batch.bounds
    order = state.rng.permutation(
        np.flatnonzero(~np.logical_and.reduceat(state.closed, bounds[:-1]))
    )
    if measure and (state.known.any() or state.pool.has_rules):
        order = order[np.argsort(-measure(decoding_of(state))[order], kind="stable")]
    for first, end in zip(bounds[order].tolist(), bounds[order + 1].tolist(), strict=True):
        yield Part(first, first, end, end)


def by_measure(
    measure: Callable[[Decoding], F64] | None,
) -> Callable[[LoopState, int], Iterator[Question]]:
    return lambda state, _budget: (Question(STRETCH, (part,)) for part in in_order(state, measure))
