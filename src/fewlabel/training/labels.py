"""Turning a corpus's column of labels into the model's label set and the masks to train on."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from fewlabel.crf.constraints import masks_of_choices
from fewlabel.lattice.cpu.lattice import CpuLattice
from fewlabel.lattice.layout import MAX_LABELS, dense_table, make_layout
from fewlabel.lattice.types import NO_FEATURES, Batch, Masks
from fewlabel.runtime.arrays import I64, Flags, owners
from fewlabel.runtime.errors import InputError, TooBigError, count, log, quote
from fewlabel.text.schemes import OUTSIDE, PLAIN, SINGLE, UNKNOWN, Scheme, alternatives
from fewlabel.text.spans import legal_roles
from fewlabel.text.tokens import Column, Corpus


class Gold(NamedTuple):
    """The labels of a model, and the ones that each training token is allowed."""

    labels: list[str]
    masks: Masks


def partial_tokens(labels: Column) -> Flags:
    """Return, for each token, whether its label is `?` or a choice such as `A|B`."""
    return np.array([alternatives(cell) != [cell] for cell in labels.values])[labels.ids]


def known_part(corpus: Corpus) -> Corpus:
    """Return the sequences in which at least one label is known."""
    known = np.array([cell != UNKNOWN for cell in corpus.labels.values])[corpus.labels.ids]
    return corpus.take(np.flatnonzero(np.bincount(owners(corpus.tokens.bounds), known)))


def respelled(corpus: Corpus, scheme: Scheme) -> tuple[Column, I64]:
    """Return the labels with every span made legal in the scheme, and the tokens that changed.

    Sequences with partial labels stay as they are: their spans are not known.
    """
    labels, bounds = corpus.labels, corpus.tokens.bounds
    tags, sequence = scheme.tags(labels.values), owners(bounds)
    roles = legal_roles(scheme, tags, labels.ids, bounds)
    is_partial = np.bincount(sequence, partial_tokens(labels), len(bounds)) > 0
    changed = np.flatnonzero((roles != tags.roles[labels.ids]) & ~is_partial[sequence])
    numbers, ids = {label: k for k, label in enumerate(labels.values)}, labels.ids.copy()
    for token in changed.tolist():
        label = scheme.with_role(labels.values[ids[token]], roles[token])
        ids[token] = numbers.setdefault(label, len(numbers))
    return Column(ids, list(numbers)), changed


def repaired(corpus: Corpus, scheme: Scheme) -> Corpus:
    """Return the corpus with its illegal labels repaired, and warn about them."""
    if not len(corpus.labels.ids):
        return corpus
    column, changed = respelled(corpus, scheme)
    if len(changed):
        first = int(changed[0])
        found, meant = (each.values[each.ids[first]] for each in (corpus.labels, column))
        log.warning(
            f"{corpus.tokens.place(first)}: {quote(found)} is not legal {scheme.name.upper()} "
            f"here, and is read as {quote(meant)}; {count(len(changed), 'label')} repaired in all"
        )
    return Corpus(corpus.tokens, column)


def _require_feasible(gold: Gold, bounds: I64, scheme: Scheme, place: Callable[[int], str]) -> None:
    n_labels = len(gold.labels)
    layout = make_layout(
        dense_table(n_labels, n_labels), dense_table(0, n_labels), scheme.legal_moves(gold.labels)
    )
    nothing = NO_FEATURES._replace(starts=np.zeros(bounds[-1] + 1, np.int64))
    lattice = CpuLattice(Batch(bounds, nothing), layout)
    lattice.load(np.zeros(layout.size, np.float32))
    scores = lattice.best_paths(gold.masks, 1).scores[0]
    if scores.min() == -np.inf:
        raise InputError(
            f"{place(int(bounds[scores.argmin()]))}: no legal {scheme.name.upper()} labelling fits "
            "the partial labels of the sequence that starts here; correct them, or leave more as ?"
        )


def read_gold(
    corpus: Corpus,
    scheme: Scheme = PLAIN,
    partial: bool = False,
    constrained: bool = False,
    order: Callable[[Iterable[str]], list[str]] = sorted,
    further: Iterable[str] = (),
) -> Gold:
    """Number a corpus's labels, with the `further` ones added, and build its masks.

    `order` receives the labels in the order that they first appear, and returns the model's order.
    If the model is `constrained`, the corpus must have been `repaired`.
    """
    column, place = corpus.labels, corpus.tokens.place
    partial, constrained = partial or scheme.has_spans, constrained and scheme.has_spans
    used = [cell for cell, uses in zip(column.values, column.counts(), strict=True) if uses]
    names = dict.fromkeys(
        label for cell in used for label in (alternatives(cell) if partial else [cell])
    )
    names |= dict.fromkeys(further)
    if partial and ("" in names or not names):
        token = column.first_token(
            column.values.index(next((c for c in used if "" in c.split("|")), used[0]))
        )
        raise InputError(
            f"{place(token)}: found no label; give every token one, and some that are not ?"
        )
    if constrained and scheme.marks_ends:
        roles = {scheme.parse(label)[0] for label in names}
        if not roles & {OUTSIDE, SINGLE}:  # Or a one-token sequence would have no legal label.
            names |= dict.fromkeys(scheme.with_role(label, SINGLE) for label in names)
    if len(names) > MAX_LABELS:
        raise TooBigError(
            f"{place(0)}: found {len(names):,} different labels, and the limit is {MAX_LABELS:,}; "
            "if the label is not in the last column, name its column with --label-column"
        )
    labels = order(names)
    numbers = {label: k for k, label in enumerate(labels)}
    kept = set(used)
    column = Column(column.ids, [cell if cell in kept else None for cell in column.values])
    gold = Gold(labels, masks_of_choices(column, numbers, place))
    if constrained and gold.masks.ids.max(initial=0) >= len(labels):
        _require_feasible(gold, corpus.tokens.bounds, scheme, place)
    return gold
