"""Applies a template to tokens, giving the 64-bit key of every feature without building its name.

A feature's name is a series of pieces: the template's text, cells, and padding. Its key is the hash
of that name, combined from the hashes of the pieces. Two lines that spell the same name thus share
a feature, as they do in CRF++.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fewlabel.features import transforms
from fewlabel.features.chinese_words import mark_words
from fewlabel.features.template import LISTED, Line, Macro, Template, Transform
from fewlabel.lattice.types import NO_VALUES
from fewlabel.rules.syntax import parse_rules
from fewlabel.runtime.arrays import F32, I32, I64, U64, offsets
from fewlabel.runtime.jit import inline, kernel, unsigned
from fewlabel.text import strings
from fewlabel.text.hash_table import ABSENT
from fewlabel.text.phrases import Phrases
from fewlabel.text.strings import Strings, copy_bytes, multiply_add
from fewlabel.text.tokens import Column, Tokens, require_text
lazy from fewlabel.rules.matching import Matcher

_NO_NUMBERS = np.empty((0, 0), np.float32)

type View = tuple[
    int, tuple[Transform, ...]
]  # A column's number, and the transforms applied to it.


class Program(NamedTuple):
    """Template lines compiled to arrays. A line with a vector is repeated for each dimension."""

    starts: I64  # Line k has the steps `starts[k]` to `starts[k + 1]`.
    steps: I64  # [steps, 2]: a view and a row; or -1 and a piece of the template's own text.
    numbers: I64  # [lines, 2]: the column of `Inputs.numbers` that is its value, or -1; and a row.
    cell_steps: I64  # For a U line that reads just one cell, that step; else -1.
    reach: int  # The first pieces are the padding: this many before a sequence, as many after.
    skips_first: bool  # An edge needs a token before it.


class Inputs(NamedTuple):
    """Tokens prepared for a program.

    A view is a transformed column. In view v, token t has the piece numbered `ids[views[v, 0], t] +
    views[v, 1]`. `prints` holds the pieces' hashes.
    """

    bounds: I64
    ids: I32
    views: I64
    pieces: Strings
    prints: U64
    numbers: F32


@inline
def _piece(reach: int, words: I32, shift: int, source: int, low: int, high: int) -> int:
    """Return the piece at token `source`, or padding if that is outside the sequence."""
    if source < low:
        return low - source - 1
    return reach + source - high if source >= high else words[unsigned(source)] + shift


@inline
def sequence_of(bounds: I64, t: int) -> int:
    low, high = 0, len(bounds) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if bounds[middle] <= t else (low, middle)
    return low


_RUN_TOKENS = 256  # Each line is applied to this many tokens at once, which fit the L1 cache.
TOKEN, LOW, HIGH = range(3)


@inline
def start_run(bounds: I64, first: int, size: int, run: I64) -> None:
    """Fill `run` with the number and the sequence bounds of `size` tokens, from `first` on."""
    sequence = sequence_of(bounds, first)
    for k in range(size):
        while bounds[sequence + 1] <= first + k:
            sequence += 1
        run[TOKEN, k], run[LOW, k], run[HIGH, k] = first + k, bounds[sequence], bounds[sequence + 1]


@inline
def line_keys(
    program: Program, inputs: Inputs, line: int, run: I64, keys: U64, values: F32
) -> None:
    """Write the keys and values that a line gives at a run's first `len(keys)` tokens."""
    prints, opening = inputs.prints, program.steps[program.starts[line], 1]  # It opens with U or B.
    for k in range(len(keys)):
        keys[k] = prints[opening, 0]
    for step in range(program.starts[line] + 1, program.starts[line + 1]):
        view, row = program.steps[step, 0], program.steps[step, 1]
        if view < 0:
            key, factor = prints[row, 0], prints[row, 1]
            for k in range(len(keys)):
                keys[k] = multiply_add(keys[k], factor, key)
            continue
        words, shift = inputs.ids[inputs.views[view, 0]], inputs.views[view, 1]
        for k in range(len(keys)):
            piece = unsigned(
                _piece(program.reach, words, shift, run[TOKEN, k] + row, run[LOW, k], run[HIGH, k])
            )
            keys[k] = multiply_add(keys[k], prints[piece, 1], prints[piece, 0])
    column, row = program.numbers[line, 0], program.numbers[line, 1]
    for k in range(len(keys) if len(values) else 0):
        source = run[TOKEN, k] + row
        values[k] = 1
        if column >= 0:
            values[k] = (
                inputs.numbers[source, column] if run[LOW, k] <= source < run[HIGH, k] else 0
            )
        keys[k] = keys[k] if values[k] != 0 else ABSENT
    for k in range(len(keys) if program.skips_first else 0):
        keys[k] = ABSENT if run[TOKEN, k] == run[LOW, k] else keys[k]


