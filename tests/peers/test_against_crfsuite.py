import random

import peer_jobs
import pytest
from samples import labels_of, make_sentences, words_of

OURS, THEIRS = "fewlabel.compat.pycrfsuite", "pycrfsuite"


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
def test_random_data_both_ways(in_peers, tmp_path, seed):
    rng, (X, y), (unseen, _) = random.Random(seed), random_items(100, seed), random_items(40, 99)
    params = {
        "c1": rng.choice([0, 0.1, 1]),
        "c2": rng.choice([0.05, 1]),
        "min_freq": rng.choice([0, 0, 2]),
    }
    params |= {f"all_possible_{kind}": rng.random() < 0.5 for kind in ("states", "transitions")}
    paths = str(tmp_path / "ours"), str(tmp_path / "theirs")
    mine = peer_jobs.fit("fewlabel", params, X, y, paths[0])
    other = in_peers(peer_jobs.fit, "sklearn_crfsuite", params, X, y, paths[1])
    assert mine["features"] == other["features"]
    assert 0.999 < mine["loss"] / other["loss"] < 1.00002
    for path in paths:
        a = peer_jobs.apply_model("fewlabel", path, unseen)
        b = in_peers(peer_jobs.apply_model, "sklearn_crfsuite", path, unseen)
        assert a["labels"] == b["labels"]
        assert a["weights"] == pytest.approx(b["weights"], abs=1.1e-6)
        assert a["header"] == b["header"]
        assert a["marginals"] == [pytest.approx(p, abs=2e-6) for p in b["marginals"]]


@pytest.mark.parametrize("algorithm", ["lbfgs", "l2sgd", "ap", "pa", "arow"])
def test_algorithms_have_their_defaults_and_accuracy(in_peers, algorithm):
    defaults = peer_jobs.trainer_defaults(OURS, algorithm)
    assert defaults == in_peers(peer_jobs.trainer_defaults, THEIRS, algorithm)
    task = algorithm, random_items(400, 0), random_items(400, 1)
    mine = peer_jobs.accuracy("fewlabel", *task)
    assert mine > in_peers(peer_jobs.accuracy, "sklearn_crfsuite", *task) - 0.03


def test_the_estimator_takes_their_parameters_in_order(in_peers):
    other = in_peers(peer_jobs.estimator_parameters, "sklearn_crfsuite")
    assert peer_jobs.estimator_parameters("fewlabel")[: len(other)] == other


def test_nltk_trains_and_tags(in_peers, on_our_pycrfsuite, tmp_path):
    task = str(tmp_path), make_sentences(100, 0), words_of(make_sentences(50, 1))
    module, mine = peer_jobs.nltk_tags(*task)
    assert module == OURS
    assert in_peers(peer_jobs.nltk_tags, *task) == (THEIRS, mine)


def test_usaddress_parses_alike_with_its_own_model(in_peers, on_our_pycrfsuite):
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
    module, mine = peer_jobs.parsed_addresses(addresses)
    assert module == OURS
    assert in_peers(peer_jobs.parsed_addresses, addresses) == (THEIRS, mine)
    assert len({label for parsed in mine for _, label in parsed}) > 10
