"""Recognising token columns that a spreadsheet saved as CSV, and turning them into tabbed lines."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator

from fewlabel.formats.csv_rows import DELIMITERS, choose_delimiter, read_rows
from fewlabel.formats.pieces import whole_lines
from fewlabel.runtime.errors import InputError

MAX_TITLE_LINES = 5
_BLOCK_LINES = 20_000
_ALL_QUOTED = re.compile(r'"[^\t]*"(?:\t"[^\t]*")+')
_ESCAPED_QUOTE_CELL = re.compile(r'(?m)(?:^|\t)""""(?:\t|$)')
_BARE_QUOTE_CELL = re.compile(r'(?m)(?:^|\t)"(?:\t|$)')


def find_delimiter(sample: str, name: str, stated: bool) -> str | None:
    """Return the delimiter of token columns that are CSV, or None if they are plain columns.

    A file is CSV if the user has `stated` so, if its name ends in .csv, or if its sample shows it.
    """
    lines = [line for line in sample.split("\n")[:-1] or [sample] if line.strip()]
    body = lines[MAX_TITLE_LINES:] if len(lines) > 2 * MAX_TITLE_LINES else lines[-3:]
    if stated or name.lower().removesuffix(".gz").endswith(".csv"):
        return choose_delimiter(body, not_in_text=DELIMITERS)
    if len(lines) < 3:
        return None
    if all(map(_ALL_QUOTED.fullmatch, body)):
        return "\t"
    if _ESCAPED_QUOTE_CELL.search(sample):
        return None if _BARE_QUOTE_CELL.search(sample) else "\t"
    if any("\t" in line for line in body) or all(len(line.split()) > 1 for line in body):
        return None
    delimiter = choose_delimiter(body, not_in_text=DELIMITERS)
    widths = {len(next(csv.reader([line], delimiter=delimiter))) for line in body}
    return delimiter if len(widths) == 1 and all(delimiter in line for line in body) else None


def csv_to_tabs(
    blocks: Iterable[bytes], delimiter: str, name: str, first_line: int = 1
) -> Iterator[bytes]:
    """Yield blocks of the same lines, with tabs between their cells and no quoting."""

    def tabbed(number: int, cells: list[str]) -> str:
        text = "".join(cells)
        if "\t" in text or "\n" in text:
            raise InputError(f"{name}:{number}: a cell holds a tab or a line break; remove it")
        return "\t".join(cells) + "\n"

    rows = read_rows(whole_lines(blocks, name), delimiter, name, first_line)
    lines = map(tabbed, itertools.count(first_line), rows)
    while block := "".join(itertools.islice(lines, _BLOCK_LINES)):
        yield block.encode()
