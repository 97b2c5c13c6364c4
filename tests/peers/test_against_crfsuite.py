import importlib
import inspect
import random
import sys

import pycrfsuite as theirs
import pytest
import sklearn_crfsuite
from samples import labels_of, make_sentences, words_of

import fewlabel
from fewlabel.compat import pycrfsuite as ours


def random_items(count, seed):
    rng, sentences = random.Random(seed), make_sentences(count, seed)
    items = [
        [
            {
                "w": w,
                "upper": w.istitle(),
                "noise": rng.gauss(0, 1),
                "near": {"all": words[t - 1 : t + 2]},
            }
            for t, w in enumerate(words)
        ]
        for words in words_of(sentences)
    ]
    return items, labels_of(sentences)


@pytest.mark.parametrize("seed", range(10))
def test_random_data_both_ways(seed):
    rng, (X, y), (unseen, _) = random.Random(seed), random_items(100, seed), random_items(40, 99)
    params = {
        "c1": rng.choice([0, 0.1, 1]),
        "c2": rng.choice([0.05, 1]),
        "min_freq": rng.choice([0, 0, 2]),
    }
    params |= {f"all_possible_{kind}": rng.random() < 0.5 for kind in ("states", "transitions")}
    mine, other = fewlabel.CRF(**params).fit(X, y), sklearn_crfsuite.CRF(**params).fit(X, y)
    logs = mine.training_log_, other.training_log_
    assert logs[0].featgen_num_features == logs[1].featgen_num_features
    assert 0.999 < logs[0].last_iteration["loss"] / logs[1].last_iteration["loss"] < 1.00002
    for path in (mine.modelfile.name, other.modelfile.name):
        a, b = fewlabel.CRF(model_filename=path), sklearn_crfsuite.CRF(model_filename=path)
        assert a.predict(unseen).tolist() == b.predict(unseen).tolist()
        assert a.state_features_ == pytest.approx(b.state_features_, abs=1.1e-6)
        assert a.tagger_.info().header == b.tagger_.info().header
        for items in unseen:
            assert a.predict_marginals_single(items) == [
                pytest.approx(p, abs=2e-6) for p in b.predict_marginals_single(items)
            ]


@pytest.mark.parametrize("algorithm", ["lbfgs", "l2sgd", "ap", "pa", "arow"])
def test_algorithms_have_their_defaults_and_accuracy(algorithm):
    assert ours.Trainer(algorithm).get_params() == theirs.Trainer(algorithm).get_params()
    train, test = random_items(400, 0), random_items(400, 1)
    scores = [
        module.CRF(algorithm).fit(*train).score(*test) for module in (fewlabel, sklearn_crfsuite)
    ]
    assert scores[0] > scores[1] - 0.03


def test_the_estimator_takes_their_parameters_in_order():
    mine, other = (
        list(inspect.signature(module.CRF).parameters.values())
        for module in (fewlabel, sklearn_crfsuite)
    )
    assert [(p.name, p.default) for p in mine[: len(other)]] == [(p.name, p.default) for p in other]


def imported_with(stand_in, name, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycrfsuite", stand_in)
    monkeypatch.delitem(sys.modules, name, raising=False)
    module = importlib.import_module(name)
    assert module.pycrfsuite is stand_in
    return module


def test_nltk_trains_and_tags(monkeypatch, tmp_path):
    monkeypatch.setattr("nltk.data.path", [str(tmp_path)])  # Where NLTK lets models be kept.
    results = []
    for stand_in in (ours, theirs):
        tagger = imported_with(stand_in, "nltk.tag.crf", monkeypatch).CRFTagger()
        tagger.train(make_sentences(100, 0), str(tmp_path / "m"))
        results.append(tagger.tag_sents(words_of(make_sentences(50, 1))))
    assert results[0] == results[1]


def test_usaddress_parses_alike_with_its_own_model(monkeypatch):
    rng = random.Random(0)
    parts = [
        ["12", "4500", "PO Box 7", "1/2", "Lantern Corp, 9", ""],
        ["N", "South", "W.", ""],
        ["Maple", "5th", "Martin Luther King", "Route 66", "Oak and Elm"],
        ["St.", "Avenue", "Blvd,", ""],
        ["Suite 100", "Apt. 3B", "#4", ""],
        ["Springfield,", "Lake Town", ""],
        ["IL", "New York", "ca", ""],
        ["60601", "12345-6789", ""],
    ]
    addresses = [" ".join(map(rng.choice, parts)) for _ in range(1000)]
    mine, other = (
        list(map(imported_with(each, "usaddress", monkeypatch).parse, addresses))
        for each in (ours, theirs)
    )
    assert mine == other
    assert len({label for parsed in mine for _, label in parsed}) > 10
