"""Builds a model's feature vocabulary, and maps feature keys to rows of its weights."""

import functools
from dataclasses import dataclass

import numpy as np

from fewlabel.features.expansion import (
    HIGH,
    LOW,
    TOKEN,
    Expansion,
    Inputs,
    Program,
    Workspace,
    line_keys,
    start_run,
)
from fewlabel.lattice.cpu.gradient import count_rows
from fewlabel.lattice.types import NO_FEATURES, NO_VALUES, Features
from fewlabel.runtime.arrays import F32, I32, I64, U64
from fewlabel.runtime.jit import inline, kernel, unsigned
from fewlabel.runtime.threads import stream_map
from fewlabel.text.hash_table import Numbering, find_rows, hash_table, keys_of
from fewlabel.text.strings import Strings
from fewlabel.text.tokens import Attributes

_CHUNK = 1 << 16  # Keys made at a time: few enough to be still in the cache when looked up.


@inline
def _cached_rows(
    program: Program,
    inputs: Inputs,
    line: int,
    run: I64,
    size: int,
    known: I32,
    out: I32,
    waiting: I64,
) -> int:
    """Write the rows cached in `known` for a line that reads one cell.

    List the tokens that are not cached in `waiting`, and return their number.
    """
    lines, step, count = len(program.cell_steps), program.cell_steps[line], 0
    row, words = program.steps[step, 1], inputs.ids[inputs.views[program.steps[step, 0], 0]]
    for k in range(size):
        t = run[TOKEN, k]
        cached = (
            known[unsigned(words[unsigned(t + row)])]
            if run[LOW, k] <= t + row < run[HIGH, k]
            else 0
        )
        out[unsigned(t * lines + line)] = cached - 2
        if cached == 0:
            waiting[TOKEN, count] = t
            waiting[LOW, count] = run[LOW, k]
            waiting[HIGH, count] = run[HIGH, k]
            count += 1
    return count


@kernel
def _look_up(
    program: Program,
    inputs: Inputs,
    slots: U64,
    known: I32,
    workspace: Workspace,
    waiting: I64,
    rows: I32,
    out: Features,
) -> None:
    """Fill `out` with each line's row at each token, or -1.

    Most lines read one cell, and so are looked up once for each word: `known` holds their row + 2.
    """
    lines, n_tokens = len(known), inputs.bounds[-1]
    for first in range(0, n_tokens, len(rows)):
        size = min(len(rows), n_tokens - first)
        start_run(inputs.bounds, first, size, workspace.run)
        for line in range(lines):
            cell_step, run, count = (
                -1 if len(out.values) else program.cell_steps[line],
                workspace.run,
                size,
            )
            if cell_step >= 0:
                run, count = (
                    waiting,
                    _cached_rows(program, inputs, line, run, size, known[line], out.rows, waiting),
                )
            line_keys(program, inputs, line, run, workspace.keys[:count], workspace.values)
            find_rows(slots, workspace.keys[:count], rows)
            for k in range(count):
                out.rows[unsigned(run[TOKEN, k] * lines + line)] = rows[k]
            for k in range(count if len(out.values) else 0):
                out.values[run[TOKEN, k] * lines + line] = workspace.values[k]
            for k in range(count if cell_step >= 0 else 0):
                source = run[TOKEN, k] + program.steps[cell_step, 1]
                if run[LOW, k] <= source < run[HIGH, k]:
                    known[
                        line, inputs.ids[inputs.views[program.steps[cell_step, 0], 0], source]
                    ] = rows[k] + 2


@kernel
def keep_known(features: Features, numbers: I32) -> int:
    """Map rows by any `numbers`, drop negative rows in place, and return how many are left."""
    rows, values = features.rows, features.values
    kept = low = 0
    for t in range(len(features.starts) - 1):
        high = features.starts[t + 1]
        for k in range(np.uint64(low), np.uint64(high)):
            row = numbers[rows[k]] if len(numbers) and rows[k] >= 0 else rows[k]
            rows[np.uint64(kept)] = row
            if len(values):
                values[np.uint64(kept)] = values[k]
            kept += row >= 0
        low, features.starts[t + 1] = high, kept
    return kept


def renumber(features: Features, numbers: I32 = NO_FEATURES.rows) -> Features:
    """Map rows by `numbers`, if given, and drop negative rows. This overwrites `features`."""
    kept = keep_known(features, numbers)
    return Features(features.starts, features.rows[:kept], features.values[:kept])


