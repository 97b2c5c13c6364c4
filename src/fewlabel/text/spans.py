"""Converts between label sequences and spans of tokens."""

from typing import NamedTuple

import numpy as np

from fewlabel.runtime.arrays import I32, I64, Flags
from fewlabel.text.schemes import BEGIN, END, INSIDE, OUTSIDE, SINGLE, Scheme, Tags


class Spans(NamedTuple):
    """Spans in order, as token indices with the end exclusive."""

    starts: I64
    ends: I64
    types: I32

    def where(self, chosen: Flags) -> Spans:
        return Spans(self.starts[chosen], self.ends[chosen], self.types[chosen])


def _sequence_edges(bounds: I64) -> Flags:
    edges = np.zeros(bounds[-1] + 1, np.bool_)
    edges[bounds] = True
    return edges


def find_spans(tags: Tags, ids: I32, bounds: I64) -> Spans:
    """Return the spans as conlleval reads them: every label but O is in a span, legal or not."""
    roles, types = tags.roles[ids], tags.types[ids]
    cuts = _sequence_edges(bounds)
    cuts[1:-1] |= types[1:] != types[:-1]
    cuts[:-1] |= (roles == BEGIN) | (roles == SINGLE)
    cuts[1:] |= roles >= END
    inside = roles != OUTSIDE
    starts = np.flatnonzero(cuts[:-1] & inside)
    return Spans(starts, np.flatnonzero(cuts[1:] & inside) + 1, types[starts])


def _follows_same_type(spans: Spans, bounds: I64) -> Flags:
    follows = np.zeros(len(spans.starts), np.bool_)
    follows[1:] = (spans.starts[1:] == spans.ends[:-1]) & (spans.types[1:] == spans.types[:-1])
    return follows & ~_sequence_edges(bounds)[spans.starts]


def find_strict_spans(scheme: Scheme, tags: Tags, ids: I32, bounds: I64) -> Spans:
    """Return only the legally labelled spans, as seqeval's strict mode does."""
    spans, roles = find_spans(tags, ids, bounds), tags.roles[ids]
    first, last = roles[spans.starts], roles[spans.ends - 1]
    if scheme.name == "iob2":
        return spans.where(first == BEGIN)
    if scheme.name != "iob1":
        return spans.where((first == SINGLE) | ((first == BEGIN) & (last == END)))
    # In IOB1, B is needed only after a span of the same type. seqeval skips the token of a needless
    # B, and drops a one-token B span that is followed by a needless B.
    needless = (first == BEGIN) & ~_follows_same_type(spans, bounds)
    cut_short = np.isin(spans.ends, spans.starts[needless]) & ~_sequence_edges(bounds)[spans.ends]
    spans = spans._replace(starts=spans.starts + needless)
    return spans.where((spans.starts < spans.ends) & ~(cut_short & (last == BEGIN)))


def legal_roles(scheme: Scheme, tags: Tags, ids: I32, bounds: I64) -> I32:
    """Return each token's role after rewriting conlleval's spans legally in `scheme`."""
    spans = find_spans(tags, ids, bounds)
    roles = np.where(tags.roles[ids] == OUTSIDE, OUTSIDE, INSIDE).astype(np.int32)
    begins = _follows_same_type(spans, bounds) if scheme.name == "iob1" else slice(None)
    roles[spans.starts[begins]] = BEGIN
    if scheme.marks_ends:
        roles[spans.ends - 1] = np.where(spans.ends - spans.starts == 1, SINGLE, END)
    return roles
