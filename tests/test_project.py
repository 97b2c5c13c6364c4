import errno
import itertools
import json
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from office_files import pdf_file
from samples import as_columns, as_documents, as_lines, make_questions, make_sentences

import fewlabel
from fewlabel.formats.reading import Reading
from fewlabel.project import exporting
from fewlabel.project.curve import Curve
from fewlabel.project.opening import open_project, read_test
from fewlabel.project.options import SessionOptions
from fewlabel.project.session import Session
from fewlabel.project.store import ConflictError, NotSavedError
from fewlabel.rules import safe_regex as rule_regex
from fewlabel.text.judgements import Answer, Piece, merge_answers
from fewlabel.web.views.lists import answer_row
from fewlabel.web.views.passages import document_view, question_view
from fewlabel.web.views.progress import progress_view

RECORDS = as_documents(make_sentences(400, seed=1))
TEST = as_documents(make_sentences(100, seed=2))
RAW = as_lines({"text": each["text"]} for each in RECORDS)
ROWS = "text,label,shop\nrất tốt,good,a\nquá tệ,bad,a\n"
ROWS += "rất tốt,,b\nổn,,a\nổn,,a\ntệ thật,,c\nkém,bad,c\n"


def truthful(view, records=RECORDS):
    """Return the request body that answers a question correctly."""
    part = view["parts"][0]
    start, end = asked = part["tokens"][part["first"]][0], part["tokens"][part["end"] - 1][1]
    body = {"document": part["document"], "asked": asked, "kind": view["kind"]}
    if view["kind"] == "word":
        return body | {"kind": "skip", "word": view["word"]}
    spans = [
        tuple(each.values())
        for each in records[part["document"]]["spans"]
        if each["start"] < end and start < each["end"]
    ]
    stretch = min([start, *(span[0] for span in spans)]), max([end, *(span[1] for span in spans)])
    return body | {"stretches": [stretch], "spans": spans}


def answer_some(session, count, who="a"):
    for _ in range(count):
        session.wait_until_learned()
        with session.lock:
            view = question_view(session, session.ask(who))
        body = truthful(view)
        answer = Answer(**body | {"spans": list(map(Piece._make, body.get("spans", ())))}, who=who)
        session.answer(f"{who} {view['revision']}", answer, view["revision"])


@pytest.fixture
def opened(tmp_path):
    sessions = []

    def open_session(*paths, options=SessionOptions(), **given):  # noqa: B008
        for each in sessions:
            each.close()
        sessions[:] = [Session(open_project(tmp_path / "p", paths, **given), options)]
        return sessions[0]

    yield open_session
    for each in sessions:
        each.close()


@st.composite
def answers(draw):
    cuts = sorted(draw(st.sets(st.integers(0, 12), min_size=2, max_size=6)))
    spans = [
        Piece(a, b, draw(st.sampled_from("XY")))
        for a, b in itertools.pairwise(cuts)
        if draw(st.booleans())
    ]
    return Answer("edit", 0, (cuts[0], cuts[-1]), [(cuts[0], cuts[-1])], spans)


@given(st.lists(answers(), max_size=6))
def test_answers_add_up_as_painting_characters_does(given_answers):
    painted = {}
    for answer in given_answers:
        covered = range(*answer.asked)
        cut = {painted.get(at) for at in covered} - {"O"}
        painted = {at: paint for at, paint in painted.items() if paint not in cut} | dict.fromkeys(
            covered, "O"
        )
        painted |= {at: span for span in answer.spans for at in range(span.start, span.end)}
    pieces = merge_answers(answer._replace(id=k) for k, answer in enumerate(given_answers))
    assert {
        at: piece if piece.label else "O"
        for piece in pieces
        for at in range(piece.start, piece.end)
    } == painted
    assert all(a.end <= b.start for a, b in itertools.pairwise(pieces))


