import csv
import io
import json
import pickle
import random
import unicodedata

import numpy as np
import openpyxl
import pytest
from outputs import GOLDEN
from samples import as_lines, make_questions
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import fewlabel
from fewlabel.active.loop import Loop
from fewlabel.active.text_pool import TextSource
from fewlabel.classify import auto, svm
from fewlabel.classify.calibration import USUAL_SHARPNESS, balanced, softmax
from fewlabel.classify.classifier import classifier_of
from fewlabel.classify.features import Featuriser
from fewlabel.classify.scaling import plain_scales
from fewlabel.classify.svm import scores_of, train_svm
from fewlabel.formats.reading import Reading
from fewlabel.formats.texts import read_texts, write_texts
from fewlabel.rules.files import RuleSet, load_rules
from fewlabel.text.strings import as_array
from fewlabel.training.options import TrainOptions

PAIRS, TEST = make_questions(300, seed=0), make_questions(200, seed=1)
FEW = [(text, label if k < 40 else None) for k, (text, label) in enumerate(PAIRS)]
TEXTS = [text for text, _ in TEST]


def noisy_topics(count, seed, shares=(1, 1, 1)):
    rng = random.Random(seed)
    labels = rng.choices("abc", shares, k=count)
    return [
        (
            " ".join(
                f"{label if rng.random() < 0.45 else rng.choice('abc')}{rng.randrange(150)}"[::-1]
                for _ in range(9)
            ).translate(str.maketrans("abc", "xyz")),
            label,
        )
        for label in labels
    ]


@pytest.fixture(scope="module")
def classifier():
    return fewlabel.train_classifier(FEW)


def test_the_svm_is_liblinears():
    texts = [text for text, _ in PAIRS[:120]]
    featuriser, found = Featuriser.learn(texts)
    rng, everything = np.random.default_rng(0), np.arange(120)
    scales = rng.random(len(featuriser.keys), np.float32)
    classes = rng.integers(0, 18, 120)
    costs = rng.random(120, np.float32) + 1
    ours = scores_of(
        found,
        train_svm(found, scales, everything, classes, 18, costs, 0, tolerance=1e-6),
        everything,
    )
    matrix = normalize(
        sparse.csr_array(
            (scales[found.rows].astype(float), found.rows, found.starts.astype(np.int32))
        )
    )
    theirs = LinearSVC(intercept_scaling=0.5, tol=1e-8, max_iter=10**5).fit(
        matrix, classes, sample_weight=costs
    )
    assert ours[:, :18] == pytest.approx(theirs.decision_function(matrix), abs=2e-3)


def test_balancing_gives_the_shares():
    scores = np.random.default_rng(0).normal(size=(500, 3)).astype(np.float32) + np.float32(
        [1, 0, 0]
    )
    assert balanced(scores, np.array([0.2, 0.3, 0.5]), 3).mean(axis=0) == pytest.approx(
        [0.2, 0.3, 0.5], abs=0.01
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "supervised"},
        {"method": "tri", "vote": "first"},
        {"rules": "LOC: 哪里\nhum 80%: 谁\n"},
    ],
)
@pytest.mark.parametrize("classes", [3, 2])
def test_methods_learn_and_survive_a_file(tmp_path, options, classes):
    train, test = (
        [pair for pair, truth in zip(own, truths, strict=True) if classes == 3 or truth[1] != "NUM"]
        for own, truths in ((FEW, PAIRS), (TEST, TEST))
    )
    model = fewlabel.train_classifier(train, **options)
    assert (
        len(model.classes) == classes and fewlabel.evaluate_classifier(model, test).accuracy > 0.9
    )
    model.save(tmp_path / "m")
    assert (
        fewlabel.load(tmp_path / "m").classify(TEXTS)
        == pickle.loads(pickle.dumps(model)).classify(TEXTS)
        == model.classify(TEXTS)
    )
    assert fewlabel.train_classifier(train, threads=1, **options).to_bytes() == model.to_bytes()


def test_rules_alone():
    model = fewlabel.train_classifier(
        [],
        unlabelled=[text for text, _ in PAIRS],
        rules="LOC: 哪里, 地方, 城市\nHUM: 谁, 哪位\nNUM: 多少, 几\n",
    )
    assert fewlabel.evaluate_classifier(model, TEST).accuracy > 0.95


def test_confidence_is_about_right():
    model, test = fewlabel.train_classifier(noisy_topics(400, 0)), noisy_topics(2000, 1)
    found = model.classify([text for text, _ in test])
    right = np.array([each.label == label for each, (_, label) in zip(found, test, strict=True)])
    scores = np.array([each.score for each in found])
    assert 0.5 < right.mean() < 0.95 and scores.mean() == pytest.approx(right.mean(), abs=0.06)
    assert right[scores > np.median(scores)].mean() > right.mean() + 0.05


