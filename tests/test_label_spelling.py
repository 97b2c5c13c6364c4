"""One label typed in two ways is not taken for two labels."""

import json
import unicodedata

import pytest

import fewlabel
from fewlabel import Document, InputError, Span

TWINS = [
    "PER.",
    "ＰＥＲ",
    "PER\u200b",
    "\ufeffPER",
    "PER。",
    '"PER"',
    "-PER",
    "РЕR",
    "P_ER",
    "PER*",
]


@pytest.mark.parametrize("twin", TWINS)
def test_columns_annotations_and_objects(write, twin):
    columns = write("a.tsv", f"An\tB-PER\nLan\tB-PER\nvà\tO\nChi\tB-{twin}\n")
    records = [{"text": "An", "label": [[0, 2, name]]} for name in ("PER", "PER", twin)]
    lines = write("a.jsonl", "\n".join(map(json.dumps, records)))
    rows = [[("An", "B-PER"), ("Lan", "B-PER"), ("Chi", f"B-{twin}")]]
    for data, place in (
        (columns, "a.tsv:4"),
        (lines, "a.jsonl:3"),
        (records, "document 2"),
        (rows, "sequence 0, token 2"),
    ):
        with pytest.raises(InputError, match=f"{place}: the label .* is also spelled"):
            fewlabel.train(data)


@pytest.mark.parametrize("twin", ["NN.", "ＮＮ", "NN\u200b", "NN\xa0"])
def test_plain_tags(twin):
    rows = [[("a", "NN"), ("b", "NN"), ("c", "VB"), ("d", twin)]]
    with pytest.raises(InputError, match=r"token 3: .* also spelled 'NN'"):
        fewlabel.train(rows)
    assert twin in fewlabel.train(rows, scheme="plain").labels


def test_what_does_not_show_is_escaped():
    rows = [[("a", "B-TÊN"), ("b", unicodedata.normalize("NFD", "B-TÊN"))]]
    with pytest.raises(InputError, match=r"TE\\u0302N"):
        fewlabel.train(rows)


@pytest.mark.parametrize(
    "labels",
    [
        "PRP PRP$ WP WP$ . , : `` '' # $ -LRB- -RRB-",
        "$. $, $( NN",
        "N Np NP n DO DO* .-HL ,-HL ， ,",
        "B-PRP B-PRP$ B-. B-, B-C B-C# B-C++ B-1.1 B-11 B-TÊN B-TEN O",
    ],
)
def test_punctuation_that_means_something(labels):
    model = fewlabel.train([[("a", label) for label in labels.split()]])
    assert set(model.labels) >= set(labels.split())


def test_reading_and_scoring_say_so_too(write, model, caplog):
    write("a.txt", "An Chi")
    list(fewlabel.read(write("a.ann", "T1\tPER 0 2\tAn\nT2\tPER. 3 6\tChi\n")))
    assert "a.ann 'PER.' beside 'PER'" in caplog.text
    spans = [Span(0, 2, "LOC"), Span(3, 6, "ＬＯＣ")]
    fewlabel.evaluate(model, [Document("An Chi", 7, spans)])
    assert "document 7 'ＬＯＣ' beside 'LOC'" in caplog.text
