"""Turning what people say of labels into masks."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from fewlabel.lattice.layout import make_masks
from fewlabel.lattice.types import Masks
from fewlabel.runtime.errors import InputError, quote
from fewlabel.text.schemes import alternatives
from fewlabel.text.tokens import Column

NOT = "!"
# A label, `A|B`, `?`, or `!A|B` for any other; or a collection of labels; or None for any.
type Choice = str | Collection[str] | None


def allowed_labels(choice: Choice, numbers: Mapping[str, int]) -> frozenset[int]:
    """Raises KeyError with a label that is unknown. A label's own name always means that label."""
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
    """`sets` has the labels that each value of the column allows."""
    further: dict[frozenset[int], int] = {}
    numbers = [
        min(labels)
        if len(labels) == 1
        else n_labels
        if len(labels) == n_labels
        else n_labels + 1 + further.setdefault(labels, len(further))
        for labels in sets
    ]
    return make_masks(np.array(numbers, np.int32)[column.ids], n_labels, list(further))


def read_choices(
    column: Column, numbers: Mapping[str, int], place: Callable[[int], str]
) -> list[frozenset[int]]:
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
