"""Whether a file of raw text is read as text or as token columns."""

import json

import pytest
from samples import as_columns, make_sentences

import fewlabel
from fewlabel.formats.reading import Reading
from fewlabel.formats.unlabelled import read_unlabelled

NAMES = ["Ông Nam", "Bà Lan", "Anh Tư", "Chị Hà", "Cô Mai", "Chú Ba", "Em An", "Cụ Sáu"]
SENTENCES = make_sentences(30, seed=0)
PROSE = "Ông Nam ở Huế.\nBà Lan về Vinh hôm qua.\n" * 5
TAGGED = [[("The", "DT"), (noun, "NN"), ("sat", "VBD"), (".", ".")] for noun in ("cat", "dog")]


def read(path, width=1, **options):
    return read_unlabelled(path, Reading(**options), width)


def words(found):
    (corpus,) = found.corpora
    return corpus.tokens.columns[0].cells()


def rows(sequences, separator):
    return "\n".join("".join(separator.join(row) + "\n" for row in own) for own in sequences)


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(NAMES),
        "\n\n".join(NAMES),
        "\n".join([*NAMES[:4], "", *NAMES[4:]]),
        "\n".join(f"Nguyễn Văn {initial}" for initial in "ABBMELSB"),
        "\n".join(name.split()[1] for name in NAMES),
        "\n".join(f"{k}\t{name} về nhà" for k, name in enumerate(NAMES)),
        "\n".join(f"{name},Huế" for name in NAMES),
        "原告张三\n被告李四\n住北京市\n\n证人王五\n住上海市\n现年三十\n",
    ],
)
def test_short_lines_are_text(text, write):
    found = read(write("raw.txt", text + "\n"))
    assert [each.text for each in found.documents] == [text + "\n"]


@pytest.mark.parametrize("name", ["raw.txt", "raw.tsv", "raw"])
@pytest.mark.parametrize(
    ("sequences", "separator"),
    [
        (SENTENCES, " "),
        (SENTENCES, "\t"),
        (SENTENCES, ","),
        (SENTENCES[:1], " "),
        ([[row[:1] for row in own] for own in SENTENCES], " "),
        (TAGGED, " "),
        ([[(f"w{s}{k}", ("author", "title")[k > 2]) for k in range(6)] for s in range(4)], " "),
        ([[(each,) for each in own] for own in ("张三住北京", "李四在上海")], " "),
    ],
)
def test_token_columns_are_columns(name, sequences, separator, write):
    sequences = [[row for row in own if row[0] != ","] for own in sequences]
    found = read(write(name, rows(sequences, separator)))
    assert words(found) == [row[0] for own in sequences for row in own]


@pytest.mark.parametrize("header", ["text", "id,text", "text,label", "Nội dung;id"])
def test_a_table_with_a_text_header_is_text(header, write):
    texts = [name.split()[1] for name in NAMES]
    cells = {"id": "7", "label": "X"}
    mark = ";" if ";" in header else ","
    body = [mark.join(cells.get(head, text) for head in header.split(mark)) for text in texts]
    found = read(write("raw.csv", "\n".join([header, *body, ""])))
    assert [each.text for each in found.documents] == texts


def test_a_table_with_a_token_header_is_columns(write):
    found = read(write("raw.csv", "sentence,word,pos\n1,The,DT\n1,cat,NN\n2,It,PRP\n2,sat,VBD\n"))
    assert words(found) == ["The", "cat", "It", "sat"]


@pytest.mark.parametrize("format", ["tabs", "crfpp", "csv", "conllu", "doccano", "brat"])
def test_the_labelled_datas_format_does_not_misread_raw_text(format, write, tmp_path):
    (tmp_path / "folder").mkdir()
    for path in (
        write("raw.txt", PROSE),
        write("raw.jsonl", json.dumps({"text": PROSE})),
        write("folder/a.txt", PROSE).parent,
    ):
        assert [each.text for each in read(path, format=format).documents] == [PROSE]


def test_a_format_that_fits_the_raw_text_is_obeyed(write):
    record = write("a.txt", json.dumps({"text": PROSE}))
    assert [each.text for each in read(record, format="doccano").documents] == [PROSE]
    columns = write("b.txt", as_columns(SENTENCES, " "))
    assert read(columns, format="text").documents and read(columns, format="crfpp").corpora
    names = write("c.txt", "\n".join(NAMES))
    assert words(read_unlabelled(names, Reading(format="tabs"), 1, alone=True)) == NAMES


def test_raw_text_needs_every_column_that_the_features_read(write):
    labelled = [[(*row, "O" if row[1] != "NN" else "B-X") for row in own] for own in TAGGED]
    options = {"template": "U0:%x[0,0]\nU1:%x[0,1]\n", "method": "self"}
    one_column = write("one.conll", "The\ncat\n\n")
    for raw in (["The cat sat."], [["The", "cat"]], write("raw.txt", PROSE), one_column):
        with pytest.raises(fewlabel.InputError, match="the features read 2"):
            fewlabel.train(labelled, unlabelled=raw, **options)
    model = fewlabel.train(labelled, unlabelled=write("two.txt", rows(TAGGED, " ")), **options)
    assert model.report["used"] == ["raw text"]