def test_no_question_returns_after_a_restart(opened, write):
    records = RECORDS[:50] * 2 + [each | {"text": each["text"] + " "} for each in RECORDS[:50]]
    path, shown = write("a.jsonl", as_lines({"text": each["text"]} for each in records)), []
    for _ in range(3):
        session = opened(path, labels=["PER", "LOC"])
        for k in range(15):
            with session.lock:
                view = question_view(session, session.ask("a"))
            part = view["parts"][0]
            shown.append(
                (
                    view["kind"],
                    *(token[2] for token in part["tokens"][part["low"] : part["high"]]),
                    part["first"] - part["low"],
                )
            )
            body = truthful(view, RECORDS[:50] * 2)
            body = body | {"spans": list(map(Piece._make, body.get("spans", ())))}
            skip = {"kind": "skip", "stretches": (), "spans": ()} if k % 3 == 0 else {}
            session.answer(str(len(shown)), Answer(**body | skip, who="a"), view["revision"])
    assert len(session.project.documents) == 100 and len(set(shown)) == 45


def test_export_and_train_both_learn_from_a_project(opened, write, tmp_path):
    session = opened(write("a.jsonl", RAW), labels=["PER", "LOC"])
    answer_some(session, 90)
    for name in exporting.SPAN_FILES:
        exporting.export(session, tmp_path / name)
    models = [fewlabel.load(tmp_path / "project.model"), fewlabel.train(tmp_path / "p")]
    models += [fewlabel.train(tmp_path / name) for name in ("annotations.jsonl", "annotations.tsv")]
    assert min(fewlabel.evaluate(model, TEST).f1 for model in models) > 0.75


def test_the_curve_is_scored_on_checks_that_it_never_learned(opened, write, monkeypatch):
    session = opened(write("a.jsonl", RAW), labels=["PER", "LOC"])
    curve = Curve(session, None)
    answer_some(session, 12)
    curve.update()
    assert curve.points == []
    answer_some(session, 60)
    documents, loop, checks = session.learner
    kept, trained_on, learned = documents.tokens_in(checks), loop.trained_on, []
    session.wait_until_learned()
    monkeypatch.setattr(
        loop,
        "trained_on",
        lambda labels, **rest: learned.append(labels) or trained_on(labels, **rest),
    )
    curve.update()
    answered = [each for each in session.project.answers.values() if each.kind != "skip"]
    assert curve.size == sum(each.kind == "check" for each in answered) >= 5
    assert (loop.label_ids[kept] < loop.unknown).any() and not any(
        (labels[kept] < loop.unknown).any() for labels in learned
    )
    assert curve.points[-1]["answers"] == len(answered) - curve.size
    assert (
        curve.points[0]["f1"]
        < 0.3
        < curve.points[-1]["low"]
        < curve.points[-1]["f1"]
        <= curve.points[-1]["high"]
    )


def test_with_a_test_file_there_are_no_checks(opened, write):
    session = opened(
        write("a.jsonl", RAW), labels=["PER", "LOC"], options=SessionOptions(checks=False)
    )
    curve = Curve(
        session,
        read_test(write("t.tsv", as_columns(make_sentences(100, 2))), session.project, Reading()),
    )
    answer_some(session, 40)
    curve.update()
    assert "check" not in {each.kind for each in session.project.answers.values()}
    assert curve.size == 100 and curve.points[-1]["f1"] > 0.5


def test_guesses_are_no_answers(opened, write, tmp_path):
    guessed = [
        each | {"spans": [span | {"score": 0.9} for span in each["spans"]]} for each in RECORDS[:10]
    ]
    session = opened(write("a.jsonl", as_lines([*guessed, {"text": "xe và nhà", "spans": []}])))
    progress = progress_view(session)
    assert (progress["answers"], progress["imported"], progress["labelled"]) == (0, 0, 0)
    assert {span["source"] for span in document_view(session, 1, 0, 0)["spans"]} == {"import"}
    with pytest.raises(fewlabel.InputError, match="no answer and no rule"):
        fewlabel.train(tmp_path / "p")
    session.change_rules([], ["CAR: [xe]"])
    assert fewlabel.train(tmp_path / "p").types == ["CAR"]


def test_importing_again_adds_nothing_and_spoils_no_correction(opened, write, tmp_path):
    path = write(
        "a.jsonl",
        as_lines(
            [
                {
                    "text": "Ông Nam ở Huế",
                    "spans": [[4, 7, "per"], [10, 13, "LOC"]],
                    "unknown": [[0, 3]],
                }
            ]
        ),
    )
    session = opened(path, labels=["PER"])
    session.answer(
        "k", Answer("edit", 0, (10, 13), [(10, 13)], [Piece(10, 13, "PER")]), session.revision
    )
    session = opened(path)
    (document,) = fewlabel.read(tmp_path / "p")
    assert [span[:3] for span in document.spans] == [(4, 7, "PER"), (10, 13, "PER")]
    assert (document.unknown, list(session.project.types), len(session.project.answers)) == (
        [(0, 3)],
        ["PER", "LOC"],
        2,
    )


