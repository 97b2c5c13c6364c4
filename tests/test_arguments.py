"""Whether an argument is a path or a text, and what may stand for a list."""

from pathlib import Path

import pytest

import fewlabel
from fewlabel import Document, InputError
from fewlabel.formats.arguments import given_text, paths_and_texts
from fewlabel.formats.reading import Reading
from fewlabel.formats.unlabelled import read_unlabelled
from fewlabel.rules.files import load_rules

JUDGMENT = "Bị cáo Nam khai nhận hành vi. " * 200 + "SECRET số 12.0001"
RULE = "PER: Ông [<Capital>]"


@pytest.fixture(autouse=True)
def files(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("a.txt", "Ông Ba ở Huế.\n")
    write("my notes", "Ông Tư ở Vinh.\n")
    write("a.rules", "LOC: Huế\n")


def raw_texts(data, **options):
    return [each.text for each in read_unlabelled(data, Reading(**options), 1).documents]


@pytest.mark.parametrize(
    "texts",
    [
        ["Ông Nam ở TP.HCM"],
        ["TP.HCM"],
        [JUDGMENT],
        ["see the file a.txt"],
        ["và/hoặc", "b.txt"],
        ["Ông Nam", ".", "-", "/"],
        ["two\nlines", "."],
        ["a.txt\n"],
    ],
)
def test_a_text_is_a_text(texts, caplog):
    assert raw_texts(texts) == texts
    assert not caplog.text


def test_a_path_is_a_path():
    assert paths_and_texts(["a.txt", "my notes", "."]) == [Path("a.txt"), Path("my notes"), Path()]
    assert raw_texts("my notes") == ["Ông Tư ở Vinh.\n"]
    assert raw_texts(["x\ny", "a.txt"]) == ["x\ny", "Ông Ba ở Huế.\n"]
    assert raw_texts([Path("a.txt"), "x y"]) == ["Ông Ba ở Huế.\n", "x y"]
    assert raw_texts(Document("a.txt")) == ["a.txt"]
    assert raw_texts("x\ny") == ["x\ny"]
    assert (given_text("a.txt"), given_text("U\n"), given_text(Document("U"))) == (None, "U\n", "U")


@pytest.mark.parametrize(
    "name", ["b.txt", "B.JSONL.gz", "raw/", "./raw", "/raw", "~/raw", "C:\\raw"]
)
def test_a_missing_file_is_not_learned_as_a_text(name):
    with pytest.raises(InputError, match="No such file"):
        raw_texts(["a.txt", name])


def test_a_file_among_texts_is_reported(caplog):
    assert raw_texts(["a.txt", "Ông Nam"]) == ["a.txt", "Ông Nam"]
    assert ["'a.txt' is the name of a file" in line for line in caplog.messages] == [True]


@pytest.mark.parametrize(
    "call",
    [
        lambda model: fewlabel.train(rules=RULE + "\n", unlabelled=JUDGMENT),
        lambda model: fewlabel.train(rules=JUDGMENT, unlabelled="a.txt"),
        lambda model: fewlabel.train([JUDGMENT]),
        lambda model: fewlabel.evaluate(model, JUDGMENT),
        lambda model: fewlabel.simulate(JUDGMENT, JUDGMENT),
        lambda model: fewlabel.check_rules("a.rules", JUDGMENT),
        lambda model: fewlabel.suggest_rules(unlabelled=JUDGMENT),
        lambda model: fewlabel.train_classifier(JUDGMENT),
        lambda model: given_text(JUDGMENT),
    ],
)
def test_a_text_taken_for_a_path_is_not_printed(call, model):
    with pytest.raises(InputError, match=r"line break|with its spans") as caught:
        call(model)
    assert len(str(caught.value)) < 250
    assert "SECRET" not in str(caught.value)


def test_rules_follow_the_same_rule():
    def labels(sources):
        return [rule.label for rule in load_rules(sources).rules]

    assert labels([RULE, "LOC: Huế, Vinh"]) == ["PER", "LOC"]
    assert labels([Document(RULE), "a.rules"]) == ["PER", "LOC"]
    assert labels(["a.rules", "vi-legal"]) == labels("a.rules, vi-legal")
    for mistyped in ("vi-legl", ["vi-legal", "vi-legl"], "a.rules,vi-legl"):
        with pytest.raises(InputError, match="vi-legl: there is no such file or pack"):
            load_rules(mistyped)


def test_a_classifier_follows_the_same_rule(write):
    write("a.csv", "text,label\nwho is it,A\nwho was it,A\n")
    write("b.csv", "text,label\nwhere is it,B\nwhere was it,B\n")
    model = fewlabel.train_classifier(["a.csv", "b.csv"], unlabelled=["TP.HCM", "."])
    assert (model.report["labelled"], model.report["unlabelled"]) == (4, 2)
    assert fewlabel.train_classifier(["a.csv", "b.csv"], ["X", "Y"]).classes == ["X", "Y"]
