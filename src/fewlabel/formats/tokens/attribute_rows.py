"""Reading CRFsuite's and Mallet's data files, in which each row lists one token's attributes."""

import re

import numpy as np

from fewlabel.formats.tokens.grid import Grid
from fewlabel.runtime.arrays import F32, Flags, offsets, owners
from fewlabel.runtime.errors import InputError, quote
from fewlabel.text import strings
from fewlabel.text.tokens import MAX_VALUE, Attributes, Column, Tokens

FORMATS = ("crfsuite", "mallet")
_NAME_AND_VALUE = re.compile(r"((?:\\[:\\]|[^:])*+)(?::(.*))?", re.DOTALL)
_ESCAPE = re.compile(r"\\([:\\])")


def _lacks_label(grid: Grid) -> Flags:
    """Return, for each CRFsuite row, whether it starts with a tab and so has no label."""
    return grid.cells.data[grid.cells.firsts[grid.cells.rows[:-1]] - 1] == ord("\t")


def _split_values(cells: Column, grid: Grid, rows: np.ndarray) -> tuple[Column, F32]:
    """Split `name:value` cells. In a name, a backslash escapes a colon or another backslash."""
    names, values = list(cells.values), np.ones(cells.size, np.float32)
    for k, cell in enumerate(cells.values):
        if (":" in cell or "\\" in cell) and (match := _NAME_AND_VALUE.fullmatch(cell)):
            names[k] = _ESCAPE.sub(r"\1", match[1])
            try:
                value = 1.0 if match[2] is None else float(match[2])
            except ValueError:
                value = np.nan
            if not abs(value) <= MAX_VALUE:
                raise InputError(
                    f"{grid.place(rows[cells.first_token(k)])}: in {quote(cell)}, what follows the "
                    "colon is not a usable number; write a colon in a name as \\:"
                )
            values[k] = value
    merged = Column.of(names)
    return Column(merged.ids[cells.ids], merged.values), values[cells.ids]


def attribute_tokens(grid: Grid, format: str, labelled: bool) -> Tokens:
    """Return the attributes of each row. `labelled` says that Mallet's rows end in a label."""
    cells = grid.cells
    rows, wanted = owners(cells.rows), np.ones(cells.rows[-1], np.bool_)
    if format == "crfsuite":
        wanted[cells.rows[:-1]] = _lacks_label(grid)
    elif labelled:
        wanted[cells.rows[1:] - 1] = False
    which, rows = np.flatnonzero(wanted), rows[wanted]
    names = Column(*strings.intern(cells.data, cells.firsts[which], cells.lasts[which]))
    if format == "crfsuite":
        names, values = _split_values(names, grid, rows)
    else:  # Mallet counts a repeated name once.
        _, once = np.unique(rows.astype(np.int64) * names.size + names.ids, return_index=True)
        once.sort()
        names, rows = names.with_ids(names.ids[once]), rows[once]
        values = np.ones(len(once), np.float32)
    starts = offsets(np.bincount(rows, minlength=len(grid)))
    attributes = Attributes(starts, names, values, np.zeros(len(values), np.bool_))
    return Tokens(cells.bounds, [], grid.placer(), attributes)


def attribute_labels(grid: Grid, format: str) -> Column:
    if format == "mallet":
        return grid.column(-1)
    if (lacking := _lacks_label(grid)).any():
        raise InputError(f"{grid.place(int(lacking.argmax()))}: found no label; put it first")
    labels = grid.column(0)
    return Column(labels.ids, [_ESCAPE.sub(r"\1", label) for label in labels.values])