def test_labels_in_other_shares_than_the_texts_do_no_harm():
    labelled = noisy_topics(300, 0)
    raw = noisy_topics(3000, 1, (16, 1, 1))
    test = noisy_topics(1000, 2, (16, 1, 1))
    plain = fewlabel.train_classifier(labelled, method="supervised")
    taught = fewlabel.train_classifier(labelled, unlabelled=[text for text, _ in raw])
    assert (
        fewlabel.evaluate_classifier(taught, test).accuracy
        >= fewlabel.evaluate_classifier(plain, test).accuracy
    )


def page_scores(loop):
    lattice = loop.model.lattice(loop.pool.batch)
    return lattice.marginals(None)[0][:, : len(loop.model.labels)]


def test_the_page_trains_the_classifiers_svm_from_where_it_was(monkeypatch):
    texts, names = [text for text, _ in PAIRS], sorted({label for _, label in PAIRS})
    classes = np.array([names.index(label) for _, label in PAIRS[:200]], np.int32)
    loop = Loop(TextSource.of(texts, TrainOptions()).pool(names, RuleSet([], [], [])))
    passes, run_pass = [], svm._run_pass
    monkeypatch.setattr(svm, "_run_pass", lambda *given: passes.append(1) or run_pass(*given))
    loop.answer(0, classes)
    loop.learn()
    cold = len(passes)
    loop.learn()
    assert len(passes) - cold <= cold / 2

    classes[7] = (classes[7] + 1) % len(names)
    loop.answer(0, classes)
    loop.answer(0, np.full(5, loop.unknown, np.int32))
    loop.learn()
    featuriser, features = Featuriser.learn(texts)
    scales = plain_scales(features, featuriser.kinds)
    model = auto.supervised_svm(features, scales, np.arange(5, 200), classes[5:], len(names), 0)
    scores = scores_of(features, model, np.arange(len(texts)))[:, : len(names)]
    assert page_scores(loop) == pytest.approx(softmax(USUAL_SHARPNESS * scores), abs=0.05)


def test_one_exception_does_not_silence_a_rule_on_the_page():
    texts = ["where is it", "who is he", "zebra one", "zebra two", "who is zebra", "zebra one too"]
    pool = TextSource.of(texts, TrainOptions()).pool(["HUM", "LOC"], load_rules("LOC: zebra\n"))
    loop = Loop(pool)
    loop.answer(1, np.array([0, 0], np.int32))
    loop.learn()
    assert page_scores(loop)[3].argmax() == 1


def test_harmful_guesses_are_left_out(monkeypatch):
    teacher_scores = auto.Learner._teacher_scores
    monkeypatch.setattr(
        auto.Learner, "_teacher_scores", lambda *given: np.roll(teacher_scores(*given), 1, axis=1)
    )
    model = fewlabel.train_classifier(FEW)
    assert model.report["fell_back"] and fewlabel.evaluate_classifier(model, TEST).accuracy > 0.9


def test_any_language_and_spelling():
    pairs = [
        ("Hòa Bình ở đâu?", "LOC"),
        ("Chợ nằm ở đâu?", "LOC"),
        ("Ai là thủ phạm?", "HUM"),
        ("Ai đã gọi?", "HUM"),
        ("How many cats?", "NUM"),
        ("How many days?", "NUM"),
    ]
    model = fewlabel.train_classifier(pairs)
    assert model.predict(["Huế ở đâu", "Ai viết thư", "how many dogs"]) == ["LOC", "HUM", "NUM"]
    assert model.classify([unicodedata.normalize("NFD", "Hoà Bình ở đâu？")]) == model.classify(
        ["Hòa Bình ở đâu?"]
    )
    odd = model.classify(["", " ", "？", "\ud800 北\0", "😀", "x" * 10**6])
    assert all(1 / 3 <= each.score < 0.9 for each in odd) and model.predict([]) == []


def test_a_lone_example_a_lone_class_and_empty_texts(caplog):
    model = fewlabel.train_classifier(
        [*FEW, ("为什么天是蓝的", "DES"), ("", "LOC"), ("黄河在哪儿", "loc")]
    )
    assert model.classes == ["DES", "HUM", "LOC", "NUM"] and model.predict(["为什么天是蓝的"]) == [
        "DES"
    ]
    assert all(
        part in caplog.text
        for part in ("'DES' has only this text", "class but no text", "'loc' is read as 'LOC'")
    )
    assert "DES" in fewlabel.train_classifier([*FEW, ("为什么", "DES")], method="tri").classes
    for data, message in (
        ([("a", "X"), ("b", "X"), "c"], "only the class 'X'"),
        (["a"], "no text with a class"),
        ([("?", "X"), ("!", "Y")], "no words"),
        ([("a", ["X", "Y"])], "one class"),
    ):
        with pytest.raises(fewlabel.InputError, match=message):
            fewlabel.train_classifier(data)


