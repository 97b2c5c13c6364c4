"""Sequences of tokens and their labels, stored by column."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fewlabel.runtime.arrays import F32, I32, I64, Flags, offsets, take_runs
from fewlabel.runtime.errors import InputError, count, quote
from fewlabel.text.strings import Strings, pack

# A token as given from Python: a string, or a cell for each column. A cell is a string, a number or
# a vector of numbers.
type Row = str | Sequence[Any] | Mapping[str, Any]
MAX_VALUE = 1e15  # The largest magnitude of a real-valued feature.


class Column:
    """A dictionary-encoded column: token t has the value `values[ids[t]]`.

    Work that depends only on the value is done once, however many tokens share it.
    """

    def __init__(self, ids: I32, values: Strings | Sequence[Any]) -> None:
        self.ids = ids
        self._values = values

    @classmethod
    def of(cls, cells: Sequence[Any]) -> Column:
        try:
            numbers = dict(zip(dict.fromkeys(cells), itertools.count()))
        except TypeError:  # Vectors cannot be hashed, and seldom recur.
            return cls(np.arange(len(cells), dtype=np.int32), cells)
        return cls(np.fromiter(map(numbers.get, cells), np.int32, len(cells)), list(numbers))

    @functools.cached_property
    def values(self) -> Sequence[Any]:
        return self._values.to_list() if isinstance(self._values, Strings) else self._values

    @property
    def size(self) -> int:
        return self._values.size if isinstance(self._values, Strings) else len(self._values)

    @property
    def packed(self) -> Strings:
        return self._values if isinstance(self._values, Strings) else pack(self.values)

    def with_ids(self, ids: I32) -> Column:
        return Column(ids, self._values)

    def first_token(self, value: int) -> int:
        return int(np.argmax(self.ids == value))

    def first_non_text(self) -> int | None:
        """Return the index of the first value that is not a string, or None if all are strings."""
        if isinstance(self._values, Strings) or set(map(type, self._values)) <= {str}:
            return None
        return next((k for k, value in enumerate(self._values) if not isinstance(value, str)), None)

    def counts(self) -> I64:
        return np.bincount(self.ids, minlength=self.size)

    def cells(self) -> list[Any]:
        return list(map(self.values.__getitem__, self.ids.tolist()))


def join_columns(parts: Sequence[Column]) -> Column:
    if len(parts) == 1:
        return parts[0]
    merged = Column.of([value for part in parts for value in part.values])
    shifts = offsets([part.size for part in parts])
    ids = [merged.ids[shift:][part.ids] for part, shift in zip(parts, shifts, strict=False)]
    return Column(np.concatenate(ids), merged.values)


def split[Item](items: list[Item], bounds: I64) -> list[list[Item]]:
    return [items[first:last] for first, last in itertools.pairwise(bounds.tolist())]


def place_in_lists(bounds: I64, token: int, first: int = 0) -> str:
    """Return a token's location for messages, numbering the sequences from `first`."""
    sequence = int(np.searchsorted(bounds, token, side="right")) - 1
    return f"sequence {first + sequence}, token {token - bounds[sequence]}"


class Attributes(NamedTuple):
    """Precomputed features. Token t has those from `starts[t]` to `starts[t + 1]`."""

    starts: I64
    names: Column
    values: F32
    dense: Flags  # Whether each feature came from a vector of numbers.


def _join_attributes(parts: Sequence[Attributes]) -> Attributes:
    return Attributes(
        offsets(np.concatenate([np.diff(part.starts) for part in parts])),
        join_columns([part.names for part in parts]),
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.dense for part in parts]),
    )


@dataclass(frozen=True)
class Tokens:
    """Sequences of tokens. Sequence s has the tokens `bounds[s]` to `bounds[s + 1]`."""

    bounds: I64
    columns: Sequence[Column]
    place: Callable[[int], str]  # Returns a token's location in the input, for messages.
    attributes: Attributes | None = None  # Precomputed features, which replace `columns`.

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def take(self, sequences: I64) -> Tokens:
        bounds, tokens = take_runs(self.bounds, sequences)
        columns = [column.with_ids(column.ids[tokens]) for column in self.columns]
        attributes = self.attributes
        if attributes:
            starts, indices = take_runs(attributes.starts, tokens)
            attributes = Attributes(
                starts,
                attributes.names.with_ids(attributes.names.ids[indices]),
                attributes.values[indices],
                attributes.dense[indices],
            )
        place = self.place
        return Tokens(bounds, columns, lambda token: place(int(tokens[token])), attributes)


