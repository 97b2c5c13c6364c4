"""A template applied to tokens: the key of every feature, with no string built.

A feature's name is a row of pieces (text of the template, cells, padding), and its key is the hash
of that name, folded from the pieces' own. Two lines that spell one name thus share a feature, as
they do in CRF++.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fewlabel.features import transforms
from fewlabel.features.chinese_words import mark_words
from fewlabel.features.rule_syntax import parse_rules
from fewlabel.features.template import LISTED, Line, Macro, Template, Transform
from fewlabel.lattice.types import NO_VALUES
from fewlabel.runtime.arrays import F32, I32, I64, U64, offsets
from fewlabel.runtime.jit import inline, kernel
from fewlabel.text import strings
from fewlabel.text.phrases import Phrases
from fewlabel.text.strings import Strings, copy_bytes, multiply_add
from fewlabel.text.tokens import Column, Tokens, require_text

ABSENT = np.uint64(2**64 - 1)
_NO_NUMBERS = np.empty((0, 0), np.float32)

View = tuple[int, tuple[Transform, ...]]  # A column, and what is done to it.


class Program(NamedTuple):
    """Template lines as arrays. A line with a vector stands once for each of its numbers."""

    starts: I64  # Line k has the steps `starts[k]` to `starts[k + 1]`.
    steps: I64  # [steps, 2]: a view and a row; or -1 and a piece of the template's own text.
    numbers: I64  # [lines, 2]: the column of `Inputs.numbers` that is its value, or -1; and a row.
    solos: I64  # For a U line that reads just one cell, that step; else -1.
    reach: int  # The first pieces are the padding: this many before a sequence, as many after.
    skips_first: bool  # An edge needs a token before it.


class Inputs(NamedTuple):
    """In view v, token t shows the piece `ids[views[v, 0], t] + views[v, 1]`."""

    bounds: I64
    ids: I32
    views: I64
    pieces: Strings
    prints: U64
    numbers: F32


@inline
def _piece(program: Program, step: int, inputs: Inputs, t: int, low: int, high: int) -> int:
    view, row = program.steps[step, 0], program.steps[step, 1]
    if view < 0:
        return row
    if t + row < low:
        return low - (t + row) - 1
    if t + row >= high:
        return program.reach + t + row - high
    return inputs.ids[inputs.views[view, 0], t + row] + inputs.views[view, 1]


@inline
def sequence_of(bounds: I64, t: int) -> int:
    low, high = 0, len(bounds) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if bounds[middle] <= t else (low, middle)
    return low


@inline
def key_at(
    program: Program, inputs: Inputs, line: int, t: int, sequence: int, values: F32, at: int
) -> np.uint64:
    """The key that a line gives at a token. If there are `values`, its value goes to one."""
    prints, low, high = inputs.prints, inputs.bounds[sequence], inputs.bounds[sequence + 1]
    key = prints[program.steps[program.starts[line], 1], 0]  # A line opens with U or B.
    for step in range(program.starts[line] + 1, program.starts[line + 1]):
        piece = np.uint64(_piece(program, step, inputs, t, low, high))
        key = multiply_add(key, prints[piece, 1], prints[piece, 0])
    if len(values):
        column, source = program.numbers[line, 0], t + program.numbers[line, 1]
        values[at] = 1
        if column >= 0:
            values[at] = inputs.numbers[source, column] if low <= source < high else 0
        key = key if values[at] != 0 else ABSENT
    return ABSENT if program.skips_first and t == low else key


@kernel
def _expand(program: Program, inputs: Inputs, first: int, keys: U64, values: F32) -> None:
    lines, sequence = len(program.starts) - 1, sequence_of(inputs.bounds, first)
    for t in range(first, first + len(keys) // lines):
        while inputs.bounds[sequence + 1] <= t:
            sequence += 1
        for line in range(lines):
            at = (t - first) * lines + line
            keys[at] = key_at(program, inputs, line, t, sequence, values, at)


@kernel
def _spell(program: Program, inputs: Inputs, places: I64, out: Strings) -> None:
    """Fill in the names' starts, and unless `out.data` is empty their bytes."""
    lines, pieces = len(program.starts) - 1, inputs.pieces
    at = out.starts[0] = sequence = 0
    for k in range(len(places)):
        t, line = places[k] // lines, places[k] % lines
        if not inputs.bounds[sequence] <= t < inputs.bounds[sequence + 1]:
            sequence = sequence_of(inputs.bounds, t)
        low, high = inputs.bounds[sequence], inputs.bounds[sequence + 1]
        for step in range(program.starts[line], program.starts[line + 1]):
            piece = _piece(program, step, inputs, t, low, high)
            start, end = pieces.starts[piece], pieces.starts[piece + 1] - 1
            if len(out.data):
                copy_bytes(pieces.data, start, end, out.data, at)
            at += end - start
        at += 1
        out.starts[k + 1] = at


