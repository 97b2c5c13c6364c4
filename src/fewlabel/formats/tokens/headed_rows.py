"""Parses a file of token columns whose header shows that columns must be reordered or dropped."""

from dataclasses import replace

import numpy as np

from fewlabel.formats.tokens.grid import NO_MARKUP, TABS, Cells, Grid, cut_grid
from fewlabel.formats.tokens.header import SPAN_LABEL, Header, split_cells
from fewlabel.runtime.errors import InputError, count, quote
from fewlabel.text import strings


def without_header(text: bytes, header: Header, first_line: int) -> bytes:
    """Blank the header, its title and any repeat of it, so that line numbers still hold."""
    if (above := header.line - first_line + 1) > 0:
        *lines, rest = text.split(b"\n", above)
        text = b"\n" * len(lines) + rest
    return (b"\n" + text).replace(b"\n" + header.text + b"\n", b"\n\n")[1:]


def _whole_rows(lines: list[str], cells: Cells) -> Cells:
    """Return the same rows and sequences as `cells`, with each of these lines as a single cell."""
    data = strings.as_array(strings.encode("\n".join([*lines, ""])))
    ends = np.flatnonzero(data == ord("\n"))
    starts = np.append(0, ends + 1)
    rows = np.arange(len(cells.lines) + 1)
    return Cells(data, cells.bounds, rows, cells.lines, starts[cells.lines], ends[cells.lines])


def _checked_cells(cells: list[str], header: Header, place: str) -> list[str]:
    """Return a cell for each name in the header. Refuse extra cells, and empty inputs."""
    width = len(header.names)
    if any(map(str.strip, cells[width:])) and width - 1 in header.order:
        raise InputError(
            f"{place}: found {count(len(cells), 'column')} in {quote(' '.join(cells))}, but the "
            f"header has {width}; correct the line, or name the other columns"
        )
    for k in header.inputs:
        if not cells[k] or (k != header.inputs[0] and cells[k] == " "):
            raise InputError(
                f"{place}: the cell under {quote(header.names[k])} is empty; write _ in it "
                "(in CSV, a token that is a comma needs quotes)"
            )
    return [*cells[: width - 1], " ".join(cells[width - 1 :]).rstrip(" ") or cells[width - 1]]


def _starts_sequence(cells: list[str], last: dict[int, str], header: Header) -> bool:
    """Return whether a row starts a sequence. `last` keeps each numbering column's latest value."""
    starts = False
    for k in header.groups:
        if cells[k].strip():
            starts |= cells[k] != last.get(k)
            last[k] = cells[k]
    for k in header.counters:
        if cells[k].isdecimal() and len(cells[k]) < 20:
            starts |= cells[k] in ("0", "1") and int(cells[k]) <= int(last.get(k, -1))
            last[k] = cells[k]
    return starts


def cut_headed(text: bytes, header: Header, name: str, first_line: int) -> Grid:
    """Cut the result of `without_header` into a grid of the columns in `header.order`."""
    lines = strings.decode(text).removesuffix("\n").split("\n")
    order, width = header.order, len(header.names)
    picked, starts, last = [""] * len(lines), [], dict[int, str]()
    for at, line in enumerate(lines):
        cells = split_cells(line, header.separator)
        cells += [""] * (width - len(cells))
        used = [cells[k] for k in order]
        # A label in another column shows that a separator in the token has shifted the cells.
        is_empty = not "".join(used).strip(" ") and not any(map(SPAN_LABEL.fullmatch, cells))
        if is_empty or used[0] == "-DOCSTART-" or line.startswith("-DOCSTART-"):
            continue
        if len(cells) > width or "" in used or " " in used:
            cells = _checked_cells(cells, header, f"{name}:{first_line + at}")
            if header.label is not None and header.predicted is not None:
                used = [cell or "_" for cell in used] if cells[header.label] else used[:-2]
        if _starts_sequence(cells, last, header):
            starts.append(at)
        picked[at], lines[at] = "\t".join(used), "\t".join(cells)
    if 0 <= (at := header.line - first_line) < len(lines):
        lines[at] = "\t".join([*header.names, "predicted"])
    grid = cut_grid(strings.encode("\n".join(picked)), TABS, NO_MARKUP, name, first_line)
    bounds = np.union1d(grid.cells.bounds, grid.cells.lines.searchsorted(starts))
    regrouped = grid.cells._replace(bounds=bounds)
    return replace(grid, cells=regrouped, whole_rows=_whole_rows(lines, regrouped))