def test_a_type_and_a_rule_midway(opened, write, tmp_path):
    session = opened(write("a.jsonl", RAW), labels=["PER", "LOC"])
    answer_some(session, 20)
    for number, record in enumerate(RECORDS[:9]):
        at = record["text"].find("xe")
        if at >= 0:
            session.answer(
                f"xe {number}",
                Answer("edit", number, (at, at + 2), [(at, at + 2)]),
                session.revision,
            )
    session.add_type("Vật chứng")
    session.change_rules([], ["CAR: [xe]"])
    exporting.export(session, tmp_path / "project.model")
    for model in (fewlabel.load(tmp_path / "project.model"), fewlabel.train(tmp_path / "p")):
        assert [span.label for span in model.extract("đã gặp xe")] == ["CAR"]
    with pytest.raises(fewlabel.InputError, match="not defined"):
        session.change_rules([], ["CAR: @cars"])
    assert list(opened().project.types) == ["PER", "LOC", "Vật chứng", "CAR"]


def test_corrections_leave_the_text_between_them_open(opened, write):
    session = opened(write("a.txt", "An gặp Chi và Hà ở nhà Nam"), labels=["PER"])
    session.answer("k", Answer("edit", 0, (0, 26), [(0, 2), (23, 26)], [Piece(0, 2, "PER")]), 0)
    with session.lock:
        assert 0 < session.ask("a").parts[0].first < 7


@pytest.mark.parametrize("name", ["Case number", "a:b", "#x", '@"x"'])
def test_any_type_can_have_rules(opened, write, tmp_path, name):
    session = opened(write("a.jsonl", RAW), labels=[name])
    session.answer("k", Answer("word", 0, (0, 2), word="nhà", label=name), session.revision)
    quoted = name.replace('"', '""')
    session.change_rules([], [f'"{quoted}": [xe]', "O: [đã]", "O: [gặp]"])
    exporting.export(session, tmp_path / "project.model")
    found = fewlabel.load(tmp_path / "project.model").extract("đã gặp xe đã gặp nhà")
    assert [(span.text, span.label) for span in found] == [("xe", name), ("nhà", name)]
    assert list(session.project.types) == [name]


def test_a_refused_import_leaves_the_project_as_it_was(opened, write, monkeypatch):
    monkeypatch.setattr("fewlabel.active.pool.MAX_TOKENS", 100)
    session = opened(write("a.jsonl", as_lines([{"text": "Nam"}, {"text": "\u200b", "spans": []}])))
    with pytest.raises(fewlabel.TooBigError):
        session.import_files([write("b.jsonl", RAW)], Reading())
    assert [each.text for each in opened().project.documents] == ["Nam"]


def test_predictions_come_back_as_guesses_and_ratings_do_not(opened, write):
    predicted = write("a.csv", "text,label,score,given\na,X,1,\nb,Y,0.5,\nc,X,0.9,Y\n")
    session = opened(predicted, write("b.csv", "text,label,score\nd,X,1\ne,Y,5\n"), classify=True)
    assert [each.extra.get("label") for each in session.project.annotated()] == [
        None,
        None,
        "Y",
        "X",
        "Y",
    ]
    with pytest.raises(fewlabel.InputError, match="one class"):
        session.change_rules([], ["not: a"])


def test_a_check_that_a_closed_tab_held_stops_no_other(opened, write):
    session = opened(write("a.jsonl", RAW), labels=["PER", "LOC"])
    with session.lock:
        assert session.ask("gone", wants_check=True).kind == "check"
    answer_some(session, 20)
    assert "check" in {each.kind for each in session.project.answers.values()}


