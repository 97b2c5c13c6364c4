"""The published strategies that ask for whole sentences."""

from collections.abc import Callable, Iterator

import numpy as np

from fewlabel.active.questions import STRETCH, LoopState, Part, Question
from fewlabel.crf.decoding import Decoding
from fewlabel.runtime.arrays import F64


def decoding_of(now: LoopState) -> Decoding:
    return Decoding(now.model, now.pool.batch, now.pool.tokens.place, now.masks)


def total_token_entropy(decoding: Decoding) -> F64:
    marginals = decoding.marginals()
    entropies = -(marginals * np.log(np.maximum(marginals, 1e-30))).sum(axis=1, dtype=np.float64)
    return np.add.reduceat(entropies, decoding.bounds[:-1])


def least_confidence(decoding: Decoding) -> F64:
    """-log P of the best labelling, which ranks as 1 - P does."""
    return -decoding.log_probabilities(decoding.best_paths().scores[0])


def normalised_confidence(decoding: Decoding) -> F64:
    """Ranks as 1 - P^(1 / length) does."""
    return least_confidence(decoding) / np.diff(decoding.bounds)


def in_order(now: LoopState, measure: Callable[[Decoding], F64] | None) -> Iterator[Part]:
    """The open sentences, highest first. With no measure, or nothing learned yet, at random."""
    bounds = now.pool.batch.bounds
    order = now.rng.permutation(np.flatnonzero(~np.logical_and.reduceat(now.closed, bounds[:-1])))
    if measure and (now.known.any() or now.pool.has_rules):
        order = order[np.argsort(-measure(decoding_of(now))[order], kind="stable")]
    for first, end in zip(bounds[order].tolist(), bounds[order + 1].tolist(), strict=True):
        yield Part(first, first, end, end)


def by_measure(
    measure: Callable[[Decoding], F64] | None,
) -> Callable[[LoopState, int], Iterator[Question]]:
    return lambda now, _budget: (Question(STRETCH, (part,)) for part in in_order(now, measure))
