"""Column files as spreadsheets save them: commas or semicolons, quotes, a header and a title."""

import csv
import re
from collections.abc import Iterable, Iterator

from fewlabel.formats.pieces import whole_lines
from fewlabel.runtime.errors import InputError, log

_TITLE_LINES = 5
_ALL_QUOTED = re.compile(r'"[^\t]*"(?:\t"[^\t]*")+')
_TOKEN_NAME = re.compile(r"(?i)(?:tokens?|words?|text|form|char(?:acter)?)")
_LABEL_NAME = re.compile(
    r"(?i)(?:(?:ner|pos|gold|chunk|predicted)[ _-]?)?(?:labels?|tags?|ner|pos|chunk|predicted|pred)"
)


def find_delimiter(sample: str, name: str, stated: bool) -> str | None:
    """The comma or semicolon that cuts every line of the sample, if a spreadsheet saved it."""
    lines = [line for line in sample.split("\n")[:-1] or [sample] if line.strip()]
    named = stated or name.lower().removesuffix(".gz").endswith(".csv")
    if not named and len(lines) < 3:
        return None
    body = lines[_TITLE_LINES:] if len(lines) > 2 * _TITLE_LINES else lines[-3:]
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


def csv_to_tabs(blocks: Iterable[bytes], delimiter: str, name: str) -> Iterator[bytes]:
    """The same lines with tabs between their cells."""
    reader = csv.reader(whole_lines(blocks, name), delimiter=delimiter, strict=True)
    lines: list[str] = []
    line = 0
    try:
        for line, cells in enumerate(reader, 1):
            lines.append("\t".join(cells) + "\n")
            if reader.line_num != line or any("\t" in cell for cell in cells):
                raise InputError(f"{name}:{line}: a cell holds a tab or a line break; remove it")
            if len(lines) > 20_000:
                yield "".join(lines).encode()
                lines.clear()
    except csv.Error as error:
        raise InputError(
            f"{name}:{line + 1}: this is not CSV ({error}); check its quotes"
        ) from None
    yield "".join(lines).encode()


def _cells(line: bytes) -> list[str]:
    text = line.decode(errors="replace").strip()
    return [cell.strip() for cell in text.split("\t" if "\t" in text else None) if cell.strip()]


def without_header(text: bytes, name: str) -> bytes:
    """Blank a row of column names, and any title above it, so that line numbers still hold."""
    *lines, rest = text.split(b"\n", 200)
    rows = [_cells(line) for line in lines]
    filled = [k for k, cells in enumerate(rows) if cells]
    for rank, k in enumerate(filled[: _TITLE_LINES + 1]):
        names = rows[k]
        if not (_TOKEN_NAME.fullmatch(names[0]) and _LABEL_NAME.fullmatch(names[-1])):
            continue
        # A token "word" may well have the label POS; then other rows look like it.
        labels_below = {rows[below][-1] for below in filled[rank + 1 :]}
        data_above = any(rows[above][-1] in labels_below for above in filled[:rank])
        if names[-1] not in labels_below and not data_above:
            log.info(f"{name}:{k + 1}: taken as a header, not as a token")
            return b"\n".join([b""] * (k + 1) + lines[k + 1 :] + [rest])
    return text
