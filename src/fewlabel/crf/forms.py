"""Constrained decoding for extraction: spans that the user has fixed or rejected, and types that a
document has at most once.
"""

from collections.abc import Collection, Sequence

import numpy as np

from fewlabel.crf.parameters import Parameters
from fewlabel.lattice.cpu.lattice import CpuLattice
from fewlabel.lattice.layout import make_masks
from fewlabel.lattice.types import Batch, Masks
from fewlabel.runtime.arrays import I32, I64, Flags
from fewlabel.runtime.errors import InputError, TooBigError, require_choice
from fewlabel.text.alignment import AlignedSpan
from fewlabel.text.schemes import BEGIN, END, INSIDE, OUTSIDE, SINGLE, Tags
from fewlabel.text.spans import find_spans

NOTHING = "O"  # A fixed span with this label says that its text has no entity.
MAX_STATES = 500_000_000


class Corrections:
    """Collects fixed and rejected spans, as the labels that each token may still take."""

    def __init__(self, model: Parameters, tags: Tags) -> None:
        self._scheme, self._tags = model.scheme, tags
        self._allowed: dict[int, Flags] = {}

    def _of_type(self, label: str) -> Flags:
        names = self._tags.type_names
        require_choice("the span's label", label, [*names, NOTHING])
        return self._tags.types == (names.index(label) if label in names else -1)

    def _limit(self, token: int, labels: Flags) -> None:
        self._allowed[token] = self._allowed.get(token, labels) & labels

    def reject(self, first: int, end: int, label: str) -> None:
        """Forbid tokens `first` to `end` from being part of a span of this type."""
        for token in range(first, end):
            self._limit(token, ~self._of_type(label))

    def fix(self, aligned: Sequence[AlignedSpan], bounds: I64) -> None:
        """Force each span to be predicted with exactly its type and boundaries."""
        roles, scheme, sequence_edges = self._tags.roles, self._scheme, set(bounds.tolist())
        ends = {(end, span.label) for _, end, span in aligned}
        for first, end, span in aligned:
            of_type, required_roles = self._of_type(span.label), [INSIDE] * (end - first)
            if scheme.name != "iob1" or (
                (first, span.label) in ends and first not in sequence_edges
            ):
                required_roles[0] = BEGIN
            elif first not in sequence_edges and span.label != NOTHING:
                self._limit(first - 1, ~of_type)
            if scheme.marks_ends:
                required_roles[-1] = END if end - first > 1 else SINGLE
            elif scheme.has_spans and end not in sequence_edges:
                self._limit(end, ~(of_type & (roles == INSIDE)))
            for token, role in enumerate(required_roles, first):
                self._limit(
                    token, of_type & ((roles == role) | (roles == OUTSIDE) | (not scheme.has_spans))
                )

    def masks(self, n_tokens: int) -> Masks | None:
        if not self._allowed:
            return None
        n_labels = len(self._tags.roles)
        sets, which = np.unique(list(self._allowed.values()), axis=0, return_inverse=True)
        ids = np.full(n_tokens, n_labels, np.int32)
        ids[list(self._allowed)] = n_labels + 1 + which.ravel()
        return make_masks(ids, n_labels, [np.flatnonzero(each) for each in sets])


def _opening_bits(tags: Tags, kinds: Sequence[int]) -> I64:
    """Return the `opens` argument of `best_path_once`, with a bit for each type in `kinds`."""
    roles, types = np.append(tags.roles, OUTSIDE), np.append(tags.types, -1)
    opens = (
        np.isin(tags.roles, (BEGIN, SINGLE))
        | (roles >= END)[:, None]
        | (types[:, None] != tags.types)
    )
    bits = np.array([1 << kinds.index(kind) if kind in kinds else 0 for kind in tags.types])
    return opens * bits


def enforce_once(
    model: Parameters,
    batch: Batch,
    masks: Masks | None,
    tags: Tags,
    once: Collection[int],
    records: I64,
    path: I32,
    places: Sequence[str],
) -> None:
    """Change `path` to the best one in which no record repeats a type that is in `once`.

    `records` holds the records' bounds, counted in sequences. Each tracked type doubles the work,
    so a type is tracked only after it is seen to repeat. A best path that repeats no untracked type
    is also the best under all the constraints.
    """
    lattice, is_limited = None, np.isin(np.arange(len(tags.type_names)), list(once))
    for record, place in enumerate(places):
        bounds, tracked = batch.bounds[records[record] : records[record + 1] + 1], list[int]()
        while True:
            spans = find_spans(tags, path[bounds[0] : bounds[-1]], bounds - bounds[0])
            repeated = np.flatnonzero(
                is_limited & (np.bincount(spans.types, minlength=len(is_limited)) > 1)
            )
            if not len(repeated):
                break
            tracked += repeated.tolist()
            if int(bounds[-1] - bounds[0]) * len(model.labels) << len(tracked) > MAX_STATES:
                raise TooBigError(
                    f"{place}: {len(tracked)} fields recur in this long record; give --once fewer "
                    "fields, or each record as a document of its own"
                )
            if lattice is None:
                lattice = CpuLattice(batch, model.layout)
                lattice.load(model.weights)
            if lattice.best_path_once(masks, bounds, _opening_bits(tags, tracked), path) == -np.inf:
                raise InputError(
                    f"{place}: no labelling keeps the fixed spans and has each field at most once; "
                    "fix fewer spans, or give --once fewer fields"
                )
