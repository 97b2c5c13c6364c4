"""`train PROJECT` learns from all that a project holds, and the page is the same trainer."""

import numpy as np
import pytest
from samples import as_lines, make_questions
from test_project import RAW, RECORDS, TEST, answer_some, opened  # noqa: F401

import fewlabel
from fewlabel.project import exporting
from fewlabel.text.judgements import Answer, Piece

RULES = "PER: ông [<Capital>+]\nLOC: ở [<Capital>+]\n"


@pytest.fixture
def open_page(opened):  # noqa: F811
    return opened


def found(model, text):
    return [(span.text, span.label) for span in model.extract(text)]


def test_given_rules_and_raw_text_add_to_the_projects_own(open_page, write, tmp_path):
    session = open_page(write("a.jsonl", RAW), rules=[RULES])
    answer_some(session, 5)
    own = fewlabel.train(tmp_path / "p")
    more = fewlabel.train(
        tmp_path / "p", rules="CAR: [ô tô]\n", unlabelled=["Họ mua ô tô mới."] * 20
    )
    assert found(more, "ông An mua ô tô ở Huế") == [("An", "PER"), ("ô tô", "CAR"), ("Huế", "LOC")]
    assert more.report["features"] > own.report["features"]
    kept = more.parameters.template.word_lists["rules.kept"]
    assert kept == ["CAR: [ô tô]", *RULES.splitlines()]


def test_a_type_added_midway_is_learned_despite_earlier_answers(open_page, write, tmp_path):
    session = open_page(write("a.jsonl", RAW), labels=["PER", "LOC"])
    uses = [(k, at) for k, each in enumerate(RECORDS) if (at := each["text"].find("xe")) >= 0]

    def mark(chosen, label):
        for k, at in chosen:
            spans = [Piece(at, at + 2, label)] if label else []
            answer = Answer("edit", k, (at, at + 2), [(at, at + 2)], spans)
            session.answer(f"xe {k}", answer, session.revision)

    answer_some(session, 15)
    mark(uses[:20], None)
    session.add_type("CAR")
    mark(uses[20:23], "CAR")
    assert found(fewlabel.train(tmp_path / "p"), "đã gặp xe") == [("xe", "CAR")]


def test_an_answer_about_a_word_teaches_as_labels_do(open_page, write, tmp_path):
    session = open_page(write("a.jsonl", RAW), labels=["PER", "LOC", "CAR"])
    answer_some(session, 15)
    session.answer("k", Answer("word", 0, (0, 2), word="xe", label="CAR"), session.revision)
    model = fewlabel.train(tmp_path / "p")
    assert found(model, "đã gặp xe") == [("xe", "CAR")] and "rules" not in model.report["used"]


@pytest.mark.parametrize("rules", [None, [RULES]])
def test_the_page_shows_and_exports_the_model_that_train_gives(open_page, write, tmp_path, rules):
    session = open_page(write("a.jsonl", RAW), labels=["PER", "LOC"], rules=rules)
    answer_some(session, 30)
    session.wait_until_learned()
    trained = fewlabel.train(tmp_path / "p")
    trained.save(tmp_path / "trained.model")
    exporting.export(session, tmp_path / "project.model")
    assert (tmp_path / "project.model").read_bytes() == (tmp_path / "trained.model").read_bytes()

    shown = fewlabel.Model(session.learner.loop.model)
    words = [each["text"].split() for each in TEST]
    agree = np.concatenate(shown.tag(words)) == np.concatenate(trained.tag(words))
    assert agree.mean() > 0.97


def test_a_large_pool_is_taught_while_questions_are_asked(open_page, write, monkeypatch):
    quick = open_page(write("a.jsonl", RAW), rules=[RULES])
    quick.wait_until_learned()
    expected = quick.learner.loop.model.weights
    monkeypatch.setattr("fewlabel.project.learner._QUICK_TO_TEACH", 0)
    slow = open_page()
    with slow.lock:
        assert slow.lock.wait_for(lambda: slow.retrainer.learned >= 2, 60)
    assert np.array_equal(slow.learner.loop.model.weights, expected)


def test_a_class_project_asks_with_the_classifier(open_page, write):
    rows = make_questions(60, seed=5)
    records = [
        {"text": text, "label": label if k < 15 else None} for k, (text, label) in enumerate(rows)
    ]
    session = open_page(write("a.jsonl", as_lines(records)), classify=True)
    session.wait_until_learned()
    loop, texts = session.learner.loop, [each.text for each in session.project.documents]
    shown = loop.model.lattice(loop.pool.batch).marginals(None)[0]
    trained = fewlabel.train_classifier(rows[:15], method="supervised")
    guesses = [loop.model.labels[k] for k in shown.argmax(axis=1)]
    assert np.mean(np.array(guesses) == trained.predict(texts)) > 0.9
    assert shown.sum(axis=1) == pytest.approx(1, abs=1e-5)
