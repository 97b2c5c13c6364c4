"""Decodes a batch of sequences: best paths, marginals, and path and span probabilities."""

import functools
from collections.abc import Callable

import numpy as np

from fewlabel.crf.parameters import Parameters
from fewlabel.crf.span_windows import SpanWindows
from fewlabel.lattice.types import Batch, Masks, Paths
from fewlabel.runtime.arrays import F32, F64
from fewlabel.runtime.errors import InputError
from fewlabel.text.spans import Spans

MAX_PATHS = 10_000


class Decoding:
    """A model's predictions for one batch. All probabilities are conditional on `masks`."""

    def __init__(
        self,
        model: Parameters,
        batch: Batch,
        place: Callable[[int], str],
        masks: Masks | None = None,
    ) -> None:
        self.bounds, self._place, self._masks = batch.bounds, place, masks
        self._lattice = model.lattice(batch)

    def _require_paths(self, scores: F64) -> None:
        if len(scores) and scores.min() == -np.inf:
            raise InputError(
                f"{self._place(int(self.bounds[scores.argmin()]))}: no legal labelling of the "
                "sequence that starts here has the labels asked for; leave more of them as ?"
            )

    def best_paths(self, count: int = 1) -> Paths:
        paths = self._lattice.best_paths(self._masks, count)
        self._require_paths(paths.scores[0])
        return paths

    @functools.cached_property
    def _posterior(self) -> tuple[F32, F64]:
        marginals, log_z = self._lattice.marginals(self._masks)
        self._require_paths(log_z)
        return marginals, log_z

    def marginals(self) -> F32:
        """Return the [tokens, W] marginals. The columns after the last label are 0."""
        return self._posterior[0]

    def log_probabilities(self, scores: F64) -> F64:
        """Convert path scores, one or more for each sequence, to log probabilities."""
        return np.minimum(scores - self._posterior[1], 0)

    def log_probability_of(self, masks: Masks) -> F64:
        """Return the log probability that each sequence's labels satisfy `masks`."""
        return self.log_probabilities(self._lattice.marginals(masks)[1])

    def span_probabilities(self, spans: Spans, events: SpanWindows) -> F64:
        """Return the probability that each span has exactly its boundaries and type."""
        windows, owners = events.windows(spans, self.bounds)
        parts = self._lattice.window_probabilities(self._masks, windows)
        return np.minimum(np.bincount(owners, parts, len(spans.starts)), 1.0)


def require_path_count(count: int) -> None:
    if not 1 <= count <= MAX_PATHS:
        raise InputError(f"asked for the {count} best paths; give a number from 1 to {MAX_PATHS:,}")