def test_an_upload_goes_on_past_bad_files_and_can_be_taken_back(opened, write, tmp_path):
    session = opened(write("a.jsonl", RAW), labels=["PER", "LOC"])
    answer_some(session, 12)
    before = list(session.project.annotated())
    for name in exporting.SPAN_FILES[1:]:
        exporting.export(session, tmp_path / name)
    found = session.import_files(
        [write("bad.docx", "x"), *(tmp_path / name for name in exporting.SPAN_FILES[1:])], Reading()
    )
    assert found.documents > 100 and found.answers > 5 and len(found.notes) == 6
    assert found.notes[-1].startswith("texts that repeat another, kept once")
    session.undo_import()
    assert list(session.project.annotated()) == before == list(opened().project.annotated())
    session = opened(write("b.txt", "Xe"))
    session.answer("k", Answer("edit", len(before), (0, 2), [(0, 2)]), session.revision)
    with pytest.raises(fewlabel.InputError, match="answered"):
        session.undo_import()


def test_two_people(opened, write):
    session = opened(write("a.jsonl", RAW), labels=["PER", "LOC"])
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda who: answer_some(session, 15, who), "abc"))
    saved = list(opened().project.answers.values())
    assert len({(each.document, each.asked) for each in saved}) == len(saved) >= 43

    session = opened()
    seen, one = session.revision, Answer("edit", 0, (0, 2), [(0, 2)], [Piece(0, 2, "PER")])
    first = session.answer("x", one, seen)
    assert session.answer("x", one, seen).id == session.answer("y", one, seen).id == first.id
    with pytest.raises(ConflictError):
        session.answer("z", one._replace(spans=[]), seen)
    changed = session.answer("w", one._replace(spans=[]), first.id, replaces=first.id)
    session.undo(changed.id, "a", restore=True)
    assert (
        list(session.project.answers.values())
        == list(opened().project.answers.values())
        == [*saved, first]
    )


def test_a_full_disk_is_an_error_and_then_passes(opened, write):
    session = opened(write("a.jsonl", RAW), labels=["PER", "LOC"])
    database, answer = session.store.database, Answer("edit", 0, (0, 2), [(0, 2)], who="a" * 9000)
    database.execute("PRAGMA max_page_count = 1")
    with pytest.raises(NotSavedError, match=r"not saved .*full"):
        session.answer("k", answer, 0)
    assert not session.project.answers and progress_view(session)["labelled"] == 0
    database.execute("PRAGMA max_page_count = 100000")
    session.answer("k", answer, 0)
    assert len(opened().project.answers) == 1


def test_what_is_not_a_project_is_refused(opened, write, tmp_path):
    with pytest.raises(fewlabel.InputError, match="not a project"):
        open_project(write("a.txt", "Nam").parent)
    opened(tmp_path / "a.txt")
    assert stat.S_IMODE((tmp_path / "p").stat().st_mode) == 0o700
    with pytest.raises(fewlabel.InputError, match="open already"):
        open_project(tmp_path / "p")
    sqlite3.connect(tmp_path / "p" / "project.sqlite").execute("PRAGMA user_version = 2")
    with pytest.raises(fewlabel.InputError, match=r"version 2.*upgrade"):
        list(fewlabel.read(tmp_path / "p"))
    (tmp_path / "p" / "project.sqlite").write_bytes(b"x" * 5000)
    with pytest.raises(fewlabel.InputError, match="cannot open this project"):
        list(fewlabel.read(tmp_path / "p"))


def test_a_project_of_format_1_opens(tmp_path):
    (tmp_path / "p").mkdir()
    script = (Path(__file__).parent / "golden" / "project-1.sql").read_text(encoding="utf-8")
    sqlite3.connect(tmp_path / "p" / "project.sqlite").executescript(script)
    store = open_project(tmp_path / "p")
    assert [[span.text for span in each.spans or ()] for each in store.project.annotated()] == [
        ["Nam", "Huế"],
        [],
    ]
    assert store.project.rule_lines() == ["LOC: [Vinh]", 'PER 80%: "Lan"']
    assert store.project.guesses == {1: [Piece(3, 6, "PER")]}
    store.close()


def test_classes(opened, write, tmp_path):
    pairs = list(dict(make_questions(200, seed=0)).items())
    rows = as_lines(
        {"text": text, "label": label if k < 30 else None, "row": k}
        for k, (text, label) in enumerate(pairs)
    )
    session = opened(write("a.jsonl", rows), classify=True, rules="LOC: 哪里\n")
    with session.lock:
        (part,) = question_view(session, session.ask("a"))["parts"]
    assert part["document"] >= 30 and part["tokens"][0][2] == pairs[part["document"]][0]
    for name in exporting.CLASS_FILES:
        exporting.export(session, tmp_path / name)
    assert [json.loads(line)["label"] for line in (tmp_path / "annotations.jsonl").open()][
        28:31
    ] == [pairs[28][1], pairs[29][1], None]
    for model in (
        fewlabel.load(tmp_path / "project.model"),
        fewlabel.train_classifier(tmp_path / "p"),
    ):
        assert fewlabel.evaluate_classifier(model, make_questions(100, 1)).accuracy > 0.9


