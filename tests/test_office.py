"""Word, Excel and PDF files: their limits, threads, and what each reader says it left out."""

import datetime
import gc
import struct
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import docx
import openpyxl
import pypdfium2
import pytest
from office_files import excel_file, pdf_file, with_part, word_file
from openpyxl.comments import Comment

import fewlabel
from fewlabel import InputError, TooBigError
from fewlabel.formats.documents import office_zip, pdf
from fewlabel.formats.tables.excel_file import excel_sheets

BODY, SHEET = "word/document.xml", "xl/worksheets/sheet1.xml"


def texts(path):
    return [each.text for each in fewlabel.read(path)]


def test_pdfs_on_many_threads(tmp_path):
    paths = [pdf_file(tmp_path / f"{k}.pdf", [f"page {k}"] * 3) for k in range(8)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(texts, paths * 40))
    assert found == [["\n".join([f"page {k}"] * 3)] for k in range(8)] * 40


def test_the_collector_has_nothing_of_pdfium_to_close(tmp_path, monkeypatch):
    path, opened = pdf_file(tmp_path / "a.pdf", ["a", None]), []

    def fail(text_page):
        opened.extend([text_page, text_page.page, text_page.page.pdf])
        raise pypdfium2.PdfiumError("damaged")

    monkeypatch.setattr(pypdfium2.PdfTextPage, "get_text_range", fail)
    with pytest.raises(InputError, match="damaged"):
        pdf.pdf_pages(path)
    assert [bool(each.raw) for each in opened] == [False] * 3


@pytest.mark.parametrize(
    ("annotation", "unread"),
    [
        (b"/Subtype/Widget/FT/Tx/T(name)/V(Nam)", "form fields"),
        (b"/Subtype/Text/Contents(ask Nam)", "comments"),
        (b"/Subtype/Link", None),
    ],
)
def test_pdf_annotations(tmp_path, caplog, annotation, unread):
    path = pdf_file(tmp_path / "a.pdf", ["a"])
    listed = b"/Annots[<<%s/Rect[0 0 9 9]>>]/Parent 2" % annotation
    path.write_bytes(path.read_bytes().replace(b"/Parent 2", listed))
    assert texts(path) == ["a"]
    assert caplog.messages == ([f"{path}: did not read its {unread}"] if unread else [])


@pytest.mark.parametrize(
    ("name", "part", "before", "filler", "cause"),
    [
        ("a.docx", BODY, b"</w:body>", b"<w:p/>" * 400_000, "unzips to over 100 times"),
        ("a.xlsx", SHEET, b"</sheetData>", b"<row/>" * 400_000, "unzips to over 100 times"),
        ("a.docx", BODY, b"</w:body>", b"<w:p>" * 2000, "nested"),
    ],
    ids=["word", "excel", "deep"],
)
def test_a_small_file_of_great_size_is_refused_alone(
    tmp_path, monkeypatch, model, name, part, before, filler, cause
):
    monkeypatch.setattr(office_zip, "FREE_BYTES", 1_000_000)
    word_file(tmp_path / "a.docx", ["ông An"]), excel_file(tmp_path / "a.xlsx", [["ông An"]])
    with_part(tmp_path / name, part, before, filler + before)
    errors = []
    assert [each.text for each in model.extract_files(tmp_path, on_error=errors.append)] == [
        "ông An"
    ]
    (error,) = errors
    assert isinstance(error, TooBigError)
    assert name in str(error) and cause in str(error)


def test_a_false_size_costs_no_memory(tmp_path):
    path = word_file(tmp_path / "a.docx", ["a"])
    texts(path)
    with_part(path, BODY, b"</w:body>", b" " * 30_000_000 + b"</w:body>")
    with zipfile.ZipFile(path) as archive:
        size = struct.pack("<I", archive.getinfo(BODY).file_size)
    path.write_bytes(path.read_bytes().replace(size, struct.pack("<I", 5000)))
    gc.collect()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="cannot read this"):
            texts(path)
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


def test_entities_are_not_expanded(tmp_path):
    path = word_file(tmp_path / "a.docx", ["a"])
    with_part(path, BODY, b"<w:document", b'<!DOCTYPE d [<!ENTITY a "b">]><w:document')
    with pytest.raises(InputError, match="cannot read this"):
        texts(path)


def test_a_sheet_costs_what_its_cells_do(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A1048576"], book.active["XFD1048576"] = "text", "last", "far"
    book.save(path := tmp_path / "a.xlsx")
    assert [list(rows) for _, rows in excel_sheets(path)] == [
        [(1, {0: "text"}), (1048576, {0: "last", 16383: "far"})]
    ]
    (document,) = fewlabel.read(path)
    assert (document.row, document.extra["meta"]) == (1048576, {"column 16384": "far"})


def test_cells_of_every_type(tmp_path, caplog):
    values = [7, 1.5, True, datetime.date(2024, 2, 1), datetime.time(9, 30), " a\nb", "#N/A"]
    path = excel_file(tmp_path / "a.xlsx", [["text"], *([value] for value in values)])
    assert texts(path) == ["7", "1.5", "True", "2024-02-01", "09:30:00", " a\nb", "#N/A"]
    assert not caplog.messages


def test_what_a_workbook_leaves_out_is_said_in_one_line(tmp_path, caplog):
    book = openpyxl.Workbook()
    for row in (["text"], ["a"], ["=A2"]):
        book.active.append(row)
    book.active["A2"].comment = Comment("ask Nam", "Lan")
    book.create_sheet("Old").sheet_state = "hidden"
    book.save(tmp_path / "a.xlsx")
    assert texts(tmp_path / "a.xlsx") == ["a"]
    (message,) = caplog.messages
    assert "hidden sheets ('Old'), comments, formulas with no saved value" in message
    assert "'Sheet!A3'" in message


def test_word_comments_are_mentioned(tmp_path, caplog):
    assert (texts(word_file(tmp_path / "a.docx", ["a"])), caplog.messages) == (["a"], [])
    document = docx.Document()
    document.add_comment(document.add_paragraph("a").runs, "ask Nam")
    document.save(path := tmp_path / "a.docx")
    assert (texts(path), caplog.messages) == (["a"], [f"{path}: did not read its comments"])


def test_no_cell_of_a_table_is_lost(write, caplog):
    (document,) = fewlabel.read(write("a.csv", "Cases\ntext,who,who,,\na,An,Chi,x,y\n"))
    assert document.extra["meta"] == {
        "who": "An",
        "who (2)": "Chi",
        "column 4": "x",
        "column 5": "y",
    }
    assert "share a name" in caplog.text and "did not read the 1 row above" in caplog.text
