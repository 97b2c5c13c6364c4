"""The lattice's input and output types, and the interface that the CPU and GPU both implement.

L is the number of labels, and W is L rounded up to a whole number of SIMD vectors.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from fewlabel.runtime.arrays import F32, F64, I32, I64, LANES, U16, padded, take_runs

# A float32 vector on a device: a NumPy array on the CPU, and a PyTorch tensor on the GPU.
DeviceVector = Any

NO_VALUES: F32 = np.empty(0, np.float32)


class Features(NamedTuple):
    """A sparse token-by-feature matrix (CSR). Token t has `rows[starts[t]:starts[t + 1]]`."""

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
        starts, indices = take_runs(self.starts, tokens)
        return Features(
            starts, self.rows[indices], self.values[indices] if len(self.values) else NO_VALUES
        )


NO_FEATURES = Features(np.empty(0, np.int64), np.empty(0, np.int32), NO_VALUES)


class Batch(NamedTuple):
    """The features of some sequences. Sequence s has tokens `bounds[s]` to `bounds[s + 1]`.

    A sequence may be empty.
    """

    bounds: I64
    nodes: Features  # State features, which score a token's label.
    edges: Features = NO_FEATURES  # Transition features, which score it with the previous label.

    def part(self, first: int, last: int) -> Batch:
        """Return the batch of sequences `first` to `last` (exclusive)."""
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
    """The position of a [rows, L] weight matrix within the flat weight vector.

    The first `dense_rows` rows have L weights each and are stored consecutively from `offset`. The
    remaining rows are sparse: the k-th of them has weights only for
    `labels[starts[k]:starts[k + 1]]`.
    """

    offset: int
    n_labels: int
    dense_rows: int
    # A bit for each weight of the dense rows, 16 to a word, which is set if the weight may be
    # nonzero. If the array is empty, all may be.
    live: U16
    starts: I64
    labels: U16

    @property
    def n_rows(self) -> int:
        return self.dense_rows + len(self.starts) - 1

    @property
    def end(self) -> int:
        return self.offset + self.dense_rows * self.n_labels + len(self.labels)


class Layout(NamedTuple):
    """The layout of a model's weight vector: the edge table, the node table, and some padding.

    The first L rows of the edge table are the plain transitions, which apply at every position.
    Edge feature f has the rows `(f + 1) * L + i`, one for each previous label i.
    """

    edges: Table
    nodes: Table
    # [L + 2, W], with 0 for legal and -inf for illegal. Row i has the labels that may follow label
    # i, row L those that may start a sequence, and row L + 1 those that may end one.
    moves: F32

    @property
    def n_labels(self) -> int:
        return self.nodes.n_labels

    @property
    def size(self) -> int:
        # The padding lets a whole SIMD vector be loaded from the last row.
        return padded(self.nodes.end) + LANES


class Masks(NamedTuple):
    """Label constraints. Token t may take the labels where `sets[ids[t]]` is 0 and not -inf.

    Set j allows only label j, and set L allows every label. If `ids` is empty, every token has set
    L. A set is added to the token's scores, so sets after L may also hold finite costs.
    """

    ids: I32
    sets: F32

    def part(self, first: int, last: int) -> Masks:
        return Masks(self.ids[first:last], self.sets)

    def take(self, bounds: I64, sequences: I64) -> Masks:
        return Masks(self.ids[take_runs(bounds, sequences)[1]], self.sets)


class Windows(NamedTuple):
    """Ranges of tokens, each with its own masks.

    Window w has the masks `masks.ids[bounds[w]:bounds[w + 1]]`, one for each of its tokens.
    """

    firsts: I64  # The first token of each window, in ascending order.
    bounds: I64
    masks: Masks


class Direction(NamedTuple):
    """An additive function of a label path, whose covariance with feature counts can be computed.

    Its value is the sum of the `nodes` and `pairs` entries along the path, plus `score_weight`
    times the path's score.
    """

    nodes: F32 = np.empty((0, 0), np.float32)  # [tokens, W], or empty.
    # For each token, the index in `pairs` for the transition into it. May be empty.
    pair_ids: I32 = NO_FEATURES.rows
    pairs: F32 = np.empty((0, 0, 0), np.float32)  # [matrices, W, W]
    score_weight: float = 0.0


class Paths(NamedTuple):
    labels: I32  # [paths, tokens]
    scores: F64  # [paths, sequences]; -inf where a sequence has no such path.


class Lattice(Protocol):
    """All label sequences of a batch, scored by the most recently loaded weights.

    To compute a gradient, call `load`, then `expect` or `covary` any number of times, and then
    `gradient`.
    """

    def load(self, weights: DeviceVector) -> None:
        """Score every token with `weights`, and reset the accumulated gradient."""

    def expect(self, masks: Masks | None, scale: float) -> F64:
        """Return each sequence's log Z under `masks`. Accumulate `scale` times its gradient."""

    def covary(self, direction: Direction) -> F64:
        """Return [sequences, 2]: log Z and the expected value of `direction`.

        Accumulates the covariance of `direction` with the feature counts, which is the gradient of
        that expected value.
        """

    def gradient(self, out: DeviceVector) -> None:
        """Write the gradient accumulated since `load` to `out`."""

    def marginals(self, masks: Masks | None) -> tuple[F32, F64]:
        """Return the [tokens, W] marginal probabilities, and each sequence's log Z."""

    def best_paths(self, masks: Masks | None, count: int) -> Paths:
        """Return the `count` best paths, best first. Ties for the best go to the lower label."""

    def window_probabilities(self, masks: Masks | None, wanted: Windows) -> F64:
        """Return, for each window, the probability that all its labels satisfy its masks."""
