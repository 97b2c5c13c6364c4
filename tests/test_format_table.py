"""The table of formats: one row adds a format everywhere, and one detector tells them apart."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import fewlabel
from fewlabel import Document, InputError
from fewlabel.formats import detect
from fewlabel.formats.arguments import is_file_name
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import read_text
from fewlabel.formats.texts import read_texts, write_texts
from fewlabel.formats.tokens import columns


def read_backwards(file):
    yield Document(read_text(file.path).removeprefix("TOY\n")[::-1], file.id)


def write_backwards(export):
    yield b"TOY\n"
    yield from (each.text[::-1].encode() for each in export.documents)


TOY = detect.Format(
    "toy",
    (".toy",),
    recognise={"documents": lambda start: start.lines[0] == "TOY"},
    read=read_backwards,
    output_endings=(".toy",),
    write=write_backwards,
    keeps_annotations=True,
)


@pytest.fixture
def add_format(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    return lambda row: monkeypatch.setattr(detect, "FORMATS", (*detect.FORMATS, row))


def test_one_row_adds_a_format(add_format):
    assert not is_file_name("missing.toy")
    add_format(TOY)
    assert is_file_name("missing.toy")
    fewlabel.write([Document("abc")], "in/a.toy")
    assert Path("in/a.toy").read_text() == "TOY\ncba"
    assert [(each.id, each.text) for each in fewlabel.read("in")] == [("a.toy", "abc")]
    assert [each.text for each in read_texts(["in/a.toy"], Reading())] == ["abc"]
    fewlabel.convert("in/a.toy", "by content", to="toy")
    assert [each.text for each in fewlabel.read("by content")] == ["abc"]
    Path("named.txt").write_text("zyx")
    assert [each.text for each in fewlabel.read("named.txt", format="toy")] == ["xyz"]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: list(fewlabel.read("in")), r"the kinds read are .*\.pdf, \.toy"),
        (lambda: list(fewlabel.read("in", format="x")), "use one of .*pdf, toy"),
        (lambda: list(read_texts(["in"], Reading(format="x"))), "use one of .*pdf, toy"),
        (lambda: fewlabel.convert("a.txt", "b.json", format="x"), "use one of .*pdf, toy"),
        (lambda: fewlabel.write([], "a.x"), r"end it in one of .*\.toy"),
        (lambda: fewlabel.write([], "a", to="x"), "use one of .*terminal, toy"),
    ],
)
def test_messages_list_a_new_format(add_format, action, message):
    add_format(TOY)
    with pytest.raises(InputError, match=message):
        action()


def test_a_table_writer_takes_spans_and_classes(add_format):
    def write_table(rows, title, repairs):
        yield f"{title} {list(rows)}".encode()

    add_format(replace(TOY, write=None, write_table=write_table))
    fewlabel.write([Document("a", "one")], "spans.toy", per="document")
    write_texts([[{"id": "one", "text": "a"}]], "classes.toy")
    expected = "Entities [['document', 'file', 'row'], ['one', None, None]]"
    assert Path("spans.toy").read_text() == expected
    assert Path("classes.toy").read_text() == "Texts [['id', 'text'], ['one', 'a']]"


@pytest.mark.parametrize(
    ("name", "content", "formats"),
    [
        ("a.txt", "Nam is here.\n", "text columns text lines"),
        ("a.txt", "Nam B-PER\nis O\n", "text columns columns lines"),
        ("a.md", "Nam is here.\n", "text columns text text"),
        ("a.data", "Nam is here.\n", "text columns text text"),
        ("a.csv", "text\nNam is here.\n", "table columns table table"),
        ("a.CONLL", "Nam\n", "columns columns columns columns"),
        ("a.jsonl.gz", "", "jsonl jsonl jsonl jsonl"),
        ("a.xlsm", "", "xlsx xlsx xlsx xlsx"),
        ("a.doc", "", "doc doc doc doc"),
    ],
)
def test_the_format_that_a_file_is_read_in(tmp_path, name, content, formats):
    (path := tmp_path / name).write_text(content)
    purposes = ("documents", "labelled", "unlabelled", "classes")
    assert [detect.detect(path, Reading(), each).name for each in purposes] == formats.split()


def test_labelled_data_that_cannot_be_read_gets_the_remedy(tmp_path):
    (path := tmp_path / "a.xls").write_bytes(b"\xd0\xcf\x11\xe0")
    with pytest.raises(InputError, match=r"cannot read \.xls files; open it and save it as"):
        fewlabel.train(path)


def test_the_table_lists_every_format_of_token_columns():
    assert set(detect.format_names("columns")) == set(columns.FORMATS)


def test_listing_formats_loads_no_reader():
    program = (
        "import sys; from fewlabel.formats.detect import format_endings, format_names;"
        "format_names('labelled'), format_endings('writing'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "fewlabel.formats.detect" in loaded
    assert not {"numpy", "fewlabel.formats.source", "fewlabel.formats.reading"} & set(loaded)


def test_a_table_is_not_taken_for_a_list(tmp_path):
    with pytest.raises(InputError, match="found a dict where a list of documents"):
        fewlabel.write({"text": ["a"]}, tmp_path / "a.jsonl")
    with pytest.raises(InputError, match="found a dict where a list of paths"):
        list(fewlabel.read({"id": ["a.txt"]}))
