"""What goes into a lattice, and what every implementation of one offers."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from fewlabel.runtime.arrays import F32, F64, I32, I64, LANES, U16, padded, take_runs

# A float32 vector on a device: a NumPy array on the CPU, and a PyTorch tensor on the GPU.
Placed = Any

NO_VALUES: F32 = np.empty(0, np.float32)


class Features(NamedTuple):
    """Token t has the features `rows[starts[t]:starts[t + 1]]`."""

    starts: I64
    rows: I32
    values: F32  # One for each of `rows`, or empty when all are 1.

    def copy(self) -> Features:
        return Features(self.starts.copy(), self.rows.copy(), self.values.copy())

    def part(self, first: int, last: int) -> Features:
        if not len(self.starts):
            return self
        low, high = self.starts[first], self.starts[last]
        return Features(
            self.starts[first : last + 1] - low, self.rows[low:high], self.values[low:high]
        )

    def take(self, tokens: I64) -> Features:
        if not len(self.starts):
            return self
        starts, places = take_runs(self.starts, tokens)
        return Features(
            starts, self.rows[places], self.values[places] if len(self.values) else NO_VALUES
        )


NO_FEATURES = Features(np.empty(0, np.int64), np.empty(0, np.int32), NO_VALUES)


class Batch(NamedTuple):
    """Sequence s has the tokens `bounds[s]` to `bounds[s + 1]`; it may have none."""

    bounds: I64
    nodes: Features  # These score a token's label.
    edges: Features = NO_FEATURES  # These score it together with the label before.

    def part(self, first: int, last: int) -> Batch:
        """Sequences `first` to `last`."""
        low, high = self.bounds[first], self.bounds[last]
        return Batch(
            self.bounds[first : last + 1] - low,
            self.nodes.part(low, high),
            self.edges.part(low, high),
        )

    def take(self, sequences: I64) -> Batch:
        bounds, tokens = take_runs(self.bounds, sequences)
        return Batch(bounds, self.nodes.take(tokens), self.edges.take(tokens))


class Table(NamedTuple):
    """Where rows of one weight a label lie in the weight vector.

    The first `dense_rows` rows are whole and follow one another from `offset`. Each later row k
    holds only the labels `labels[starts[k]:starts[k + 1]]`, counting k from the first such row.
    """

    offset: int
    n_labels: int
    dense_rows: int
    live: U16  # For each 16 labels of a whole row, a bit a weight that may leave 0. Empty: all.
    starts: I64
    labels: U16

    @property
    def n_rows(self) -> int:
        return self.dense_rows + len(self.starts) - 1

    @property
    def end(self) -> int:
        return self.offset + self.dense_rows * self.n_labels + len(self.labels)


class Layout(NamedTuple):
    """The shape of a model: its weight vector is the edge table, the node table, and a margin.

    The edge table starts with the L rows of the plain transitions. Edge feature f follows with the
    rows `(f + 1) * L + i`, one for each previous label i.
    """

    edges: Table
    nodes: Table
    # [L + 2, W] of 0 or -inf: which label may follow label i, open a sequence, and close it.
    moves: F32

    @property
    def n_labels(self) -> int:
        return self.nodes.n_labels

    @property
    def size(self) -> int:
        # The margin lets a vector be loaded from the last row.
        return padded(self.nodes.end) + LANES


class Masks(NamedTuple):
    """Token t may take the labels at which `sets[ids[t]]` is 0; the rest are -inf.

    Set j holds label j alone, and set L holds every label. With no `ids`, every token has set L.
    A set is added to the token's scores, so later sets may hold other numbers too.
    """

    ids: I32
    sets: F32

    def part(self, first: int, last: int) -> Masks:
        return Masks(self.ids[first:last], self.sets)

    def take(self, bounds: I64, sequences: I64) -> Masks:
        return Masks(self.ids[take_runs(bounds, sequences)[1]], self.sets)


class Windows(NamedTuple):
    """Stretches of tokens, each with masks of its own: `bounds` cuts `masks.ids` into them."""

    firsts: I64  # The first token of each, in rising order.
    bounds: I64
    masks: Masks


class Direction(NamedTuple):
    """A number for each path: the sum of these along it, and `own` times its score."""

    nodes: F32 = np.empty((0, 0), np.float32)  # [tokens, W], or empty.
    pair_ids: I32 = NO_FEATURES.rows  # For each token, the matrix of the step into it; or empty.
    pairs: F32 = np.empty((0, 0, 0), np.float32)  # [matrices, W, W]
    own: float = 0.0


class Paths(NamedTuple):
    labels: I32  # [paths, tokens]
    scores: F64  # [paths, sequences]; -inf where a sequence has no such path.


class Lattice(Protocol):
    """The label sequences of a batch, scored by the weights last loaded."""

    def load(self, weights: Placed) -> None:
        """Score every token, and forget the counts gathered so far."""

    def expect(self, masks: Masks | None, scale: float) -> F64:
        """Each sequence's log Z under the masks. Gathers `scale` times its gradient."""

    def covary(self, direction: Direction) -> F64:
        """[sequences, 2]: log Z and the direction's mean. Gathers its covariance with counts."""

    def gradient(self, out: Placed) -> None:
        """Write the gradient gathered since `load`."""

    def marginals(self, masks: Masks | None) -> tuple[F32, F64]:
        """[tokens, W]: the probability of each label at each token; and each sequence's log Z."""

    def best_paths(self, masks: Masks | None, count: int) -> Paths:
        """The best label sequences, best first. Ties for the best go to the lower label."""

    def window_probabilities(self, masks: Masks | None, wanted: Windows) -> F64:
        """The probability that all tokens of a window take labels that its own masks allow."""