class Expansion(NamedTuple):
    """Place `t * lines + k` is what line k gives at token t."""

    program: Program
    sources: Sequence[Line]
    inputs: Inputs

    @property
    def lines(self) -> int:
        return len(self.sources)

    @property
    def valued(self) -> bool:
        return bool(self.inputs.numbers.shape[1])

    def keys(self, first: int, last: int) -> tuple[U64, F32]:
        """The keys and values at some tokens. A feature that does not fire has the key ABSENT."""
        keys = np.empty((last - first) * self.lines, np.uint64)
        values = np.empty(len(keys), np.float32) if self.valued else NO_VALUES
        if len(keys):
            _expand(self.program, self.inputs, first, keys, values)
        return keys, values

    def names(self, places: I64) -> Strings:
        names = Strings(np.empty(0, np.uint8), np.zeros(len(places) + 1, np.int64))
        if len(places):
            _spell(self.program, self.inputs, places, names)
            names = names._replace(data=np.zeros(names.starts[-1], np.uint8))
            _spell(self.program, self.inputs, places, names)
        return names


class Expander:
    """A template, compiled once for all the tokens that it will meet."""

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
        """Entries get the transforms that the tokens get before they are looked up."""
        *earlier, (kind, name) = view[1]
        entries = self.template.word_lists[name]
        if kind == "rules":
            from fewlabel.features.rule_matching import Matcher  # It needs this module.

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
                    -1 if skips_first else _solo(line, first)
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

    def _look(self, tokens: Tokens, view: View, done: dict[View, Column]) -> Column:
        number, chain = view
        if view in done:
            return done[view]
        if not chain:
            column = tokens.columns[number]
            require_text(column, tokens.place, f"the cell in column {number}")
        elif chain[-1].name == "position":
            column = transforms.position_in_sequence(tokens.bounds, int(chain[-1].argument))
        else:
            source = self._look(tokens, (number, chain[:-1]), done)
            if chain[-1].name in LISTED:
                column = self._word_lists[view](source, tokens.bounds)
            elif chain[-1].name == "jieba":
                column = mark_words(source, tokens.bounds)
            else:
                column = Column(source.ids, _apply(chain[-1], source.values))
        return done.setdefault(view, column)

    def expand(self, tokens: Tokens) -> tuple[Expansion, Expansion]:
        """The node features and the edge features of some tokens."""
        done: dict[View, Column] = {}
        columns = [self._look(tokens, view, done) for view in self._views]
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


def _solo(steps: Sequence[tuple[int, int]], first: int) -> int:
    cells = [k for k, (view, _) in enumerate(steps, first) if view >= 0]
    return cells[0] if len(cells) == 1 else -1


def _apply(transform: Transform, texts: Sequence[str]) -> list[str]:
    if transform.argument:
        return transforms.SIZED_TRANSFORMS[transform.name](texts, int(transform.argument))
    return transforms.PLAIN_TRANSFORMS[transform.name](texts)
