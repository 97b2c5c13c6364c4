"""Data types for active learning: a question to put to an annotator, and the state that a query
strategy chooses questions from.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from fewlabel.active.pool import Pool
from fewlabel.crf.parameters import Parameters
from fewlabel.lattice.types import Masks
from fewlabel.runtime.arrays import I32, I64, Flags

STRETCH, WORD = "stretch", "word"
WORD_USES = 3  # How many uses a question about a word shows.


def has_two_labels(label_ids: I32, unknown: int) -> bool:
    """Return whether the answers hold two different labels, which a model needs to learn."""
    known = label_ids[label_ids != unknown]
    return bool(len(known) and known.min() < known.max())


class Part(NamedTuple):
    """The tokens `first` to `end` are asked about, and those from `low` to `high` are shown."""

    low: int
    first: int
    end: int
    high: int

    @classmethod
    def around(cls, bounds: I64, first: int, end: int, context: int) -> Part:
        """Return the part with up to `context` tokens shown on each side, within its sequence."""
        own = int(bounds.searchsorted(first, side="right"))
        low, high = max(bounds[own - 1], first - context), min(bounds[own], end + context)
        return cls(int(low), first, end, max(end, int(high)))


class Question(NamedTuple):
    """A request for the labels of some stretches, or for the type of a word used in the parts."""

    kind: str
    parts: tuple[Part, ...]

    @property
    def labelled(self) -> int:
        return sum(part.end - part.first for part in self.parts)

    @property
    def shown(self) -> int:
        return sum(high - low for low, high in {(part.low, part.high) for part in self.parts})


class LoopState(NamedTuple):
    """A copy of the loop's state, so that answers may come while questions are chosen."""

    pool: Pool
    model: Parameters
    masks: Masks
    closed: Flags  # Tokens that are not to be asked about.
    asked_words: Collection[int]
    context: int
    rng: np.random.Generator
    threads: int

    @property
    def known(self) -> Flags:
        return self.masks.ids < len(self.model.labels)

    def around(self, first: int, end: int) -> Part:
        return Part.around(self.pool.batch.bounds, first, end, self.context)
