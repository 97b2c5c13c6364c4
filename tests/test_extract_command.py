import csv
import gc
import io
import json
import zipfile

import docx
import numpy as np
import openpyxl
import pytest
from docx.oxml.parser import parse_xml
from lxml import etree
from office_files import excel_file, pdf_file, word_file

import fewlabel
from fewlabel import Document, InputError, Span, TooBigError
from fewlabel.formats.documents import office_zip

TEXTS = ["Ông Nam, ở Huế; đi", 'Bị cáo:\r\n"Lan"']


@pytest.fixture
def folder(tmp_path, model):
    model.save(tmp_path / "m")
    files = tmp_path / "files"
    (files / "sub").mkdir(parents=True)
    (files / "a.TXT").write_bytes("ông Lan\r\n".encode("utf-16"))
    word_file(files / "sub" / "b.docx", ["ông Chi"], [["nhà", "ở Huế"]])
    pdf_file(files / "c.pdf", ["xe", "ông An"])
    excel_file(files / "d.xlsx", [["id", "text"], ["x1", "ở Tây"]])
    (files / "e.csv").write_text("text\nxe\nông Bình\n")
    (files / "f.jsonl").write_text('{"id": 7, "text": "ở Giang", "spans": [[0, 1, "OLD"]]}\n')
    (files / "~$b.docx").write_text("a lock")
    return files


def found(output):
    return [
        (each["id"], each.get("row"), span["text"], span.get("page"))
        for each in map(json.loads, output.splitlines())
        for span in each["spans"]
        if each["text"][span["start"] : span["end"]] == span["text"] and 0 < span["score"] <= 1
    ]


EVERYTHING = [
    ("a.TXT", None, "Lan", None),
    ("c.pdf", None, "An", 2),
    ("x1", 2, "Tây", None),
    ("e.csv:3", 3, "Bình", None),
    (7, 1, "Giang", None),
    ("sub/b.docx", None, "Chi", None),
    ("sub/b.docx", None, "Huế", None),
]


def test_a_folder_of_every_kind(run, folder):
    done = run("extract", "m", "files")
    assert (found(done.stdout), done.stderr.count("error")) == (EVERYTHING, 0)
    assert json.loads(done.stdout.split("\n")[0])["file"] == "files/a.TXT"


def test_bad_files_are_named_and_the_rest_go_on(run, folder):
    (folder / "old.doc").write_bytes(b"\xd0\xcf\x11\xe0")
    (folder / "locked.docx").write_bytes(b"\xd0\xcf\x11\xe0")
    (folder / "cut.xlsx").write_bytes((folder / "d.xlsx").read_bytes()[:500])
    (folder / "junk.pdf").write_text("no")
    (folder / "gbk.txt").write_bytes("北京".encode("gbk"))
    (folder / "f.jsonl").write_text(
        (folder / "f.jsonl").read_text() + '{"text": \n{"text": "xe"}\n'
    )
    pdf_file(folder / "scan.pdf", [None]), pdf_file(folder / "half.pdf", ["xe", None])
    done = run("extract", "m", "files", "absent.txt", ok=False)
    assert found(done.stdout) == EVERYTHING
    assert '"f.jsonl:3"' in done.stdout
    for message in (
        "old.doc: cannot read .doc files; open it and save it as .docx",
        "locked.docx: this file has a password",
        "cut.xlsx: cannot read this",
        "junk.pdf: cannot open this PDF",
        "gbk.txt:1: these bytes are not utf-8",
        "f.jsonl:2: this is not JSON",
        "scan.pdf: this PDF has no text",
        "half.pdf: found only a picture on page 2",
        "absent.txt: No such file",
    ):
        assert message in done.stderr


def test_an_output_is_neither_read_back_nor_lost(run, folder):
    for _ in range(2):
        run("extract", "m", "files", "-o", "files/out.jsonl")
    run("extract", "m", "absent", "-o", "files/out.jsonl", ok=False)
    assert found((folder / "out.jsonl").read_text()) == EVERYTHING
    assert (
        "also an input"
        in run("extract", "m", "files/d.xlsx", "-o", "files/d.xlsx", ok=False).stderr
    )