def test_acknowledged_answers_survive_a_kill(start, write):
    arguments, saved = ("annotate", "p", write("a.jsonl", RAW), "--labels", "PER,LOC"), []
    for _ in range(2):
        server = start(*arguments)
        assert [row["id"] for row in server.api("history")["rows"]] == saved[::-1]
        for _ in range(12):
            view = server.api("ask", who="a")
            saved.append(
                server.api(
                    "answer", who="a", key=str(len(saved)), seen=view["revision"], **truthful(view)
                )["id"]
            )
        server.kill()
    assert len(set(saved)) == 24


def test_the_server_is_guarded_and_refuses_bad_answers(start, write):
    server = start("annotate", "p", write("a.txt", "Ông Nam ở Huế"), "--labels", "PER")
    assert server.root.startswith("http://127.0.0.1:") and len(server.token) >= 32

    def status(**headers):
        return server.client.post("/api/documents", json={}, headers=headers).status_code

    assert [status(), status(Origin=server.root[:-1])] == [200, 200]
    assert [status(Authorization=""), status(Authorization="Bearer x")] == [401, 401]
    assert [
        status(Host="example.com"),
        status(Origin="http://example.com"),
        status(Origin="null"),
    ] == [403] * 3
    assert "default-src 'self'" in server.client.get("/").headers["content-security-policy"]
    assert server.client.post("/api/answer", content=b" " * 2_000_001).status_code == 413
    good = {
        "who": "a",
        "key": "k",
        "seen": 0,
        "kind": "edit",
        "document": 0,
        "asked": [4, 7],
        "stretches": [[4, 7]],
        "spans": [[4, 7, "PER"]],
    }
    for change in (
        {"document": 1},
        {"spans": [[4, 7, "LOC"]]},
        {"spans": [[4, 9, "PER"]]},
        {"stretches": [[4, 99]]},
        {"kind": "import"},
        {"spans": [[4, 6, "PER"], [5, 7, "PER"]]},
        {"asked": [7, 4]},
        {"kind": "word"},
        {"seen": "x"},
        {"kind": "skip"},
    ):
        server.api("answer", 422, **good | change)
    server.api("answer", **good)
    for name, text in (
        ("add_type", "A|B"),
        ("add_type", " "),
        ("add_rule", "PER: a\nb"),
        ("export", "../lock"),
    ):
        server.api(name, 422, text=text)
    upload = server.client.post("/api/upload", content=b'[["../x.jsonl", 1]]\n{')
    assert upload.json()["notes"][0].startswith(".._x.jsonl:1")
    assert "Nam" not in server.log()


def exported(session, path):
    exporting.export(session, path)
    heads, *rows = openpyxl.load_workbook(path).active.values
    return [dict(zip(heads, row, strict=True)) for row in rows]


def edit(path, row, **cells):
    book = openpyxl.load_workbook(path)
    heads = [cell.value for cell in book.active[1]]
    for head, value in cells.items():
        book.active.cell(row + 2, heads.index(head) + 1).value = value
    book.save(path)


def give(session, number, *spans):
    """Answer with these spans, or with a class."""
    if session.project.has_classes:
        spans = [(0, len(session.project.documents[number].text), *spans)]
    stretches = [span[:2] for span in spans]
    answer = Answer("edit", number, stretches[0], stretches, list(map(Piece._make, spans)))
    session.answer(f"key {session.revision}", answer, session.revision)


def classes(session):
    return [each.extra.get("label") for each in session.project.annotated()]


