"""Reading the cells of an Excel file as text.

The XML is parsed as a stream, so the time depends on the filled cells and not on a sheet's extent.
"""

import datetime
import functools
from collections.abc import Iterator

lazy from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
lazy from openpyxl.utils.cell import column_index_from_string
lazy from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel, from_ISO8601
lazy from openpyxl.utils.escape import unescape

from fewlabel.formats.documents.office_zip import Attributes, Package, local_name
from fewlabel.formats.tables.rows import Row
from fewlabel.runtime.errors import quote

# Cells that repeat shared strings may add up to this many times the limit on the unzipped size.
_MAX_REPEATS = 5
# What a sheet may link to that is not read, and how a warning names it.
_UNREAD = {
    "comments": "comments",
    "threadedComment": "comments",
    "drawing": "text boxes, charts or pictures",
    "oleObject": "embedded objects",
}
_local_name = functools.lru_cache(256)(local_name)


class _CellCollector:
    """XML event handlers that collect the rows of a sheet, or a workbook's shared strings."""

    def __init__(self, book: Workbook) -> None:
        self.rows: list[Row] = []
        self.strings: list[str] = []
        self.unsaved: list[str] = []  # Where the first formula with no value is.
        self._book = book
        self._number, self._column, self._cells = 0, -1, dict[int, str]()
        self._cell: Attributes = {}
        self._parts: list[str] = []
        self._in_text = self._is_phonetic = self._is_formula = False

    def start(self, tag: str, attributes: Attributes) -> None:
        match _local_name(tag):
            case "c":
                letters = attributes.get("r", "").rstrip("0123456789")
                self._column = (
                    column_index_from_string(letters) - 1 if letters else self._column + 1
                )
                self._cell, self._parts, self._is_formula = attributes, [], False
            case "v" | "t":
                self._in_text = not self._is_phonetic
            case "row":
                self._number = int(float(attributes.get("r", self._number + 1)))
                self._column, self._cells = -1, {}
            case "si":
                self._parts = []
            case "f":
                self._is_formula = True
            case "rPh":
                self._is_phonetic = True

    def end(self, tag: str) -> None:
        match _local_name(tag):
            case "c" if self._parts:
                if text := self._book.cell_text("".join(self._parts), self._cell):
                    self._cells[self._column] = text
            case "c" if self._is_formula and self._cell.get("t") != "str":
                self.unsaved = self.unsaved or [self._cell.get("r", f"row {self._number}")]
            case "v" | "t":
                self._in_text = False
            case "row" if self._cells:
                self.rows.append((self._number, self._cells))
            case "si":
                self.strings.append(unescape("".join(self._parts)))
            case "rPh":
                self._is_phonetic = False

    def text(self, text: str) -> None:
        if self._in_text:
            self._parts.append(text)


class Workbook:
    """An open Excel file: its list of sheets, and the strings and date styles that they share."""

    def __init__(self, package: Package) -> None:
        self._package, main = package, package.main_part()
        links = package.links(main)
        elements = package.elements(main, "workbook", "workbookPr", "sheet")
        if elements[0][0] != "workbook":
            raise ValueError("the main part is not a workbook")
        self.sheets: list[tuple[str, str]] = []  # Each visible sheet's name and archive member.
        self.unread: list[str] = []  # The kinds of content met so far that `rows` leaves out.
        self._epoch, hidden = WINDOWS_EPOCH, []
        for name, attributes in elements:
            if attributes.get("date1904") in ("1", "true"):
                self._epoch = MAC_EPOCH
            if name == "sheet" and (link := links.get(attributes.get("id", ""))):
                if attributes.get("state", "visible") != "visible":
                    hidden.append(attributes["name"])
                elif link.kind == "worksheet":
                    self.sheets.append((attributes["name"], link.part))
        if hidden:
            self.unread.append(f"hidden sheets ({quote(', '.join(hidden))})")
        parts, shared = {link.kind: link.part for link in links.values()}, _CellCollector(self)
        if "sharedStrings" in parts:
            list(package.parse(parts["sharedStrings"], shared.start, shared.end, shared.text))
        self._strings, self._repeated, self._max_repeated = shared.strings, 0, 0
        self._times = self._time_styles(parts["styles"]) if "styles" in parts else {}

    def _time_styles(self, part: str) -> dict[str, bool]:
        """Map each style that shows a number as a date or time to whether it is a duration."""
        formats = {str(number): code for number, code in BUILTIN_FORMATS.items()}
        styles: list[str] | None = None
        for name, attributes in self._package.elements(part, "numFmt", "cellXfs", "xf"):
            if name == "cellXfs":
                styles = []
            elif name == "numFmt" and styles is None:
                formats[attributes["numFmtId"]] = attributes["formatCode"][:255]
            elif name == "xf" and styles is not None:
                styles.append(formats.get(attributes.get("numFmtId", "0"), ""))
        times = {
            code: is_timedelta_format(code) for code in set(styles or ()) if is_date_format(code)
        }
        return {str(k): times[code] for k, code in enumerate(styles or ()) if code in times}

    def cell_text(self, value: str, cell: Attributes) -> str:
        """Return the text of a cell, given its stored value and its XML attributes."""
        kind = cell.get("t", "n")
        if kind == "s":
            text = self._strings[int(value)]
            self._repeated += len(text)
            if self._repeated > self._max_repeated:
                self._max_repeated = _MAX_REPEATS * self._package.allowance
            if self._repeated > self._max_repeated:
                raise self._package.refuse("its cells repeat far more text than the file holds")
            return text
        if kind == "b":
            return str(value.strip() in ("1", "true"))
        if kind not in ("n", "d"):
            return unescape(value)
        shown: float | datetime.datetime
        if kind == "d":
            shown = from_ISO8601(value)
        else:
            shown = int(value) if value.lstrip("-").isdecimal() else float(value)
            if (is_duration := self._times.get(cell.get("s", "0"))) is not None:
                try:
                    shown = from_excel(shown, self._epoch, is_duration)
                except OverflowError, ValueError:
                    return value  # No date is so large, so this is a number in a column of dates.
        return str(shown).removesuffix(" 00:00:00")

    def rows(self, sheet: str, part: str) -> Iterator[Row]:
        """Yield the rows of a sheet that are not empty, and add what is left out to `unread`."""
        cells = _CellCollector(self)
        for _ in self._package.parse(part, cells.start, cells.end, cells.text):
            yield from cells.rows
            cells.rows.clear()
        kinds = {_UNREAD.get(link.kind) for link in self._package.links(part).values()}
        self.unread += sorted(kind for kind in kinds if kind and kind not in self.unread)
        self.unread += [
            f"formulas with no saved value (first at {quote(f'{sheet}!{place}')}; open the file in "
            "Excel and save it)"
            for place in cells.unsaved
        ]