def test_tables_pages_and_terminal(run, folder, tmp_path):
    run("extract", "m", "files", "-o", "out.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)
    assert [row[5] for row in rows[1:]] == [each[2] for each in EVERYTHING]
    assert rows[2][:5] == ("c.pdf", "files/c.pdf", None, 2, "PER")
    run("extract", "m", "files/sub", "-o", "out.csv", "--per", "document")
    expected = "\ufeffdocument,file,row,LOC,PER\r\nb.docx,files/sub/b.docx,,Huế,Chi\r\n"
    assert (tmp_path / "out.csv").read_bytes().decode() == expected
    run("extract", "m", "-o", "out.html", stdin="<script>ông Lan")
    page = (tmp_path / "out.html").read_text()
    assert ("<script" in page, "http:" in page, ">Lan</mark>" in page) == (False, False, True)
    assert (
        "\ufffd[2J ông [Lan]PER"
        in run("extract", "m", "--to", "terminal", stdin="\x1b[2J ông Lan").stdout
    )


def test_once_and_fixed(run, folder):
    record = {"text": "ông Lan gặp ông Chi", "spans": [[16, 19, "PER"]]}
    done = run(
        "extract",
        "m",
        "--format",
        "jsonl",
        "--fixed",
        "--once",
        "PER,LOC",
        stdin=json.dumps(record),
    )
    assert [
        span["text"] for span in json.loads(done.stdout)["spans"] if span["label"] == "PER"
    ] == ["Chi"]


@pytest.mark.parametrize("text", ["=1+1", "+84 90", "-2", "@SUM(A1)", " =A1", "#N/A"])
def test_formulas_stay_text(tmp_path, text):
    documents = [Document(text + "\x07", text, [Span(0, len(text), "=北", text)])]
    for per in ("entity", "document"):
        fewlabel.write(documents, tmp_path / "a.xlsx", per=per)
        cells = [cell for row in openpyxl.load_workbook(tmp_path / "a.xlsx").active for cell in row]
        assert {cell.data_type for cell in cells if isinstance(cell.value, str)} == {"s"}
        assert {text, "=北"} <= {cell.value for cell in cells}
        fewlabel.write(documents, tmp_path / "a.csv", per=per)
        rows = csv.reader(io.StringIO((tmp_path / "a.csv").read_text("utf-8-sig")))
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in rows for cell in row)


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "xlsx"])
@pytest.mark.parametrize(
    ("head", "pad"),
    [
        ([["id", "text"]], 1),
        ([["Case files"], [], ["No", " Nội Dung "], ["", ""]], 1),
        ([["TEXT"]], 0),
        ([], 0),
    ],
)
def test_tables_as_people_save_them(tmp_path, delimiter, head, pad):
    texts = [text.replace("\r", "") for text in TEXTS] if delimiter == "xlsx" else TEXTS
    rows = [*head, *(["7"] * pad + [text] for text in texts), []]
    if delimiter == "xlsx":
        path = excel_file(tmp_path / "a.xlsx", rows)
    else:
        with open(path := tmp_path / "a.csv", "w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)
    expected = list(enumerate(texts, len(head) + 1))
    assert [(each.row, each.text) for each in fewlabel.read(path)] == expected


def test_an_unnamed_column_is_asked_for(write):
    path = write("a.csv", "who,statement\nAn,ở Huế\n")
    with pytest.raises(InputError, match=r"a.csv:1: .*'who, statement'.*--text-column"):
        list(fewlabel.read(path))
    (document,) = fewlabel.read(path, text_column="Statement")
    assert (document.text, document.extra) == ("ở Huế", {"meta": {"who": "An"}})


def test_all_the_text_of_a_word_file_once(tmp_path):
    document = docx.Document()
    changes = '<w:p xmlns:w="{}"><w:ins><w:r><w:t>new</w:t></w:r></w:ins>'
    changes += "<w:del><w:r><w:delText>old</w:delText></w:r></w:del></w:p>"
    document.add_paragraph("first\tline")._p.addnext(
        parse_xml(changes.format(document.element.nsmap["w"]))
    )
    table = document.add_table(2, 2)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "merged"
    table.cell(1, 0).add_table(1, 1).cell(0, 0).text = "nested"
    document.sections[0].header.paragraphs[0].text = "header"
    document.save(tmp_path / "a.docx")
    (read,) = fewlabel.read(tmp_path / "a.docx")
    assert read.text.split("\n\n") == ["first\tline", "new", "merged", "nested", "header"]


def test_a_file_that_was_read_leaves_nothing_large_to_the_collector(tmp_path):
    """It counts objects and not bytes, so a folder's worth of them would pile up."""
    sheet = excel_file(tmp_path / "a.xlsx", [["text"], ["a"]])

    def large_objects():
        return sum(
            not each.closed
            if type(each) is io.BytesIO
            else issubclass(type(each), etree.ElementBase)
            for each in gc.get_objects()
        )

    for path in (word_file(tmp_path / "a.docx", ["a"]), sheet):
        list(fewlabel.read(path))
        gc.collect()
        gc.disable()
        try:
            before = large_objects()
            assert [each.text for each in fewlabel.read(path)] == ["a"]
            assert large_objects() == before, path.name
        finally:
            gc.enable()


def test_a_conll_file_is_not_taken_for_prose(tmp_path, model):
    path = tmp_path / "a.CoNLL"
    path.write_text("Ông\tO\nNam\tB-PER\n\nở\tO\nHuế\tB-PLACE\n")
    assert [(each.text, each.spans) for each in fewlabel.read(path)] == [
        ("Ông Nam", [Span(4, 7, "PER", "Nam")]),
        ("ở Huế", [Span(2, 5, "PLACE", "Huế")]),
    ]
    found = [(each.text, [span.label for span in each.spans]) for each in model.extract_files(path)]
    assert found == [("Ông Nam", ["PER"]), ("ở Huế", ["LOC"])]
    assert [each.text for each in fewlabel.read(path, format="text")] == [path.read_text()]


@pytest.mark.parametrize("text", ["a", "\ud83d"])
def test_numpy_numbers_are_written_as_numbers(tmp_path, text):
    fewlabel.write([Document(text, np.int64(7))], tmp_path / "a.jsonl")
    assert json.loads((tmp_path / "a.jsonl").read_text())["id"] == 7


def test_a_sheet_named_as_a_word_file(tmp_path):
    with pytest.raises(InputError, match="cannot read this as a file of Word's"):
        list(fewlabel.read(excel_file(tmp_path / "a.docx", [["text"], ["a"]])))


def test_the_limit_on_zipped_content(tmp_path, monkeypatch):
    monkeypatch.setattr(office_zip, "MAX_UNZIPPED_BYTES", 2_000_000)
    with zipfile.ZipFile(
        word_file(tmp_path / "a.docx", ["a"]), "a", zipfile.ZIP_DEFLATED
    ) as archive:
        archive.writestr("padding", b"0" * 3_000_000)
    with pytest.raises(TooBigError, match="unzips to over 2 MB"):
        list(fewlabel.read(tmp_path / "a.docx"))