class Workspace(NamedTuple):
    """Scratch space for one run of consecutive tokens."""

    run: I64  # [3, tokens]
    keys: U64
    values: F32  # Empty if features have none.


@kernel
def _expand(
    program: Program, inputs: Inputs, first: int, workspace: Workspace, keys: U64, values: F32
) -> None:
    lines = len(program.starts) - 1
    for done in range(0, len(keys) // lines, len(workspace.keys)):
        size = min(len(workspace.keys), len(keys) // lines - done)
        start_run(inputs.bounds, first + done, size, workspace.run)
        for line in range(lines):
            line_keys(program, inputs, line, workspace.run, workspace.keys[:size], workspace.values)
            for k in range(size):
                keys[unsigned((done + k) * lines + line)] = workspace.keys[k]
            for k in range(size if len(values) else 0):
                values[(done + k) * lines + line] = workspace.values[k]


@kernel
def _write_names(program: Program, inputs: Inputs, places: I64, out: Strings) -> None:
    """Write the offsets of the features' names, and their bytes unless `out.data` is empty."""
    lines, pieces = len(program.starts) - 1, inputs.pieces
    at = out.starts[0] = sequence = 0
    for k in range(len(places)):
        t, line = places[k] // lines, places[k] % lines
        if not inputs.bounds[sequence] <= t < inputs.bounds[sequence + 1]:
            sequence = sequence_of(inputs.bounds, t)
        low, high = inputs.bounds[sequence], inputs.bounds[sequence + 1]
        for step in range(program.starts[line], program.starts[line + 1]):
            view, piece = program.steps[step, 0], program.steps[step, 1]
            if view >= 0:
                words, shift = inputs.ids[inputs.views[view, 0]], inputs.views[view, 1]
                piece = _piece(program.reach, words, shift, t + piece, low, high)
            start, end = pieces.starts[piece], pieces.starts[piece + 1] - 1
            if len(out.data):
                copy_bytes(pieces.data, start, end, out.data, at)
            at += end - start
        at += 1
        out.starts[k + 1] = at


class Expansion(NamedTuple):
    """A template applied to some tokens. Place `t * lines + k` is line k's feature at token t."""

    program: Program
    sources: Sequence[Line]
    inputs: Inputs

    @property
    def lines(self) -> int:
        return len(self.sources)

    @property
    def valued(self) -> bool:
        """Whether features have numeric values, rather than all being 1."""
        return bool(self.inputs.numbers.shape[1])

    def workspace(self) -> Workspace:
        size = max(1, min(_RUN_TOKENS, int(self.inputs.bounds[-1])))
        values = np.empty(size, np.float32) if self.valued else NO_VALUES
        return Workspace(np.empty((3, size), np.int64), np.empty(size, np.uint64), values)

    def keys(self, first: int, last: int) -> tuple[U64, F32]:
        """Return the keys and values at a range of tokens. A feature that is off has key ABSENT."""
        keys = np.empty((last - first) * self.lines, np.uint64)
        values = np.empty(len(keys), np.float32) if self.valued else NO_VALUES
        if len(keys):
            _expand(self.program, self.inputs, first, self.workspace(), keys, values)
        return keys, values

    def names(self, places: I64) -> Strings:
        names = Strings(np.empty(0, np.uint8), np.zeros(len(places) + 1, np.int64))
        if len(places):
            _write_names(self.program, self.inputs, places, names)
            names = names._replace(data=np.zeros(names.starts[-1], np.uint8))
            _write_names(self.program, self.inputs, places, names)
        return names


class Expander:
    """A template, compiled once so that it can be applied to many batches of tokens."""

    def __init__(self, template: Template) -> None:
        self.template = template
        macros = [macro for line in template.lines for macro in line.macros]
        self._reach = max((abs(macro.row) for macro in macros), default=0)
        self._texts = [f"_B{side}{k + 1}" for side in "-+" for k in range(self._reach)]
        self._views: dict[View, int] = {}
        self._vectors: dict[tuple[int, int], int] = {}
        self._nodes = self._compile(template.node_lines, skips_first=False)
        self._edges = self._compile(template.edge_lines, skips_first=True)
        self._word_lists = {
            view: self._word_list(view)
            for column, chain in self._views
            for view in ((column, chain[: k + 1]) for k in range(len(chain)))
            if view[1][-1].name in LISTED
        }

    def _word_list(self, view: View) -> Callable[[Column, I64], Column]:
        """Return the function that looks tokens up in a view's word list or rules.

        The list's entries first get the same transforms as the tokens.
        """
        *earlier, (kind, name) = view[1]
        entries = self.template.word_lists[name]
        if kind == "rules":
            return Matcher(
                parse_rules((f"{name}:{k}", line) for k, line in enumerate(entries, 1))
            ).mark
        words, _, classes = (
            zip(*(entry.partition("\t") for entry in entries), strict=True)
            if entries
            else ((), (), ())
        )
        keys: Sequence[str] = entries if kind == "in" else words
        for transform in earlier:
            if transform.name not in (*LISTED, "jieba", "position"):
                keys = _apply(transform, keys)
        if kind == "in":
            return Phrases(keys).mark
        known = dict(zip(keys, classes, strict=True))
        return lambda column, _bounds: Column(
            column.ids, [known.get(word, "") for word in column.values]
        )

    def _compile(self, lines: Sequence[Line], skips_first: bool) -> tuple[Program, list[Line]]:
        sources: list[Line] = []
        steps: list[list[tuple[int, int]]] = []
        numbers = []
        for line in lines:
            vector = next((macro for macro in line.macros if macro.numbers), None)
            for index in range(vector.numbers if vector else 1):
                sources.append(line)
                steps.append([self._step(part, index) for part in line.parts])
                numbers.append(
                    (self._first_number(vector) + index, vector.row) if vector else (-1, 0)
                )
        starts = offsets([len(line) for line in steps])
        program = Program(
            starts,
            np.array([step for line in steps for step in line], np.int64).reshape(-1, 2),
            np.array(numbers, np.int64).reshape(-1, 2),
            np.array(
                [
                    -1 if skips_first else _only_cell_step(line, first)
                    for line, first in zip(steps, starts, strict=False)
                ],
                np.int64,
            ),
            self._reach,
            skips_first,
        )
        return program, sources

    def _step(self, part: str | Macro, index: int) -> tuple[int, int]:
        if isinstance(part, Macro) and not part.numbers:
            view = (part.column, part.transforms)
            return self._views.setdefault(view, len(self._views)), part.row
        self._texts.append(part if isinstance(part, str) else f"#{index}")
        return -1, len(self._texts) - 1

    def _first_number(self, macro: Macro) -> int:
        used = sum(size for _, size in self._vectors)
        return self._vectors.setdefault((macro.column, macro.numbers), used)

    def _column_of(self, tokens: Tokens, view: View, done: dict[View, Column]) -> Column:
        """Return a view's transformed column. `done` caches the views computed so far."""
        number, chain = view
        if view in done:
            return done[view]
        if not chain:
            column = tokens.columns[number]
            require_text(column, tokens.place, f"the cell in column {number}")
        elif chain[-1].name == "position":
            column = transforms.position_in_sequence(tokens.bounds, int(chain[-1].argument))
        else:
            source = self._column_of(tokens, (number, chain[:-1]), done)
            if chain[-1].name in LISTED:
                column = self._word_lists[view](source, tokens.bounds)
            elif chain[-1].name == "jieba":
                column = mark_words(source, tokens.bounds)
            else:
                column = Column(source.ids, _apply(chain[-1], source.values))
        return done.setdefault(view, column)

    def expand(self, tokens: Tokens) -> tuple[Expansion, Expansion]:
        """Return the node features and the edge features of the tokens."""
        done: dict[View, Column] = {}
        columns = [self._column_of(tokens, view, done) for view in self._views]
        distinct = {id(column.ids): column.ids for column in columns}
        source_of = {key: k for k, key in enumerate(distinct)}
        texts, views = list(self._texts), []
        for column in columns:
            views.append((source_of[id(column.ids)], len(texts)))
            texts += column.values
        pieces = strings.pack(texts)
        numbers = [
            transforms.read_numbers(tokens.columns[column], size, tokens.place)
            for column, size in self._vectors
        ]
        inputs = Inputs(
            tokens.bounds,
            np.array(list(distinct.values()), np.int32, ndmin=2),
            np.array(views, np.int64, ndmin=2),
            pieces,
            strings.fingerprints(pieces),
            np.hstack(numbers) if numbers else _NO_NUMBERS,
        )
        return Expansion(*self._nodes, inputs), Expansion(*self._edges, inputs)


def _only_cell_step(steps: Sequence[tuple[int, int]], first: int) -> int:
    """Return the number of the step that reads a cell, if there is exactly one, or else -1."""
    cells = [k for k, (view, _) in enumerate(steps, first) if view >= 0]
    return cells[0] if len(cells) == 1 else -1


def _apply(transform: Transform, texts: Sequence[str]) -> list[str]:
    if transform.argument:
        return transforms.SIZED_TRANSFORMS[transform.name](texts, int(transform.argument))
    return transforms.PLAIN_TRANSFORMS[transform.name](texts)
