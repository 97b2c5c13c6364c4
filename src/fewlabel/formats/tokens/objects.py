"""Reading sequences of tokens, and their labels, from Python lists, tuples and feature dicts."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from fewlabel.runtime.arrays import I64
from fewlabel.runtime.errors import InputError
from fewlabel.text.tokens import (
    Corpus,
    Row,
    Tokens,
    flatten,
    labels_from_lists,
    place_in_lists,
    split,
    tokens_from_rows,
)
lazy from fewlabel.formats.tokens.items import encode_items, read_items


def _is_pair(sequence: Any) -> bool:
    return (
        isinstance(sequence, tuple)
        and len(sequence) == 2
        and all(isinstance(half, list) for half in sequence)
    )


def tokens_from_items(encoded: bytes, bounds: I64, first: int = 0) -> Tokens:
    """Return the result of `encode_items` as tokens. Messages number sequences from `first`."""
    place = functools.partial(place_in_lists, bounds, first=first)
    return Tokens(bounds, [], place, read_items(encoded, place))


def read_tokens(rows: list[Row], bounds: I64, width: int | None, first: int = 0) -> Tokens:
    """Return Python rows as tokens with `width` columns, or as many as the rows have if None.

    Feature dicts are read as CRFsuite's items, as are all rows for a model of no columns.
    """
    if width == 0 or (width is None and isinstance(rows[0], dict)):
        return tokens_from_items(encode_items(rows), bounds, first)
    return tokens_from_rows(rows, bounds, width, first)


def corpus_from_objects(
    data: Iterable[Sequence[Any]], labels: Iterable[Sequence[str]] | None, width: int | None = None
) -> Corpus:
    """Return labelled sequences as a corpus.

    With `labels`, `data` holds sequences of tokens. Without them, each sequence is either a list of
    rows that end in their label, or a tuple of a list of tokens and a list of labels.
    """
    sequences = list(data)
    if labels is None and sequences and all(map(_is_pair, sequences)):
        sequences, labels = [pair[0] for pair in sequences], [pair[1] for pair in sequences]
    rows, bounds = flatten(sequences, "tokens")
    if not rows:
        raise InputError("found no tokens; give at least one sequence that is not empty")
    if labels is None:
        if not all(isinstance(row, tuple | list) and len(row) > 1 for row in rows):
            raise InputError(
                "found tokens with no label; give rows such as ('Huế', 'B-LOC'), or labels="
            )
        if any(len(row) > 2 and isinstance(row[0], dict) for row in rows):
            raise InputError(
                "found cells between a feature dict and its label; put them in the dict"
            )
        labels = split([row[-1] for row in rows], bounds)
        rows = [row[0] if isinstance(row[0], dict) else row[:-1] for row in rows]
    return Corpus(read_tokens(rows, bounds, width), labels_from_lists(labels, bounds))
