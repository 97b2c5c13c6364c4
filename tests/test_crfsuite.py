"""The drop-ins for python-crfsuite and sklearn-crfsuite, and their model files."""

import collections
import copy
import json
import os
import pickle
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from outputs import GOLDEN
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import fewlabel
from fewlabel import CRF, metrics, scorers
from fewlabel.compat import pycrfsuite
from fewlabel.formats.models import crfsuite_model
from fewlabel.text.strings import as_array

HERE = GOLDEN / "crfsuite"
TRAIN, TEST = (json.loads((HERE / f"{name}.json").read_text()) for name in ("train", "test"))
X, Y = TRAIN["X"], TRAIN["y"]
NAMES = ["l2", "elastic", "allstates", "minfreq2"]


def expected(name):
    return json.loads((HERE / f"{name}.expected.json").read_text())


@pytest.fixture(scope="module")
def fitted():
    return CRF().fit(X, Y)


@pytest.mark.parametrize("name", NAMES)
def test_their_models_tag_alike(name):
    wanted, crf = expected(name), CRF(model_filename=HERE / f"{name}.crfsuite")
    assert (crf.classes_, crf.attributes_) == (wanted["classes"], wanted["attributes"])
    assert crf.predict(TEST["X"]).tolist() == wanted["tags"]
    rows = zip(
        TEST["X"], wanted["tags"], wanted["tags_probability"], wanted["marginals"], strict=True
    )
    for (items, tags, probability, marginals), found in zip(
        rows, crf.predict_marginals(TEST["X"]), strict=True
    ):
        assert crf.tagger_.tag(items) == tags
        assert crf.tagger_.probability(tags) == pytest.approx(probability, abs=3e-6)
        assert crf.tagger_.marginal("O", 0) == pytest.approx(marginals[0]["O"], abs=1e-6)
        assert found == [pytest.approx(each, abs=1e-6) for each in marginals]


@pytest.mark.parametrize("name", NAMES)
def test_training_reaches_their_model(name):
    wanted = expected(name)
    crf = CRF(**wanted["params"]).fit(X, Y)
    assert crf.training_log_.featgen_num_features == wanted["num_generated_features"]
    assert crf.training_log_.last_iteration["loss"] == pytest.approx(wanted["final_loss"], rel=2e-6)
    assert (crf.classes_, crf.attributes_) == (wanted["classes"], wanted["attributes"])
    for kind in ("state_features", "transition_features"):
        weights = {(source, label): weight for source, label, weight in wanted[kind]}
        assert getattr(crf, f"{kind}_") == pytest.approx(weights, abs=2e-3)


@pytest.mark.parametrize("name", NAMES)
def test_the_file_is_written_as_theirs_is(name):
    theirs = (HERE / f"{name}.crfsuite").read_bytes()
    ours = crfsuite_model.to_bytes(crfsuite_model.read(as_array(theirs)))
    names_at = crfsuite_model.HEAD.unpack_from(theirs)[8]
    assert (ours[:60], ours[names_at:]) == (theirs[:60], theirs[names_at:])  # Weights are rounded.


def flatten_item(item, prefix=""):
    if not isinstance(item, dict):
        return [(prefix + name, 1.0) for name in item]
    pairs = []
    for key, value in item.items():
        if isinstance(value, str):
            pairs.append((f"{prefix}{key}:{value}", 1.0))
        elif isinstance(value, dict | list):
            pairs += flatten_item(value, f"{prefix}{key}:")
        else:
            pairs.append((prefix + key, float(np.float32(value))))
    return pairs


NAME = st.text("a:\\北", max_size=3) | st.sampled_from(["x" * 40, "y" * 300, "z" * 70_000])
SCALAR = NAME | st.booleans() | st.integers(-(2**40), 2**40) | st.floats(-1e9, 1e9) | st.lists(NAME)
ITEM = st.dictionaries(
    NAME, st.recursive(SCALAR, lambda inner: st.dictionaries(NAME, inner), max_leaves=6)
)


@given(st.lists(ITEM | st.lists(NAME) | st.text("a北😀"), max_size=20))
def test_items_flatten_as_crfsuites_do(items):
    converted = pycrfsuite.ItemSequence(items)
    assert len(converted) == len(items)
    assert converted.items() == [dict(flatten_item(item)) for item in items]


def test_items_of_every_kind():
    assert [pycrfsuite.ItemSequence(items).items() for items in TEST["X"]] == [
        [pytest.approx(item) for item in items] for items in TEST["X_flat"]
    ]
    item = {
        "a": np.float32(2),
        "b": np.str_("x"),
        "c": b"y",
        "d": {"z"},
        "e": np.True_,
        b"f": np.int64(-3),
    }
    vectors = collections.OrderedDict(v=np.arange(12), w=np.array([0.5]))
    assert pycrfsuite.ItemSequence(iter([item, vectors])).items() == [
        {"a": 2, "b:x": 1, "c:y": 1, "d:z": 1, "e": 1, "f": -3},
        {f"v:{k}": k for k in range(12)} | {"w:0": 0.5},
    ]


