"""Which sheets of a workbook are read, and what CSV tables and CSV token columns have in common."""

import openpyxl
import pytest
from test_columns import read

import fewlabel
from fewlabel import InputError
from fewlabel.formats.reading import Reading
from fewlabel.formats.texts import read_texts

COVER = [["Case files, March"], [], ["Prepared by Lan"]]
CASES = [["id", "text", "label"], ["a", "ông An", "x"], ["b", "ở Huế", "y"]]
TEXTS = ["ông An", "ở Huế"]


def workbook(tmp_path, sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path := tmp_path / "a.xlsx")
    return path


@pytest.mark.parametrize(
    "sheets",
    [
        {"Cover": COVER, "Cases": CASES},
        {"Cases": CASES, "Cover": COVER},
        {"Cover": COVER, "Empty": [], "Cases": [["text"], *([text] for text in TEXTS)]},
        {"Cover": [["Case files"], ["Prepared by", "Lan"]], "Cases": CASES},
    ],
)
def test_a_cover_sheet_is_passed_over(tmp_path, caplog, sheets):
    path = workbook(tmp_path, sheets)
    assert [document.text for document in fewlabel.read(path)] == TEXTS
    (message,) = caplog.messages
    assert "sheet 'Cover'" in message and message.endswith("this sheet was passed over")
    assert [each.text for each in read_texts([path], Reading())] == TEXTS


def test_sheets_of_one_column_are_read_if_no_other_has_texts(tmp_path, caplog):
    texts = [f"case {k}" for k in range(1100)]
    sheets = {
        "First": [[text] for text in texts[:-2]],
        "Legend": [["code", "meaning"], ["PER", "a person"]],
        "Blank form": CASES[:1],
        "Last": [[text] for text in texts[-2:]],
    }
    assert [document.text for document in fewlabel.read(workbook(tmp_path, sheets))] == texts
    (message,) = caplog.messages
    assert "sheet 'Legend'" in message


@pytest.mark.parametrize(
    ("header", "reader"), [("token,label", read), ("text,who", lambda p: list(fewlabel.read(p)))]
)
def test_an_unclosed_quote_is_reported_where_it_opens(write, header, reader):
    with pytest.raises(InputError, match=r"a.csv:5: this is not CSV .* starts on line 3"):
        reader(write("a.csv", f'{header}\na,O\n"b,O\nc,O\nd,O\n'))


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_short_row_does_not_hide_the_delimiter(write, delimiter):
    with pytest.raises(InputError, match=r"a.csv:3: found 1 column in 'c', but most rows have 2"):
        read(write("a.csv", "a|O\nb|O\nc\nd|O\n".replace("|", delimiter)))


@pytest.mark.parametrize("row", [",\n", 'x,"two\nlines"\n'])
def test_empty_rows_and_line_breaks_do_not_hide_the_delimiter(write, row):
    path = write("a.csv", f"x,ông An\ny,ở Huế\n{row}x,xe\n")
    texts = list(read_texts([path], Reading()))
    assert [(each.text, each.label) for each in texts[:2]] == [("ông An", "x"), ("ở Huế", "y")]