def even_sample(bounds: I64, max_tokens: int) -> I64:
    """Return the indices of evenly spaced sequences that have about `max_tokens` tokens in all."""
    fraction = min(1, max_tokens / max(1, int(bounds[-1] - bounds[0])))
    return np.flatnonzero(np.diff(np.floor(np.arange(len(bounds)) * fraction)))


@dataclass(frozen=True)
class Corpus:
    """Sequences of tokens, with a label for each token."""

    tokens: Tokens
    labels: Column

    def sample(self, max_tokens: int) -> Corpus:
        return (
            self
            if len(self.tokens) <= max_tokens
            else self.take(even_sample(self.tokens.bounds, max_tokens))
        )

    def take(self, chosen: I64) -> Corpus:
        ids = self.labels.ids[take_runs(self.tokens.bounds, chosen)[1]]
        return Corpus(self.tokens.take(chosen), self.labels.with_ids(ids))


def join_corpora(parts: Sequence[Corpus]) -> Corpus:
    """Concatenate corpora that have the same columns."""
    if len(parts) == 1:
        return parts[0]
    tokens = [part.tokens for part in parts]
    shifts = offsets([len(part) for part in tokens])

    def place(token: int) -> str:
        part = int(np.searchsorted(shifts, token, side="right")) - 1
        return tokens[part].place(token - int(shifts[part]))

    bounds = offsets(np.concatenate([np.diff(part.bounds) for part in tokens]))
    columns = [join_columns(each) for each in zip(*(part.columns for part in tokens), strict=True)]
    attributes = [part.attributes for part in tokens if part.attributes]
    joined = Tokens(bounds, columns, place, _join_attributes(attributes) if attributes else None)
    return Corpus(joined, join_columns([part.labels for part in parts]))


def flatten[Item](sequences: Iterable[Sequence[Item]], what: str) -> tuple[list[Item], I64]:
    """Return the items of all sequences in one list, and the bounds of the sequences in it."""
    items: list[Item] = []
    ends = [0]
    for sequence in sequences:
        if isinstance(sequence, str | bytes | dict) or not isinstance(sequence, Iterable):
            raise InputError(
                f"expected a list of sequences of {what}, but item {len(ends) - 1} is "
                f"{quote(str(sequence))}; put each sequence in a list of its own"
            )
        items.extend(sequence)
        ends.append(len(items))
    return items, np.array(ends, np.int64)


def tokens_from_rows(rows: list[Row], bounds: I64, width: int | None, first: int = 0) -> Tokens:
    """Build `Tokens` from the first `width` cells of each row.

    If `width` is None, all cells are used and every row must have the same number. Messages number
    the sequences from `first`.
    """
    place = functools.partial(place_in_lists, bounds, first=first)
    if width in (None, 1) and set(map(type, rows)) <= {str}:
        return Tokens(bounds, [Column.of(rows)], place)
    cells: list[Any] = [(row,) if isinstance(row, str) else row for row in rows]
    for token, row in enumerate(cells):
        if not isinstance(row, tuple | list | np.ndarray):
            raise InputError(
                f"{place(token)}: found a {type(row).__name__}; a token is a string, or a tuple "
                "with a cell for each column"
            )
        if len(row) != len(cells[0]) if width is None else len(row) < width:
            raise InputError(
                f"{place(token)}: found {count(len(row), 'cell')} where "
                f"{width or len(cells[0])} are needed; give each token as a tuple of that many"
            )
    columns = range(len(cells[0]) if width is None else width)
    return Tokens(bounds, [Column.of([row[k] for row in cells]) for k in columns], place)


def require_text(column: Column, place: Callable[[int], str], what: str) -> None:
    if (index := column.first_non_text()) is not None:
        raise InputError(
            f"{place(column.first_token(index))}: {what} is a "
            f"{type(column.values[index]).__name__}; give it as a string"
        )


def require_same_bounds(tokens: I64, others: I64, what: str) -> None:
    if len(tokens) != len(others):
        raise InputError(
            f"found {count(len(tokens) - 1, 'sequence')} of tokens but {len(others) - 1:,} of "
            f"{what}; give one for each"
        )
    if (differs := tokens != others).any():
        s = int(differs.argmax()) - 1
        raise InputError(
            f"sequence {s} has {count(tokens[s + 1] - tokens[s], 'token')} but "
            f"{others[s + 1] - others[s]:,} {what}; give one for each token"
        )


def labels_from_lists(sequences: Iterable[Sequence[str]], bounds: I64) -> Column:
    cells, label_bounds = flatten(sequences, "labels")
    require_same_bounds(bounds, label_bounds, "labels")
    labels = Column.of(cells)
    require_text(labels, functools.partial(place_in_lists, bounds), "the label")
    return Column(labels.ids, [str(label) for label in labels.values])