def test_arrays_are_never_dropped_for_their_sign():
    points = np.random.default_rng(0).normal(size=(200, 2)) - [0, 3]
    items = [[{"v": x, "negative": -1.0}] for x in points]
    labels = [["PQ"[int(x[0] > 0)]] for x in points]
    crf = CRF().fit(items, labels)
    assert (crf.attributes_, len(crf.state_features_)) == (["v:0", "v:1"], 4)
    assert crf.score(items, labels) > 0.95


@pytest.mark.parametrize(
    "params",
    [{"algorithm": name} for name in ("lbfgs", "l2sgd", "ap", "pa", "arow")]
    + [{"algorithm": "PA", "pa_type": kind, "averaging": False} for kind in (0, 2)],
)
def test_every_algorithm_learns_and_repeats(params):
    one, again, other = (CRF(**params, random_state=seed).fit(X, Y) for seed in (1, 1, 2))
    assert one.score(X, Y) > 0.93
    assert one.state_features_ == again.state_features_ != other.state_features_


@pytest.mark.parametrize(
    ("params", "step"),
    [
        ({"algorithm": "ap"}, 1),
        ({"algorithm": "pa", "pa_type": 0}, 1 / 4),
        ({"algorithm": "pa", "c": 0.1}, 0.1),
        ({"algorithm": "pa", "pa_type": 2}, 1 / 4.5),
        ({"algorithm": "arow", "variance": 2}, 2 / 9),
    ],
)
def test_the_first_step_of_each_online_rule(params, step):
    """Only b is wrong, at a margin of 0. Two of its weights and two transitions make |D|^2 = 4."""
    crf = CRF(**params, max_iterations=1, all_possible_states=True)
    crf.fit([[["a"], [], ["b"]]], [["P", "P", "Q"]])
    assert crf.state_features_ == pytest.approx({("b", "P"): -step, ("b", "Q"): step}, abs=1e-6)
    assert crf.transition_features_ == pytest.approx(
        {("P", "P"): -step, ("P", "Q"): step}, abs=1e-6
    )


def test_scikit_learn_tools():
    assert repr(clone(CRF(c1=0.1))) == "CRF(c1=0.1)"
    search = GridSearchCV(CRF(), {"c2": [0.1, 1e4]}, scoring=scorers.flat_accuracy, cv=2, n_jobs=2)
    assert search.fit(X, Y).best_params_ == {"c2": 0.1}
    assert 0.5 < scorers.sequence_accuracy(search.best_estimator_, X, Y) <= 1
    assert "1.00" in metrics.flat_classification_report(Y, Y, labels=["O"])
    assert metrics.flat_f1_score([["a", "b"]], [["a", "a"]], average="micro") == 0.5
    assert (
        metrics.sequence_accuracy_score(np.array([["a", "b"]] * 2), [["a", "b"], ["a", "a"]]) == 0.5
    )


def test_copies_leave_no_files(fitted, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for twin in (pickle.loads(pickle.dumps(fitted)), copy.deepcopy(fitted)):
        assert twin.predict(X).tolist() == fitted.predict(X).tolist()
    assert not os.listdir(tmp_path)
    assert os.path.getsize(twin.modelfile.name) == fitted.size_
    assert pycrfsuite.Tagger().open(twin.modelfile.name).tag(X[0]) == fitted.predict_single(X[0])
    del twin
    assert not os.listdir(tmp_path)


def test_shapes_of_predictions(fitted):
    assert fitted.predict([[]]).tolist() == [[]]
    assert fitted.predict([X[0], X[0]]).shape == (2, len(X[0]))
    long = X[0] * 100
    assert fitted.predict([long, []] * 40).tolist() == [fitted.predict_single(long), []] * 40
    assert sum(fitted.predict_marginals_single([{"amount": 5e8}])[0].values()) == pytest.approx(1)


def test_threads_share_a_tagger(fitted):
    def ask(items):
        return fitted.tagger_.probability(fitted.tagger_.tag(items))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, X * 5)) == list(map(ask, X * 5))


def test_a_dev_set_is_scored_and_printed(capsys, tmp_path):
    crf = CRF(verbose=True, model_filename=str(tmp_path / "m")).fit(X[:40], Y[:40], X[40:], Y[40:])
    last = crf.training_log_.last_iteration
    assert last["item_accuracy_float"] == CRF(model_filename=tmp_path / "m").score(X[40:], Y[40:])
    assert "Iter 1   time=" in capsys.readouterr().out


