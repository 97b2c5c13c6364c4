"""Writing token columns with their predicted labels. Probabilities are laid out as in CRF++."""

from typing import NamedTuple

import numpy as np

from fewlabel.formats.tokens.grid import Cells
from fewlabel.runtime.arrays import F32, F64, I32, U8
from fewlabel.runtime.jit import helper, inline, int64, kernel, unsigned
from fewlabel.text.strings import Strings, copy_bytes

_NEWLINE, _TAB, _SPACE, _HASH, _SLASH, _DOT, _ZERO = b"\n\t #/.0"
_PROBABILITY_BYTES = len("/0.123456")
_HEADING_BYTES = len("# 1234567890 0.123456\n\n")


class Answers(NamedTuple):
    """A model's best paths for some sequences, with their probabilities."""

    names: Strings  # The name of each label.
    labels: I32  # [paths, tokens]
    probabilities: F64  # [paths, sequences]; below 0 where there is no such path.
    marginals: F32  # [tokens, at least the number of labels], or empty.


class Style(NamedTuple):
    """How tagged rows are written."""

    detail: int  # 1 adds the label's probability, and 2 every label's.
    ranked: bool  # Write a line with its rank above each path.
    verbatim: bool  # Keep the input's own separators, comments and empty lines.


@inline
def _put(byte: int, out: U8, at: int) -> int:
    out[unsigned(at)] = byte
    return at + 1


@inline
def put_digits(number: int, digits: int, out: U8, at: int) -> int:
    """Write a number's last `digits` digits at `at`, and return the position after them."""
    rest = unsigned(number)
    for k in range(digits):
        out[unsigned(at + digits - 1 - k)] = _ZERO + rest % unsigned(10)
        rest //= unsigned(10)
    return at + digits


@inline
def _put_probability(probability: float, out: U8, at: int) -> int:
    millionths = int64(probability * 1e6 + 0.5)
    at = _put(_DOT, out, _put(_ZERO + (millionths >= 1_000_000), out, at))
    return put_digits(millionths, 6, out, at)


@inline
def _put_label(answers: Answers, t: int, label: int, out: U8, at: int) -> int:
    names = answers.names
    at = copy_bytes(names.data, names.starts[label], names.starts[label + 1] - 1, out, at)
    if len(answers.marginals):
        at = _put_probability(np.float64(answers.marginals[t, label]), out, _put(_SLASH, out, at))
    return at


@helper
def _put_heading(rank: int, probability: float, out: U8, at: int) -> int:
    at = _put(_SPACE, out, _put(_HASH, out, at))
    if rank >= 0:
        digits, rest = 1, rank // 10
        while rest:
            digits, rest = digits + 1, rest // 10
        at = _put(_SPACE, out, put_digits(rank, digits, out, at))
    return _put(_NEWLINE, out, _put_probability(probability, out, at))


@kernel
def _write(cells: Cells, answers: Answers, style: Style, out: U8) -> int:
    """Write the tagged rows into `out`, and return the number of bytes written."""
    data, at, copied = cells.data, 0, 0
    for s in range(len(cells.bounds) - 1):
        for rank in range(len(answers.labels)):
            probability = answers.probabilities[rank, s]
            if probability < 0:
                break
            if not style.verbatim and (style.ranked or style.detail):
                at = _put_heading(rank if style.ranked else -1, probability, out, at)
            for t in range(cells.bounds[s], cells.bounds[s + 1]):
                first, last, gap = cells.rows[t], cells.rows[t + 1], _TAB
                if style.verbatim:
                    at = copy_bytes(data, copied, cells.lasts[last - 1], out, at)
                    copied = cells.lasts[last - 1]
                    if last - first > 1:
                        gap = _SPACE
                        for k in range(cells.lasts[last - 2], cells.firsts[last - 1]):
                            gap = min(gap, data[k])  # A tab, if the row has them.
                    at = _put(gap, out, at)
                    while data[copied] != _NEWLINE:
                        copied += 1
                else:
                    for cell in range(first, last):
                        at = copy_bytes(data, cells.firsts[cell], cells.lasts[cell], out, at)
                        at = _put(gap, out, at)
                at = _put_label(answers, t, int64(answers.labels[rank, t]), out, at)
                for label in range(len(answers.names.starts) - 1 if style.detail > 1 else 0):
                    at = _put_label(answers, t, label, out, _put(gap, out, at))
                if not style.verbatim:
                    at = _put(_NEWLINE, out, at)
            if not style.verbatim:
                at = _put(_NEWLINE, out, at)
    return copy_bytes(data, copied, len(data), out, at) if style.verbatim else at


def most_bytes(cells: Cells, names: Strings, paths: int, style: Style) -> int:
    """Return an upper bound on the size of what `write_tagged` returns."""
    per_row = int(np.diff(names.starts).max()) + _PROBABILITY_BYTES + 1
    if style.detail > 1:
        per_row += len(names.data) + names.size * _PROBABILITY_BYTES
    return paths * (
        len(cells.data) + len(cells.lines) * per_row + len(cells.bounds) * _HEADING_BYTES
    )


def write_tagged(cells: Cells, answers: Answers, style: Style) -> U8:
    """Return the rows as UTF-8, each with its predicted label as a further column."""
    out = np.empty(most_bytes(cells, answers.names, len(answers.labels), style), np.uint8)
    return out[: _write(cells, answers, style, out)]
