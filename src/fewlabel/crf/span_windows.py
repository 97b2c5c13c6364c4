"""Computes a span's confidence: the probability that its tokens have exactly its labels.

A window is a run of tokens with the labels allowed at each. It covers the span and, where the label
scheme needs it, a neighbour that shows where the span ends.
"""

from collections.abc import Sequence

import numpy as np

from fewlabel.lattice.layout import make_masks
from fewlabel.lattice.types import Windows
from fewlabel.runtime.arrays import I64, offsets
from fewlabel.text.schemes import BEGIN, END, INSIDE, SINGLE, Scheme
from fewlabel.text.spans import Spans

# Each type has six label sets. Four hold its own labels, by whether they always close and always
# open a span. _BEFORE holds the labels that cannot continue into such a span, and _AFTER those that
# cannot continue it.
_CLOSES, _OPENS, _BEFORE, _AFTER, _SETS = 1, 2, 4, 5, 6


class SpanWindows:
    """Builds the windows in which tokens form exactly one span, as conlleval would read it.

    A span starts either with a label that always opens one, such as B, or with a label such as I
    that has nothing to continue. The same holds for its end. The four combinations are mutually
    exclusive, so their probabilities add up.
    """

    def __init__(self, scheme: Scheme, labels: Sequence[str], constrained: bool) -> None:
        self.tags = roles, types, names = scheme.tags(labels)
        opens, closes = np.isin(roles, (BEGIN, SINGLE)), np.isin(roles, (END, SINGLE))
        sets = []
        for kind in range(len(names)):
            of_type = types == kind
            sets += [of_type & a & b for a in (~opens, opens) for b in (~closes, closes)]
            sets += [~of_type | closes, ~of_type | opens]
        self._first_set = len(labels) + 1
        self._masks = make_masks(np.empty(0, np.int32), len(labels), [*map(np.flatnonzero, sets)])
        legal_only = constrained and scheme.name != "iob1"
        self._openings = (
            [True] if legal_only or not np.isin(roles, (INSIDE, END)).any() else [True, False]
        )
        self._closings = [True] if closes.any() else []
        if not closes[types >= 0].all() and not (legal_only and scheme.marks_ends):
            self._closings.append(False)

    def windows(self, spans: Spans, bounds: I64) -> tuple[Windows, I64]:
        """Return the windows, and the index of the span that each belongs to."""
        ways = np.array([(a, b) for a in self._openings for b in self._closings], np.bool_)
        owner = np.repeat(np.arange(len(spans.starts)), len(ways))
        opens, closes = np.tile(ways.reshape(-1, 2).T, len(spans.starts))
        starts, ends = spans.starts[owner], spans.ends[owner]
        sequence = np.searchsorted(bounds, starts, side="right")
        before = ~opens & (starts > bounds[sequence - 1])
        after = ~closes & (ends < bounds[sequence])
        order = np.argsort(starts - before, kind="stable")
        owner, opens, closes, starts, ends, before, after = (
            each[order] for each in (owner, opens, closes, starts, ends, before, after)
        )
        lengths = ends + after - starts + before
        cuts = offsets(lengths)
        kinds = np.zeros(cuts[-1], np.int32)
        kinds[cuts[:-1] + before] += _OPENS * opens
        kinds[cuts[1:] - 1 - after] += _CLOSES * closes
        kinds[cuts[:-1][before]], kinds[cuts[1:][after] - 1] = _BEFORE, _AFTER
        ids = kinds + np.repeat(self._first_set + _SETS * spans.types[owner], lengths)
        return Windows(starts - before, cuts, self._masks._replace(ids=ids.astype(np.int32))), owner
