"""Converts partial labels, such as `A|B`, `?` and `!A`, into lattice masks."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from fewlabel.lattice.layout import make_masks
from fewlabel.lattice.types import Masks
from fewlabel.runtime.errors import InputError, quote
from fewlabel.text.schemes import alternatives
from fewlabel.text.tokens import Column

NOT = "!"
# The labels allowed for a token: one label, `A|B`, `?` for any, or `!A|B` for any but those. It may
# also be a collection of labels, or None for any.
type Choice = str | Collection[str] | None


def allowed_labels(choice: Choice, numbers: Mapping[str, int]) -> frozenset[int]:
    """Return the indices of the labels that `choice` allows. Raises KeyError for an unknown one.

    A string that is itself a label always means that label, even if it contains `|` or `!`.
    """
    everything = frozenset(numbers.values())
    if choice is None:
        return everything
    if not isinstance(choice, str):
        return frozenset(numbers[label] for label in choice)
    if choice in numbers:
        return frozenset([numbers[choice]])
    if choice.startswith(NOT):
        return everything - allowed_labels(choice.removeprefix(NOT), numbers)
    return frozenset(numbers[label] for label in alternatives(choice)) or everything


def masks_of_sets(column: Column, sets: Sequence[frozenset[int]], n_labels: int) -> Masks:
    """Return masks for a column, where `sets[k]` holds the labels that its k-th value allows."""
    extra_sets: dict[frozenset[int], int] = {}
    numbers = [
        min(labels)
        if len(labels) == 1
        else n_labels
        if len(labels) == n_labels
        else n_labels + 1 + extra_sets.setdefault(labels, len(extra_sets))
        for labels in sets
    ]
    return make_masks(np.array(numbers, np.int32)[column.ids], n_labels, list(extra_sets))


def read_choices(
    column: Column, numbers: Mapping[str, int], place: Callable[[int], str]
) -> list[frozenset[int]]:
    """Return the allowed labels for each value of a column of `Choice`."""
    sets = []
    for k, choice in enumerate(column.values):
        try:
            sets.append(allowed_labels(choice, numbers))
        except KeyError, TypeError:
            known = ", ".join(list(numbers)[:12]) + (", …" if len(numbers) > 12 else "")
            raise InputError(
                f"{place(column.first_token(k))}: {quote(str(choice))} is not among the model's "
                f"labels; use ? or one of {known}"
            ) from None
    return sets


def masks_of_choices(
    column: Column, numbers: Mapping[str, int], place: Callable[[int], str]
) -> Masks:
    return masks_of_sets(column, read_choices(column, numbers, place), len(numbers))
