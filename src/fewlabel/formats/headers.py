"""Comparing column names, and telling a header from a row of data, in tables and token columns."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping

MAX_NAME_LENGTH = 100  # Only this much of a cell is compared, since it may be a whole document.


def plain_name(name: str) -> str:
    """Return a name without its differences of case, character width, spacing and underscores."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def bare_name(name: str) -> str:
    """Return only the letters and digits of `plain_name`, so `NER-tag` equals `ner tag`."""
    return re.sub(r"\W", "", plain_name(name[:MAX_NAME_LENGTH]))


def named_columns[Key](
    header: Mapping[Key, str], wanted: Iterable[str], normalise: Callable[[str], str] = plain_name
) -> Iterator[tuple[int, Key]]:
    """For each wanted name in the header, yield its rank in `wanted` and its first column."""
    columns: dict[str, Key] = {}
    for column, name in header.items():
        columns.setdefault(normalise(name[:MAX_NAME_LENGTH]), column)
    for rank, name in enumerate(map(normalise, wanted)):
        if name in columns:
            yield rank, columns[name]


def is_data(cell: str, column: int, other_rows: Iterable[Mapping[int, str]]) -> bool:
    """Return whether a cell that reads like a column's name, or a title, is one of its values.

    A class may be called "question" and a tag "POS". Unlike a name, such a value comes again in
    the same column. A row of one cell is no evidence, because it may be a title.
    """
    return bool(cell) and any(len(row) > 1 and row.get(column) == cell for row in other_rows)
