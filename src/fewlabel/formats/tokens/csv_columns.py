"""Column files as spreadsheets save them: with commas or semicolons, and quotes."""

import csv
import re
from collections.abc import Iterable, Iterator

from fewlabel.formats.pieces import whole_lines
from fewlabel.runtime.errors import InputError

TITLE_LINES = 5
_ALL_QUOTED = re.compile(r'"[^\t]*"(?:\t"[^\t]*")+')


def find_delimiter(sample: str, name: str, stated: bool) -> str | None:
    """The comma or semicolon that cuts every line of the sample, if a spreadsheet saved it."""
    lines = [line for line in sample.split("\n")[:-1] or [sample] if line.strip()]
    named = stated or name.lower().removesuffix(".gz").endswith(".csv")
    if not named and len(lines) < 3:
        return None
    body = lines[TITLE_LINES:] if len(lines) > 2 * TITLE_LINES else lines[-3:]
    if not named and all(_ALL_QUOTED.fullmatch(line) for line in body):
        return "\t"
    if not named and re.search(r'(?m)(?:^|\t)""""(?:\t|$)', sample):  # A quote, quoted.
        return None if re.search(r'(?m)(?:^|\t)"(?:\t|$)', sample) else "\t"
    for delimiter in ",;\t" if named else ",;":
        if all(delimiter in line and (named or "\t" not in line) for line in body):
            rows = [next(csv.reader([line], delimiter=delimiter)) for line in body]
            blank_widths = {len(line.split()) for line in body}
            if len(set(map(len, rows))) == 1 and (named or min(blank_widths) == 1):
                return delimiter
    return "," if named else None


def csv_to_tabs(
    blocks: Iterable[bytes], delimiter: str, name: str, first_line: int = 1
) -> Iterator[bytes]:
    """The same lines with tabs between their cells."""
    reader = csv.reader(whole_lines(blocks, name), delimiter=delimiter, strict=True)
    lines: list[str] = []
    line = 0
    try:
        for line, cells in enumerate(reader, 1):
            lines.append("\t".join(cells) + "\n")
            if reader.line_num != line or any("\t" in cell for cell in cells):
                raise InputError(
                    f"{name}:{first_line + line - 1}: a cell holds a tab or a line break; remove it"
                )
            if len(lines) > 20_000:
                yield "".join(lines).encode()
                lines.clear()
    except csv.Error as error:
        raise InputError(
            f"{name}:{first_line + line}: this is not CSV ({error}); check its quotes"
        ) from None
    yield "".join(lines).encode()
