"""Texts that nobody opened, in the exports of annotation tools."""

import json
import random

import pytest

import fewlabel
from fewlabel import Document, Span
from fewlabel.formats.annotations.unopened import mark_unopened
from fewlabel.formats.labelled import read_labelled
from fewlabel.formats.reading import Reading
from fewlabel.text.documents import Repairs

NAMES = [first + last for first in ("Al", "Be", "Car", "Do", "El") for last in ("na", "ric", "ton")]
WORDS = ["the", "court", "heard", "that", "a", "car", "was", "sold", "late", "on", "monday"]


def labelled(count, seed, empty=0.2):
    rng, found = random.Random(seed), []
    for _ in range(count):
        text, name = " ".join(rng.choices(WORDS, k=5)), rng.choice(NAMES)
        span = Span(len(text) + 4, len(text) + 4 + len(name), "PER")
        is_empty = rng.random() < empty
        found.append(
            Document(text, spans=[]) if is_empty else Document(f"{text} by {name} .", spans=[span])
        )
    return found


def unopened(count, seed):
    """Each has a name in it, so that no truly empty text borders on the run."""
    return [Document(each.text, spans=[]) for each in labelled(count, seed, empty=0)]


def doccano(document, **more):
    return {"text": document.text, "label": [list(span[:3]) for span in document.spans], **more}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read(data):
    return read_labelled(data, None, Reading(), Repairs())


def raw_positions(documents):
    return [k for k, each in enumerate(mark_unopened(documents, Repairs())) if each.spans is None]


@pytest.mark.parametrize("at", [0, 50, 100])
def test_a_long_run_is_raw_text_wherever_it_lies(at):
    done = labelled(100, 0, empty=0)
    assert raw_positions([*done[:at], *unopened(300, 1), *done[at:]]) == list(range(at, at + 300))


def test_several_runs_do_not_hide_each_other():
    parts = [each for k in range(8) for each in (*labelled(15, k, 0), *unopened(60, 10 + k))]
    assert len(raw_positions(parts)) == 8 * 60


@pytest.mark.parametrize("empty", [0.05, 0.5, 0.9, 1])
def test_truly_empty_texts_still_teach_scattered_or_sorted_last(empty):
    documents = labelled(600, 0, empty)
    assert raw_positions(documents) == []
    if empty <= 0.5:
        assert raw_positions(sorted(documents, key=lambda each: not each.spans)) == []


@pytest.mark.parametrize("to", ["doccano", "prodigy", "label-studio", "jsonl", "brat"])
def test_every_tools_export_gives_them_as_unlabelled(to, tmp_path):
    done = [*labelled(60, 0), *labelled(1, 0, empty=0)]
    documents = [*done, *unopened(150, 1)]
    named = [Document(each.text, f"{k:03}", each.spans) for k, each in enumerate(documents)]
    fewlabel.write(named, path := tmp_path / ("export" if to == "brat" else "export.json"), to=to)
    found = read(path)
    assert [each.text for each in found.documents] == [each.text for each in done]
    assert [each.spans for each in found.unlabelled] == [None] * 150


def test_each_file_is_judged_by_its_own_words(write):
    done = write("a.jsonl", lines(map(doccano, labelled(100, 0))))
    negatives = write("b.jsonl", lines(map(doccano, labelled(60, 1, empty=1))))
    waiting = write("c.jsonl", lines(map(doccano, unopened(60, 2))))
    assert [each.file for each in read([done, negatives, waiting]).unlabelled] == [
        str(waiting)
    ] * 60


@pytest.mark.parametrize("flag", ["is_confirmed", "_timestamp"])
def test_a_tools_flag_decides_in_any_order(flag):
    records = [doccano(each, **{flag: 1}) for each in (*labelled(40, 0), *unopened(100, 1))]
    records.insert(7, {"text": "never seen", "label": []})
    assert [each.text for each in read(records).unlabelled] == ["never seen"]