def test_trainer_and_its_hooks(tmp_path, capsys):
    class Quiet(pycrfsuite.Trainer):
        def on_iteration(self, log, info):
            losses.append(info["loss"])

    losses, trainer = [], Quiet(params={"c2": "1", "feature.possible_transitions": False})
    for items, labels in zip(X, Y, strict=True):
        trainer.append(pycrfsuite.ItemSequence(items), labels)
    trainer.train(str(tmp_path / "m"))
    assert losses[-1] == pytest.approx(expected("l2")["final_loss"], rel=2e-5)
    assert (trainer.get("c2"), "Number of features: 254" in capsys.readouterr().out) == (1.0, True)
    with pycrfsuite.Tagger().open_inmemory((tmp_path / "m").read_bytes()) as tagger:
        assert [tagger.tag(items) for items in TEST["X"]] == expected("l2")["tags"]
        tagger.dump(tmp_path / "dump")
        assert "(1) O --> O: " in (tmp_path / "dump").read_text()
    with pytest.raises(ValueError, match="not open"):
        tagger.tag(X[0])
    assert CRF(trainer_cls=Quiet).fit(X, Y).predict(TEST["X"]).tolist() == expected("l2")["tags"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda crf: CRF().fit([[]], [[]]), ValueError, "no tokens"),
        (lambda crf: CRF().predict(X), NotFittedError, "call fit"),
        (lambda crf: CRF().fit([{"w": "a"}], ["B-X"]), ValueError, "expected a list of sequences"),
        (lambda crf: CRF().fit(X[:2], [Y[0], ["O"] * 99]), ValueError, "sequence 1 has"),
        (lambda crf: CRF().fit(X, Y[:-1]), ValueError, "y has no sequence 59"),
        (lambda crf: CRF().fit(X, Y, X_dev=X), ValueError, "both or neither"),
        (lambda crf: CRF().fit([[["a"]]], [[1]]), TypeError, "strings"),
        (lambda crf: CRF(algorithm="ap", c1=1).fit(X, Y), ValueError, "no parameter 'c1'"),
        (lambda crf: CRF(algorithm="sgd").fit(X, Y), ValueError, "use one of"),
        (lambda crf: CRF(c2=-1).fit(X, Y), ValueError, "c2 is -1"),
        (
            lambda crf: crf.predict([[], [{}, {"x": float("nan")}]]),
            ValueError,
            "sequence 1, token 1",
        ),
        (lambda crf: crf.predict_single([{"x": None}]), ValueError, "token 0: give a string"),
        (lambda crf: crf.predict_single([{"x": [1.5]}]), ValueError, "NumPy array"),
        (lambda crf: crf.predict_single([{1: "a"}]), ValueError, "not a string"),
        (lambda crf: crf.predict_single([3]), ValueError, "as a dict"),
        (
            lambda crf: crf.tagger_.set(X[0]) or crf.tagger_.marginal("O", 10**6),
            ValueError,
            "position",
        ),
        (
            lambda crf: crf.tagger_.set(X[0]) or crf.tagger_.probability(["CAT"]),
            RuntimeError,
            "CAT",
        ),
        (
            lambda crf: pycrfsuite.Tagger().open(HERE / "test.json"),
            ValueError,
            "not a CRFsuite model",
        ),
        (lambda crf: pycrfsuite.Tagger().open("absent"), OSError, "absent"),
    ],
)
def test_errors(fitted, call, error, message):
    with pytest.raises(error, match=message):
        call(fitted)


def test_crfsuites_data_format(run, write):
    rows = "P\tw=14\\:30\tn:-2.5\nQ\tw=\\:\n\nQ\tw=\\\\\tn:1\n"
    items = [[{"w=14:30": 1, "n": -2.5}, {"w=:": 1}], [{"w=\\": 1, "n": 1}]]
    from_file = fewlabel.train(write("d", rows), format="crfsuite")
    from_dicts = fewlabel.train(items, [["P", "Q"], ["Q"]])
    assert from_file.nbest(items, 4) == from_dicts.nbest(items, 4)
    run("train", "d", "--format", "crfsuite", "-o", "m")
    assert run("tag", "m", "--format", "crfsuite", stdin="\tw=\\:\n").stdout == "\tw=\\:\tQ\n"
    assert "--format crfsuite" in run("tag", "m", "d", ok=False).stderr
    with pytest.raises(ValueError, match=r"bad:2: in 'w=a:b'"):
        fewlabel.train(write("bad", "P\tx\nP\tw=a:b\n"), format="crfsuite")


def test_mallets_data_format(run, write):
    path = write("d", "w=Tobin cap cap x:2.5 B-PER\r\nO\r\n \r\nw=Oslo cap B-LOC \r\n")
    items = [[dict.fromkeys(["w=Tobin", "cap", "x:2.5"], 1), {}], [{"w=Oslo": 1, "cap": 1}]]
    from_dicts = fewlabel.train(items, [["B-PER", "O"], ["B-LOC"]])
    assert fewlabel.train(path, format="mallet").nbest(items, 4) == from_dicts.nbest(items, 4)
    run("train", "d", "--format", "mallet", "-c", "100", "-o", "m")
    assert json.loads(run("eval", "m", "d", "--format", "mallet", "--json").stdout)["accuracy"] == 1
    assert json.loads(run("inspect", "d", "--format", "mallet", "--json").stdout)["tokens"] == 3


def test_a_table_is_refused_with_the_column_to_pass(fitted):
    table = {"id": [1], "tokens": X[:1], "labels": Y[:1]}
    with pytest.raises(fewlabel.InputError, match=r"data\['tokens'\]"):
        fitted.predict(table)
    with pytest.raises(fewlabel.InputError, match=r"data\['labels'\]"):
        CRF().fit(X[:1], table)
