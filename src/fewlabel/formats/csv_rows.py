"""Reading the rows of a CSV file and choosing its delimiter, for tables and token columns alike."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from fewlabel.formats.source import MAX_BYTES
from fewlabel.runtime.errors import InputError

DELIMITERS = ",;\t"

type HeaderFinder = Callable[[list[list[str]]], list[str] | None]


def _allow_long_cells() -> None:
    """Raise the csv module's limit of 128 KB, because one cell may hold a whole document."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))


def read_rows(
    lines: Iterable[str], delimiter: str, name: str, first_line: int = 1
) -> Iterator[list[str]]:
    """Yield the cells of each row. `first_line` numbers the lines in messages about bad quotes."""
    _allow_long_cells()
    reader = csv.reader(lines, delimiter=delimiter, strict=True)
    lines_read = 0
    try:
        for cells in reader:
            may_be_unclosed = delimiter == "\t" and reader.line_num > lines_read + 1
            if may_be_unclosed and any("\t" in cell and "\n" in cell for cell in cells):
                raise csv.Error("a cell's opening quote takes in the rows down to here")
            lines_read = reader.line_num
            yield cells
    except csv.Error as error:
        raise InputError(
            f"{name}:{first_line + reader.line_num - 1}: this is not CSV ({error}); check the "
            f"quotes of the row that starts on line {first_line + lines_read}"
        ) from None


def choose_delimiter(
    lines: Sequence[str], not_in_text: str, find_header: HeaderFinder | None = None
) -> str:
    """Return the delimiter that best cuts a sample of lines into a table.

    The best one gives a header of several names. Failing that, it cuts most rows and is among
    `not_in_text`, the delimiters that most cells would not hold as ordinary characters. Ties go to
    the largest share of rows of one width, and then to the delimiter that gives more columns.
    """
    _allow_long_cells()

    def merit(delimiter: str) -> tuple[int, bool, float, int]:
        rows = [row for row in csv.reader(lines, delimiter=delimiter) if "".join(row).strip()]
        widths = Counter(map(len, rows))
        if find_header and (header := find_header(rows)):
            names = sum(bool(cell.strip()) for cell in header)
            return min(2, names), False, widths[len(header)] / len(rows), len(header)
        cuts_most_rows = 2 * widths[1] < len(rows)
        width = max(widths, key=widths.__getitem__, default=0)
        even_share = widths[width] / max(1, len(rows))
        return 0, cuts_most_rows and delimiter in not_in_text, even_share, width

    return max(DELIMITERS, key=merit)