def test_documents_with_no_answer_or_only_guesses_are_raw_text():
    guess = {"text": "a guess", "spans": [[0, 1, "PER"]], "guessed": True}
    found = read([*labelled(3, 0), {"text": "bare"}, guess, {"text": " "}]).unlabelled
    assert [(each.text, each.spans) for each in found] == [("bare", None), ("a guess", None)]


def test_nothing_learns_from_them_as_empty_or_is_scored_against_them(write, caplog):
    done = [*labelled(60, 0), *labelled(1, 0, empty=0)]
    export = write("a.jsonl", lines(map(doccano, [*done, *unopened(300, 1)])))
    model = fewlabel.train(export, method="supervised")
    assert "taken as raw text: 300 (first at" in caplog.text
    assert fewlabel.evaluate(model, labelled(50, 2)).f1 == 1
    assert fewlabel.evaluate(model, export) == fewlabel.evaluate(model, done)
    options = {"rounds": 1, "step": 0.3, "strategy": "random"}
    with_them, without = (fewlabel.simulate(data, data, **options) for data in (export, done))
    assert with_them["tokens"] == without["tokens"]
    assert with_them["rounds"][0]["f1"] == without["rounds"][0]["f1"]


@pytest.mark.parametrize("seed", range(3))
def test_texts_that_were_opened_in_a_random_order(seed):
    documents = labelled(100, seed) + unopened(500, seed + 9)
    random.Random(seed).shuffle(documents)
    assert raw_positions(documents) == [k for k, each in enumerate(documents) if not each.spans]
    assert raw_positions(labelled(400, seed, empty=0.7)) == []


@pytest.mark.parametrize("empty", [0.4, 0.6])
def test_empty_texts_that_often_look_like_the_others_still_teach(empty):
    rng, lookalikes = random.Random(0), iter(unopened(600, 1))
    documents = [
        next(lookalikes) if not each.spans and rng.random() < 0.3 else each
        for each in labelled(600, 0, empty)
    ]
    assert raw_positions(documents) == []


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_training_takes_them_as_raw_text(is_shuffled, caplog):
    done, test = labelled(60, 0), labelled(100, 2)
    export = done + unopened(300, 1)
    if is_shuffled:
        random.Random(0).shuffle(export)
    model = fewlabel.train(list(map(doccano, export)))
    assert "raw text" in model.report["used"] and "taken as raw text" in caplog.text
    assert fewlabel.evaluate(model, test).f1 >= fewlabel.evaluate(fewlabel.train(done), test).f1


@pytest.mark.parametrize(("name", "to"), [("a.tsv", "auto"), ("a.jsonl", "auto"), ("a", "brat")])
def test_convert_leaves_unopened_texts_unlabelled(tmp_path, caplog, name, to):
    export, target = tmp_path / "export.jsonl", tmp_path / name
    export.write_text(lines(map(doccano, [*labelled(30, 0, empty=0), *unopened(170, 1)])))
    fewlabel.convert(export, target, to)
    assert caplog.text.count("taken as raw text: 170") == 1
    if to == "brat":
        assert [len(list(target.glob(f"*.{end}"))) for end in ("txt", "ann")] == [200, 30]
    elif name == "a.tsv":
        assert target.read_text().count("\t?\n") == 170 * 8
    else:
        keys = [list(json.loads(line)) for line in target.read_text().splitlines()]
        assert keys == [["id", "text", "spans"]] * 30 + [["id", "text"]] * 170


def test_read_streams_until_the_first_empty_text(tmp_path):
    export = tmp_path / "export.jsonl"
    export.write_text(lines(map(doccano, labelled(3, 0, empty=0))) + "not JSON\n")
    assert next(fewlabel.read(export)).spans


def test_a_models_empty_results_stay_empty(tmp_path):
    span = {"start": 0, "end": 1, "label": "A", "text": "a", "score": 0.9}
    records = [{"id": k, "file": "f", "text": "a b", "spans": [span] * (k < 9)} for k in range(99)]
    (tmp_path / "found.jsonl").write_text(lines(records))
    assert all(each.spans is not None for each in fewlabel.read(tmp_path / "found.jsonl"))