def test_the_sheet_of_entities_has_the_answers_as_given(opened, tmp_path):
    pages = ["Mr Lee met Acme. Holdings came.", "Then Ann Ray left."]
    pdf_file(path := tmp_path / "a.pdf", pages)
    session = opened(path, labels=["PER", "ORG"])
    text = session.project.documents[0].text
    given = [("Acme. Holdings", "ORG", 1), ("Ann", "PER", 2), ("Ray", "PER", 2)]
    give(session, 0, *((text.index(w), text.index(w) + len(w), kind) for w, kind, _ in given))
    for name in ("entities.xlsx", "annotations.xlsx"):
        rows = exported(opened(), tmp_path / name)
        answers = [(row["text"], row["label"], row["page"]) for row in rows if not row["score"]]
        assert answers == given
        assert {row["file"] for row in rows} == {str(path)}
        assert not any(row["text"] in ("Acme.", "Holdings") for row in rows)


@pytest.mark.parametrize("name", ["annotations.xlsx", "predictions.xlsx"])
def test_every_row_comes_back_and_corrections_are_taken(opened, write, tmp_path, name):
    source, sheet = write("a.csv", ROWS), tmp_path / name
    session = opened(source, classify=True)
    give(session, 3, "good")
    give(session, 1, "good")
    rows = exported(session, sheet)
    assert [(row["text"], row["shop"]) for row in rows] == [
        tuple(line.split(",")[::2]) for line in ROWS.splitlines()[1:]
    ]
    assert [row["label"] for row in rows[:5]] == ["good"] * 5

    edit(sheet, 1, label="bad")  # Back to what it was at first.
    edit(sheet, 4, label="bad")  # One of two repeats.
    edit(sheet, 5, label="other")  # Perhaps a guess, whose score stays.
    give(session, 0, "bad")  # The sheet is out of date here.
    before = classes(session)
    session.import_files([sheet], Reading())
    assert classes(session) == ["bad", "bad", "bad", "good", "bad", "other", "bad"]
    session.undo_import()
    assert classes(session) == before

    session.import_files([sheet], Reading())
    give(session, 4, "other")
    session = opened(source, sheet)
    assert classes(session) == ["bad", "bad", "bad", "good", "other", "other", "bad"]
    assert all("exported_label" not in each.extra for each in session.project.documents)


@pytest.mark.parametrize("name", ["annotations.xlsx", "predictions.xlsx"])
def test_an_emptied_class_is_removed_and_a_new_one_is_named(opened, write, tmp_path, name):
    source, sheet = write("a.csv", ROWS), tmp_path / name
    session = opened(source, classify=True)
    give(session, 1, "good")  # Its second answer.
    before = classes(session)
    exported(session, sheet)
    for row in (1, 2):  # Row 2 has only the class of row 0, whose text is the same.
        edit(sheet, row, label=None)
    edit(sheet, 6, label="bda")
    found = session.import_files([sheet], Reading())
    assert (found.corrected, found.cleared, found.new_types) == (1, 1, ["bda"])
    assert ["the same text" in note for note in found.notes] == [True]
    after = ["good", None, "good", None, None, None, "bda"]
    assert classes(session) == after
    session = opened(source)
    assert classes(session) == after
    session.undo_import()
    assert classes(session) == before

    session.import_files([sheet], Reading())
    exported(session, second := tmp_path / "annotations.xlsx")
    edit(second, 1, label="bad")  # The class that the row had at first.
    session.import_files([second], Reading())
    assert classes(session)[1] == "bad"

    exported(session, sheet)
    for row in range(7):
        edit(sheet, row, label=None)
    found = session.import_files([sheet], Reading())
    assert found.cleared == 0 and "no class was removed" in found.notes[0]


def test_the_text_between_stretches_is_not_shown_as_answered(opened, write):
    session = opened(write("a.txt", "nộp 500 đồng do Q trả"), labels=["PER"])
    answer = Answer("edit", 0, (4, 17), [(4, 7), (13, 17)], [Piece(16, 17, "PER")])
    runs = answer_row(session.project, answer)["runs"]
    assert [run for run in runs if run[1] is not None] == [["500", ""], ["do ", ""], ["Q", "PER"]]
    assert "".join(text for text, _ in runs) == "nộp 500 đồng do Q trả"


def test_other_files_correct_rows_or_add_them(opened, write):
    session = opened(write("a.csv", ROWS), classify=True)
    give(session, 5, "good")
    found = session.import_files([write("b.csv", "text,label\ntệ thật,bad\n")], Reading())
    assert (found.documents, classes(session)[5]) == (0, "bad")
    found = session.import_files([write("c.csv", "text,shop\nổn,a\nổn,d\n")], Reading())
    assert (found.documents, session.project.documents[-1].extra) == (1, {"shop": "d"})