@pytest.mark.parametrize(
    "twin", ["LOC,", '"LOC"', "LOC;", "ＬＯＣ：", "LOC\u200b", "\ufeffLOC", "L\u00adOC", "L\u041eC"]
)
def test_a_stray_mark_makes_no_new_class(twin, caplog):
    rows = [*FEW[:40], ("西湖在哪里", twin)]
    model = fewlabel.train_classifier(rows)
    assert model.classes == sorted({label for _, label in FEW[:40]})
    assert "is read as 'LOC'" in caplog.text
    assert list(fewlabel.evaluate_classifier(model, rows).classes) == model.classes


def test_rules_and_invisible_cells_make_no_new_class():
    rows = [*FEW, ("西湖在哪里", "\u200b")]
    model = fewlabel.train_classifier(rows, rules='"ＬＯＣ.": zebra\nNEW: okapi\nnew: tapir\n')
    assert model.classes == sorted({"NEW", *(label for _, label in FEW[:40])})
    assert model.predict(["zebra", "tapir"]) == ["LOC", "NEW"]


@pytest.mark.parametrize(
    ("names", "warns"),
    [
        (["-1", "1"], False),
        ([".5", "5"], False),
        (["<=50K", ">50K"], False),
        (["A", "A+", "A-"], True),
        (["LOC", "LOC?"], True),
    ],
)
def test_signs_keep_classes_apart(names, warns, caplog):
    rows = [(f"word{k}", name) for k, name in enumerate(names)] * 2
    assert fewlabel.train_classifier(rows).classes == names
    assert ("differ only in punctuation" in caplog.text) == warns


ROWS = [
    ('"Hamlet" is by whom?', "HUM"),
    ("Where is Huế, then?", "LOC"),
    ("黄河在哪里", None),
    ("Who; and why?", "HUM"),
    ("Where to?", "LOC"),
]


def table(rows, delimiter=","):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows(rows)
    return out.getvalue()


def workbook(rows):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(out)
    return out.getvalue()


FILES = {
    "a.jsonl": as_lines({"text": text, "label": label} for text, label in ROWS),
    "doccano.jsonl": "\ufeff"
    + as_lines({"data": text, "label": [label] if label else []} for text, label in ROWS),
    "studio.json": json.dumps(
        [
            {
                "data": {"text": text},
                "annotations": [{"result": [{"type": "choices", "value": {"choices": [label]}}]}]
                * bool(label),
            }
            for text, label in ROWS
        ]
    ),
    "a.csv": table([("text", "label"), *ROWS]),
    "titled.csv": "\ufeff"
    + table(
        [("My questions",), (), (" Label ", "QUESTION"), *(row[::-1] for row in ROWS), ("", "")],
        ";",
    ),
    "bare.csv": table(ROWS),
    "bare.tsv": "".join(f"{label or ''}\t{text}\r\n" for text, label in ROWS),
    "bare.txt": "".join(f"{text}\t{label or ''}\n" for text, label in ROWS),
    "quoted.tsv": table([("câu hỏi", "nhãn"), *ROWS], "\t").encode("utf-16"),
    "a.xlsx": workbook(
        [("问题分类",), ("序号", "问题", "类别"), *((k, *row) for k, row in enumerate(ROWS))]
    ),
    "a.label": "".join(f"{label}:other {text}\n" if label else f"{text}\n" for text, label in ROWS),
}


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them(write, name):
    assert [text[:2] for text in read_texts([write(name, FILES[name])], Reading())] == ROWS


def test_a_legend_on_another_sheet(write, caplog):
    book, out = openpyxl.load_workbook(io.BytesIO(FILES["a.xlsx"])), io.BytesIO()
    for row in (("类别", "含义"), ("LOC", "地点"), ("HUM", "人物")):
        (book["说明"] if "说明" in book else book.create_sheet("说明", 0)).append(row)
    book.save(out)
    assert [text[:2] for text in read_texts([write("a.xlsx", out.getvalue())], Reading())] == ROWS
    assert "'说明'" in caplog.text


