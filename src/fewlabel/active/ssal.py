"""The strategy `ssal`: semi-supervised active learning, after Jiang and Ji (2015)."""

from collections.abc import Iterator

import numpy as np

from fewlabel.active.pool import Pool
from fewlabel.active.questions import STRETCH, LoopState, Question
from fewlabel.active.sentences import decoding_of, in_order, normalised_confidence
from fewlabel.crf.parameters import Parameters
from fewlabel.lattice.types import Masks
from fewlabel.runtime.arrays import I32, Flags, ranges
from fewlabel.text.spans import find_spans

_TRUSTED = 0.99


def _by_sentence(pool: Pool, combine: np.ufunc, flags: Flags) -> Flags:
    return combine.reduceat(flags, pool.batch.bounds[:-1])[pool.sequence_of]


def _trusted_tokens(state: LoopState) -> Flags:
    """Return the tokens whose span, or whose label O, the model gives a high enough probability."""
    decoding, events = decoding_of(state), state.model.span_windows
    path = decoding.best_paths().labels[0]
    confidence = decoding.marginals()[np.arange(len(path)), path].astype(np.float64)
    spans = find_spans(events.tags, path, decoding.bounds)
    lengths = spans.ends - spans.starts
    inside = np.repeat(decoding.span_probabilities(spans, events), lengths)
    confidence[ranges(spans.starts, lengths)] = inside
    return confidence > _TRUSTED


def unsure_parts(state: LoopState, _budget: int) -> Iterator[Question]:
    """Ask about the tokens that the model is unsure of, in the sentences that LC2 picks."""
    unsure = ~(_trusted_tokens(state) | _by_sentence(state.pool, np.logical_or, state.closed))
    for whole in in_order(state, normalised_confidence):
        edges = np.flatnonzero(np.diff(unsure[whole.low : whole.high], prepend=False, append=False))
        runs = (whole.low + edges).reshape(-1, 2).tolist()
        if runs:
            yield Question(STRETCH, tuple(whole._replace(first=a, end=b) for a, b in runs))


class TwoModels:
    """The paper's two CRFs. The labels that they give are kept apart from the person's."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self._unknown = pool, len(pool.model.labels)
        self._labelled = np.full(len(pool), self._unknown, np.int32)
        self._first: Parameters | None = None

    def _best(self, model: Parameters, masks: Masks | None) -> I32:
        return model.lattice(self._pool.batch).best_paths(masks, 1).labels[0]

    def fit(self, masks: Masks, tolerance: float, start: Parameters) -> Parameters:
        """End a round, and return the first CRF of the next one."""
        pool, ids = self._pool, masks.ids
        if self._first is not None:
            answered = _by_sentence(pool, np.logical_or, ids < self._unknown)
            new = answered & (self._labelled == self._unknown)
            # Decoded around the answers, so that the two parts make a legal whole.
            self._labelled[new] = self._best(self._first, masks)[new]
            second = pool.fit(masks._replace(ids=self._labelled), tolerance)
            guesses = self._best(second, None)
            agreed = _by_sentence(pool, np.logical_and, guesses == self._best(self._first, None))
            ids = np.where(agreed & ~answered, guesses, self._labelled)
        self._first = pool.fit(masks._replace(ids=ids), tolerance, start)
        return self._first