def _chunks(expansion: Expansion) -> list[tuple[int, int]]:
    tokens, step = int(expansion.inputs.bounds[-1]), max(1, _CHUNK // expansion.lines)
    return [(first, min(first + step, tokens)) for first in range(0, tokens, step)]


def _no_features(expansion: Expansion) -> Features:
    """Return empty features. Node features still need an offset for every token."""
    if expansion.program.skips_first:
        return NO_FEATURES
    return NO_FEATURES._replace(starts=np.zeros(expansion.inputs.bounds[-1] + 1, np.int64))


def _allocate_features(expansion: Expansion) -> Features:
    size = int(expansion.inputs.bounds[-1]) * expansion.lines
    values = np.empty(size, np.float32) if expansion.valued else NO_VALUES
    return Features(np.arange(0, size + 1, expansion.lines), np.empty(size, np.int32), values)


def _copy_features(attributes: Attributes, rows: I32) -> Features:
    values = NO_VALUES if (attributes.values == 1).all() else attributes.values.copy()
    return Features(attributes.starts.copy(), rows, values)


@dataclass(frozen=True)
class Vocabulary:
    """The features that a model knows, in the order of its rows."""

    keys: U64
    names: Strings

    @classmethod
    def of(cls, names: Strings) -> Vocabulary:
        return cls(keys_of(names), names)

    def __len__(self) -> int:
        return len(self.keys)

    @functools.cached_property
    def slots(self) -> U64:
        return hash_table(self.keys, len(self.keys))

    def select(self, rows: I64) -> Vocabulary:
        return Vocabulary(self.keys[rows], self.names.take(rows))

    def find(self, keys: U64) -> I32:
        """Return the row of each key, or -1."""
        rows = np.empty(len(keys), np.int32)
        find_rows(self.slots, keys, rows)
        return rows

    def features(self, expansion: Expansion) -> Features:
        if not expansion.lines:
            return _no_features(expansion)
        features = _allocate_features(expansion)
        program, _, inputs = expansion
        known = np.zeros((expansion.lines, inputs.ids.max(initial=0) + 1), np.int32)
        workspace = expansion.workspace()
        _look_up(
            program,
            inputs,
            self.slots,
            known,
            workspace,
            np.empty_like(workspace.run),
            np.empty(len(workspace.keys), np.int32),
            features,
        )
        return renumber(features)

    def attribute_features(self, attributes: Attributes) -> Features:
        rows = self.find(Vocabulary.of(attributes.names.packed).keys)[attributes.names.ids]
        return renumber(_copy_features(attributes, rows))


NO_VOCABULARY = Vocabulary(
    np.empty(0, np.uint64), Strings(np.empty(0, np.uint8), np.zeros(1, np.int64))
)


def by_frequency(features: Features, size: int, min_count: int) -> tuple[Features, I64]:
    """Drop rare features, and renumber the rest from the commonest so that they cache well.

    Also return the old number of each new row.
    """
    counts = count_rows(features.rows, size)
    # 16 bits, for which NumPy's stable sort takes linear time.
    order = np.argsort(~np.minimum(counts, 65535).astype(np.uint16), kind="stable")
    order = order[counts[order] >= max(1, min_count)]
    numbers = np.full(size, -1, np.int32)
    numbers[order] = np.arange(len(order))
    return renumber(features, numbers), order


def learn_attributes(attributes: Attributes, min_count: int) -> tuple[Vocabulary, Features, I64]:
    """Build a vocabulary of the attributes that occur at least `min_count` times.

    Also return each token's features, and the number that each attribute had in the data.
    """
    names = attributes.names
    features, order = by_frequency(
        _copy_features(attributes, names.ids.copy()), names.size, min_count
    )
    return Vocabulary.of(names.packed.take(order)), features, order


def learn_vocabulary(
    expansion: Expansion, min_count: int, threads: int
) -> tuple[Vocabulary, Features, I64]:
    """Build a vocabulary of the features that occur at least `min_count` times.

    Also return each token's features, and the place in `expansion` where each feature first occurs.
    """
    if not expansion.lines:
        return NO_VOCABULARY, _no_features(expansion), np.empty(0, np.int64)
    numbered, chunks = _allocate_features(expansion), _chunks(expansion)
    numbering, places = Numbering(), [np.empty(0, np.int64)]
    chunk_features = stream_map(lambda chunk: expansion.keys(*chunk), chunks, min(threads, 2))
    values: F32
    for (first, last), (chunk_keys, values) in zip(chunks, chunk_features, strict=True):
        chunk_places = slice(first * expansion.lines, last * expansion.lines)
        places.append(numbering.add(chunk_keys, numbered.rows[chunk_places]) + chunk_places.start)
        numbered.values[chunk_places] = values
    keys = np.concatenate(numbering.keys)
    del numbering
    features, order = by_frequency(renumber(numbered), len(keys), min_count)
    examples = np.concatenate(places)[order]
    vocabulary = Vocabulary(keys[order], expansion.names(examples))
    return vocabulary, features, examples