def test_corrected_predictions_teach_only_what_was_checked(classifier, write, tmp_path, caplog):
    texts = read_texts([write("a.csv", table([("text", "label"), *FEW]))], Reading())
    write_texts(classifier.records(texts), tmp_path / "out.xlsx")
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert [cell.value for cell in book.active[1]] == ["id", "text", "label", "score", "given"]
    book.active["E100"], book.active["C101"], book.active["D101"] = "A", "B", None
    book.save(tmp_path / "out.xlsx")
    model = fewlabel.train_classifier(tmp_path / "out.xlsx")
    assert (
        model.report["labelled"] == 42
        and model.classes[:2] == ["A", "B"]
        and "guess" in caplog.text
    )


def test_a_cell_that_reads_like_a_header_is_data(write):
    rows = [("how so", "question"), ("it is so", "statement"), ("why not", "question")]
    typed = [("content", "type", "label"), *((text, "text", label) for text, label in rows)]
    for content in (
        rows,
        typed,
        [("Question",), *typed[:2], *((text, "image", label) for text, label in rows[1:])],
    ):
        assert [
            text[:2] for text in read_texts([write("a.csv", table(content))], Reading())
        ] == rows
    with pytest.raises(fewlabel.InputError, match=r"a.tsv:4: .*opening quote"):
        list(
            read_texts([write("a.tsv", 'text\tlabel\n"Hello\tA\nfoo\tB\nit is 5"\tA\n')], Reading())
        )


def test_unclear_files_name_the_cause(write):
    with pytest.raises(fewlabel.InputError, match=r"a.csv:1: .*--text-column"):
        fewlabel.train_classifier(write("a.csv", table([("Q", "Kind"), *ROWS])))
    with pytest.raises(fewlabel.InputError, match=r"--label-column \(there are: 'Kind'\)"):
        fewlabel.train_classifier(write("a.csv", table([("text", "Kind"), *ROWS])))
    model = fewlabel.train_classifier(
        write("a.csv", table([("Q", "Kind"), *ROWS])), text_column="q", label_column="kind"
    )
    assert model.classes == ["HUM", "LOC"]


def test_commands(run, write, tmp_path, model):
    write("a.xlsx", workbook([("text", "label", "note"), *((*pair, "@SUM(A1)") for pair in FEW)]))
    write(
        "gold.jsonl",
        as_lines({"text": text, "label": label} for text, label in [*TEST, ("为什么", "DES")]),
    )
    assert (
        json.loads(run("classify", "train", "a.xlsx", "-o", "m", "--json").stdout)["unlabelled"]
        == 260
    )
    found = json.loads(run("classify", "predict", "m", stdin="西湖在哪里\n").stdout)
    assert found["label"] == "LOC" and 0.5 < found["score"] <= 1
    run("classify", "predict", "m", "a.xlsx", "-o", "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").open(encoding="utf-8-sig")))
    assert (
        [row["text"] for row in rows] == [text for text, _ in FEW]
        and rows[-1]["label"] == PAIRS[-1][1]
        and rows[0]["note"] == "'@SUM(A1)"
    )
    done = run("classify", "eval", "m", "gold.jsonl", "--json")
    scores = json.loads(done.stdout)
    assert (
        list(scores["classes"]) == ["DES", "HUM", "LOC", "NUM"] and "gold.jsonl:201" in done.stderr
    )
    assert scores["accuracy"] == np.trace(scores["confusion"]) / 201
    assert scores["macro_f1"] == pytest.approx(
        np.mean([each["f1"] for each in scores["classes"].values()])
    )
    assert "gold \\ predicted" in run("classify", "eval", "m", "gold.jsonl").stdout
    assert "HUM, LOC, NUM" in run("inspect", "m").stdout
    model.save(tmp_path / "tagger")
    assert "not a classifier" in run("classify", "predict", "tagger", ok=False).stderr
    assert "fewlabel classify" in run("extract", "m", ok=False).stderr


def test_a_classifier_of_format_1_gives_what_it_gave():
    model = fewlabel.load(GOLDEN / "classifier-1.model")
    assert model.classify(["西湖在哪里", "Who wrote it?"]) == [
        ("LOC", pytest.approx(0.9926, abs=1e-3)),
        ("LOC", pytest.approx(0.5085, abs=1e-3)),
    ]


def test_a_changed_byte_never_crashes():
    whole, rng, refused = (GOLDEN / "classifier-1.model").read_bytes(), random.Random(0), 0
    for _ in range(1500):
        data = as_array(whole)
        data[rng.randrange(rng.choice([1000, len(data)]))] = rng.choice(b"\0\xff\x7f19")
        try:
            model = classifier_of(data, "m")
            (found,) = model.classify(["谁 在 哪里 who"])
            assert found.label in model.classes and 0 <= found.score <= 1
        except fewlabel.InputError:
            refused += 1
    assert 100 < refused < 1400