def test_taking_back_guesses_restores_the_earlier_ones(opened, write):
    def guesses(name, *span):
        guess = dict(zip(("start", "end", "label", "score"), (*span, 0.9), strict=True))
        return write(name, as_lines([{"text": "Nam ở Huế", "spans": [guess]}]))

    opened(guesses("a.jsonl", 0, 3, "PER"))
    opened(guesses("b.jsonl", 6, 9, "LOC")).undo_import()
    assert opened().project.guesses == {0: [Piece(0, 3, "PER")]}


def test_a_project_is_private_and_tidy(opened, write, tmp_path):
    folder = tmp_path / "p"
    folder.mkdir(mode=0o755)
    opened(write("a.txt", "Nam"))
    (folder / ".scratch-left").mkdir()
    (folder / ".scratch-left" / "upload.txt").write_text("Nam")
    opened()
    modes = {each.name: stat.S_IMODE(each.stat().st_mode) for each in (folder, *folder.iterdir())}
    assert modes == {"p": 0o700, "lock": 0o600, "project.sqlite": 0o600}
    with pytest.raises(fewlabel.InputError, match="cannot write a project here"):
        open_project(tmp_path / "missing" / "p")


def test_a_slow_rule_never_shuts_a_project(opened, write, monkeypatch):
    monkeypatch.setattr(rule_regex, "_SECONDS", 0.05)
    session, slow = opened(write("a.txt", "Nam ở Huế")), "X: [/(a+)+$/]"
    with pytest.raises(fewlabel.InputError, match="too long"):
        session.change_rules([], [slow])
    path = write("b.txt", "a" * 60 + "b")
    session.store.change_rules([], [slow, "X: [Nam]"], given=False)
    with pytest.raises(fewlabel.InputError, match="too long"):
        session.import_files([path], Reading())
    session.store.save_import(list(fewlabel.read(path)), {}, {}, ["X"], [], {})
    assert opened().project.rule_lines() == ["X: [Nam]"]


@pytest.mark.parametrize("tool", ["doccano", "brat"])
def test_texts_that_nobody_opened_are_not_answers(opened, write, tool):
    records = list({each["text"]: each for each in RECORDS if each["spans"]}.values())
    spans = [
        [list(span.values()) for span in each["spans"]] * (k < 30) for k, each in enumerate(records)
    ]
    pairs = [(each["text"], its_spans) for each, its_spans in zip(records, spans, strict=True)]
    if tool == "doccano":
        paths = [
            write(
                "a.jsonl", as_lines({"text": text, "label": its_spans} for text, its_spans in pairs)
            )
        ]
    else:
        paths = [write(f"{k}.txt", text) for k, (text, _) in enumerate(pairs)]
        for k, (text, its_spans) in enumerate(pairs):
            write(f"{k}.ann", "".join(f"T{a}\t{t} {a} {b}\t{text[a:b]}\n" for a, b, t in its_spans))
    found = opened().import_files(paths, Reading())
    assert (found.documents, found.answers) == (len(records), 30)
    assert "nobody seems to have opened" in found.notes[0]


def test_an_export_to_a_full_disk_is_one_error(opened, write, monkeypatch):
    def refuse(_handle):
        raise OSError(errno.ENOSPC, "No space left on device")

    session = opened(write("a.txt", "Nam"))
    monkeypatch.setattr("os.fsync", refuse)
    with pytest.raises(NotSavedError, match="No space"), session.store.scratch() as folder:
        exporting.export(session, Path(folder, "annotations.jsonl"))
    assert {each.name for each in session.store.folder.iterdir()} == {"lock", "project.sqlite"}


def test_two_spellings_of_a_class_are_one_class(opened, write):
    rows = [("a", "LOC"), ("b", "LOC,"), ("c", "<50K"), ("d", ">50K")]
    path = write("a.jsonl", as_lines({"text": text, "label": label} for text, label in rows))
    session = opened(path, classify=True)
    session.add_type("loc.")
    assert list(session.project.types) == ["LOC", "<50K", ">50K"]
    assert classes(session) == ["LOC", "LOC", "<50K", ">50K"]
