"""Files and arguments that are easy to get wrong are read exactly, or refused with a remedy."""

import shutil
import sys

import openpyxl
import pytest

import fewlabel
from fewlabel import Document, InputError, Span
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import read_text
from fewlabel.formats.tokens.columns import read_corpus

GOLD = [Document("Hola Pablo Ruiz", "a", [Span(5, 10, "PER", "Pablo")])]


@pytest.fixture(scope="module")
def model():
    return fewlabel.train(GOLD * 3)


@pytest.mark.parametrize("spans", [None, [], [(5, 10)], [(11, 13)], [(5, 17)], [(0, 4)]])
def test_brat_keeps_a_byte_order_mark_that_starts_a_text(tmp_path, spans):
    text = "\ufeffHoy Pablo aaa\nRuiz"
    spans = spans and [Span(a, b, "PER", text[a:b]) for a, b in spans]
    fewlabel.write([Document(text, "a", spans)], tmp_path / "out", to="brat")
    (back,) = fewlabel.read(tmp_path / "out")
    assert back.text == text
    assert [span[:3] for span in back.spans or ()] == [span[:3] for span in spans or ()]


@pytest.mark.parametrize("start", [4, 5])
def test_brat_offsets_may_count_a_byte_order_mark_or_not(tmp_path, start):
    (tmp_path / "a.txt").write_text("\ufeffHoy Pablo vino")
    (tmp_path / "a.ann").write_text(f"T1\tPER {start} {start + 5}\tPablo\n")
    (back,) = fewlabel.read(tmp_path)
    assert back.text[back.spans[0].start : back.spans[0].end] == "Pablo"


@pytest.mark.parametrize("edit", ["workbook", "column", "cell"])
def test_an_edited_result_is_neither_replaced_nor_read(tmp_path, model, edit):
    if edit == "cell" and sys.platform != "linux":
        pytest.skip("needs extended attributes")
    (tmp_path / "a.txt").write_text(GOLD[0].text)
    result, copy = tmp_path / ("r.xlsx" if edit == "workbook" else "r.csv"), tmp_path / "copy"
    for loses_mark in (False, True, edit != "cell"):
        fewlabel.extract(model, tmp_path, result)
        if loses_mark:  # Editors often save to a new file, which has no extended attribute.
            shutil.copyfile(result, copy).replace(result)
    if edit == "workbook":
        book = openpyxl.load_workbook(result)
        book.active["K1"] = "checked"
        book.save(result)
    else:
        old, new = (b"context", b"context,checked") if edit == "column" else (b"PER", b"NAME")
        result.write_bytes(result.read_bytes().replace(old, new))
    edited = result.read_bytes()
    with pytest.raises(InputError, match="has changed since"):
        fewlabel.extract(model, tmp_path, result)
    assert result.read_bytes() == edited
    assert [each.id for each in fewlabel.read(tmp_path)] == ["a.txt"]


def test_utf8_is_not_garbled_by_a_single_byte_encoding(tmp_path):
    path = tmp_path / "a.txt"
    for encoding in ("cp1252", "utf-8-sig"):
        path.write_text("España", encoding)
        assert read_text(path, "cp1252") == "España"
    path.write_text("España", "utf-8")
    with pytest.raises(InputError, match="is UTF-8, and --encoding cp1252"):
        read_text(path, "cp1252")


def test_an_item_of_the_wrong_type_is_named(tmp_path, model):
    with pytest.raises(InputError, match="item 0 is a value of type Entities"):
        fewlabel.write(model.extract_all(["Hola Pablo"]), tmp_path / "a.csv")
    with pytest.raises(InputError, match="item 1 is None"):
        fewlabel.write(iter([*GOLD, None]), tmp_path / "a.jsonl")
    with pytest.raises(InputError, match="item 1 is None"):
        fewlabel.extract(model, ["a.txt", None], tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="item 2 is None"):
        fewlabel.train([*GOLD, *GOLD, None])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("layout", ["{1};{2}", "{2};{1}", "{0};{1};{2}"])
def test_a_header_in_another_language_can_be_named(tmp_path, layout):
    rows = [("Frase", "Palabra", "Etiqueta"), (1, "Hola", "O"), (1, "Ana", "B-PER"), (1, "y", "O")]
    path = tmp_path / "a.csv"
    path.write_text("".join(layout.format(*row) + "\n" for row in rows))
    with pytest.raises(InputError, match=r"a.csv:1: .* like a header.*--label-column 'Etiqueta'"):
        read_corpus(path, Reading())
    corpus = read_corpus(path, Reading(label_column="Etiqueta"))
    assert [column.cells() for column in corpus.tokens.columns] == [["Hola", "Ana", "y"]]
    assert corpus.labels.cells() == ["O", "B-PER", "O"]


def test_tables_that_cannot_be_trained_on_are_refused(tmp_path):
    fewlabel.write(GOLD * 5, tmp_path / "entities.csv")
    with pytest.raises(InputError, match="a table of entities"):
        fewlabel.train(tmp_path / "entities.csv")
    for token in ("token", "text"):
        book = openpyxl.Workbook()
        for row in ([token, "label"], ["Hola", "O"], ["Ana", "B-PER"]):
            book.active.append(row)
        book.save(tmp_path / "tokens.xlsx")
        with pytest.raises(InputError, match="save it as CSV"):
            fewlabel.train(tmp_path / "tokens.xlsx")


def test_strict_mode_is_refused_for_documents(model):
    with pytest.raises(InputError, match="strict is for token columns"):
        fewlabel.evaluate(model, GOLD, mode="strict")
