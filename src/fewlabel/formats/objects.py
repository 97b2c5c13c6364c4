"""Labelled sequences given as Python objects."""

from collections.abc import Iterable, Sequence
from typing import Any

from fewlabel.runtime.errors import InputError
from fewlabel.text.tokens import Corpus, flatten, labels_from_lists, split, tokens_from_rows


def _is_pair(sequence: Any) -> bool:
    return (
        isinstance(sequence, tuple)
        and len(sequence) == 2
        and all(isinstance(half, list) for half in sequence)
    )


def corpus_from_objects(
    data: Iterable[Sequence[Any]], labels: Iterable[Sequence[str]] | None, width: int | None = None
) -> Corpus:
    """Sequences of tokens with `labels` beside them; or, without those, sequences of rows that end
    in their label, or tuples of a list of tokens and a list of labels."""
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
        rows, labels = [row[:-1] for row in rows], split([row[-1] for row in rows], bounds)
    return Corpus(tokens_from_rows(rows, bounds, width), labels_from_lists(labels, bounds))
