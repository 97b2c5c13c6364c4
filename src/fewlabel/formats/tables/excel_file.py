"""Opening an Excel file, and reading each row of its sheets as a document."""

from collections.abc import Iterator

from fewlabel.formats.documents.office_zip import open_package, reporting_damage
from fewlabel.formats.interface import DocumentsOrErrors, InputFile
from fewlabel.formats.source import name_of, report_unread
from fewlabel.formats.tables.excel import Workbook
from fewlabel.formats.tables.rows import Row, read_sheets
from fewlabel.runtime.files import PathLike


def excel_sheets(path: PathLike) -> Iterator[tuple[str, Iterator[Row]]]:
    """Yield each visible sheet's name and rows. Read the rows before asking for the next sheet."""

    def rows(sheet: str, part: str) -> Iterator[Row]:
        with reporting_damage(package.name, "Excel"):
            yield from book.rows(sheet, part)

    with open_package(path, "Excel") as package:
        book = Workbook(package)
        for sheet, part in book.sheets:
            yield sheet, rows(sheet, part)
    report_unread(package.name, book.unread)


def read_excel(file: InputFile) -> DocumentsOrErrors:
    return read_sheets(excel_sheets(file.path), name_of(file.path), file.reading)
