import itertools
import math
import pickle
import random

import numpy as np
import pytest
from samples import TEMPLATE, labels_of, make_sentences, respell, words_of

import fewlabel
from fewlabel import InputError, TooBigError
from fewlabel.crf import ascent
from fewlabel.features.template import preset_text
from fewlabel.lattice.layout import nonzero_cells
from fewlabel.runtime import memory


def train(data, **options):
    return fewlabel.train(data, **{"template": TEMPLATE} | options)


def objective(model, sentences, c=1.0, l1=0.0):
    weights = model.parameters.weights.astype(float)
    loss = -sum(model.log_probability(words_of(sentences), labels_of(sentences)))
    return loss + weights @ weights / (2 * c) + l1 * np.abs(weights).sum()


def hide(sentences, share):
    rng = random.Random(0)
    vague = ["?", "?", "{}|O"]
    return [
        [
            (word, rng.choice(vague).format(label) if rng.random() < share else label)
            for word, label in rows
        ]
        for rows in sentences
    ]


@pytest.mark.parametrize("weights", ["dense", "observed"])
@pytest.mark.parametrize("hidden", [0, 0.4])
@pytest.mark.parametrize(("c", "l1"), [(0.05, 0), (1, 0), (100, 0), (5, 0.2), (math.inf, 0.5)])
def test_default_stopping_is_near_the_optimum(sentences, c, l1, hidden, weights):
    data, options = hide(sentences, hidden), {"c": c, "l1": l1, "weights": weights}
    model = train(data, **options)
    assert "duality gap" in model.report["stopped"]
    assert model.report["objective"] == pytest.approx(objective(model, data, c, l1), rel=1e-4)
    finished = train(data, **options, init=model, optimiser="lbfgs", tolerance=1e-7)
    assert finished.report["objective"] == pytest.approx(model.report["objective"], rel=1e-3)


def test_the_optimum_is_that_of_the_stated_objective():
    """One feature and two labels, 3 to 1: w solves 4 sigmoid(2 w) - 3 + w / C = 0."""
    data = [[("a", label)] for label in "PPPQ"]
    for optimiser in ("auto", "lbfgs"):
        model = train(data, template="U\n", c=2, tolerance=1e-9, optimiser=optimiser)
        p = float(model.marginals([["a"]])[0][0, 0])
        assert 4 * p - 3 + math.log(p / (1 - p)) / 2 / 2 == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("template", ["B\n", "U:%x[0,0]\n", TEMPLATE + "B1:%x[0,0]\nB\n"])
@pytest.mark.parametrize("weights", ["dense", "observed"])
def test_transitions_alone_absent_or_on_words(sentences, template, weights):
    model = train(sentences, template=template, weights=weights)
    finished = train(
        sentences, template=template, weights=weights, optimiser="lbfgs", tolerance=1e-7
    )
    assert objective(model, sentences) == pytest.approx(finished.report["objective"], rel=1e-3)
    transitions, _ = nonzero_cells(model.parameters.layout.edges, model.parameters.weights)
    assert bool(len(transitions)) == ("B" in template)


def test_the_margin_is_added_to_wrong_labels():
    """One token of P against Q: w solves sigmoid(margin - 2 w) = w / C."""
    for optimiser in ("auto", "lbfgs"):
        data = [[("a", "P")], [("b", "Q")]]
        model = train(data, template="U%x[0,0]\n", margin=1.5, tolerance=1e-9, optimiser=optimiser)
        p = float(model.marginals([["a"]])[0][0, 0])
        w = math.log(p / (1 - p)) / 2
        assert 1 / (1 + math.exp(2 * w - 1.5)) == pytest.approx(w, abs=1e-3)


def test_one_long_sequence_reaches_the_optimum():
    data = [list(itertools.chain(*make_sentences(300, seed=2)))]
    finished = train(data, optimiser="lbfgs", tolerance=1e-6)
    assert train(data).report["objective"] == pytest.approx(finished.report["objective"], rel=1e-3)


def test_lbfgs_finishes_when_ascent_fails(sentences, model, monkeypatch):
    monkeypatch.setattr(ascent, "_STEP_FACTOR", 1e4)
    rescued = train(sentences)
    assert "duality gap" not in rescued.report["stopped"]
    assert rescued.report["objective"] == pytest.approx(model.report["objective"], rel=1e-3)


def test_l1_drops_features(sentences, model):
    sparse = train(sentences, c=math.inf, l1=1)
    assert len(sparse.parameters.nodes) < len(model.parameters.nodes) / 4
    assert fewlabel.evaluate(sparse, make_sentences(50, seed=9)).accuracy > 0.8


def test_rare_features_are_cut_and_unseen_pairs_have_no_weight():
    data = [[("a", "P"), ("a", "P"), ("b", "Q"), ("b", "P"), ("c", "Q")]]
    report = train(data, template="U:%x[0,0]\n", min_count=2, weights="observed").report
    assert (report["features"], report["weights"]) == (2, 3)


def test_hundreds_of_labels_with_observed_weights():
    rng = random.Random(0)
    kinds = [[rng.randrange(300) for _ in range(10)] for _ in range(900)]
    data = [[(f"{k}/{rng.randrange(2)}", f"T{k}") for k in each] for each in kinds]
    model = train(data, weights="observed", c=10)
    layout = model.parameters.layout
    assert layout.nodes.dense_rows < layout.nodes.n_rows
    assert fewlabel.evaluate(model, data).accuracy > 0.99
    finished = train(data, weights="observed", c=10, init=model, optimiser="lbfgs", max_passes=15)
    assert finished.report["objective"] == pytest.approx(model.report["objective"], rel=1e-3)


@pytest.mark.parametrize("optimiser", ["auto", "lbfgs"])
def test_threads_do_not_change_the_model(optimiser):
    data = make_sentences(1500, seed=4)
    one, three = (pickle.dumps(train(data, threads=n, optimiser=optimiser)) for n in (1, 3))
    assert one == three
    assert (one == pickle.dumps(train(data, seed=1, optimiser=optimiser))) == (optimiser == "lbfgs")


@pytest.mark.parametrize("extra", ["", "B1:%x[0,0]\n"])
@pytest.mark.parametrize("weights", ["dense", "observed"])
def test_warm_start_with_new_labels_and_words(sentences, extra, weights):
    options = {"template": TEMPLATE + extra, "weights": weights}
    old = train(sentences, **options)
    more = [[("Luật", "B-LAW"), ("Đất", "I-LAW")], *sentences]
    copied = train(more, **options, init=old, max_passes=0)
    without_law = [[{"B-LAW", "I-LAW"}] * len(rows) for rows in sentences]
    assert copied.tag(words_of(sentences), excluded=without_law) == old.tag(words_of(sentences))
    warm, cold = train(more, **options, init=old), train(more, **options)
    assert warm.report["objective"] == pytest.approx(cold.report["objective"], rel=1e-3)
    new_words = [[("Luật", "O"), ("Đất", "B-LOC")], *sentences]
    warm, cold = train(new_words, **options, init=old), train(new_words, **options)
    assert warm.report["passes"] < cold.report["passes"]


def test_init_brings_its_template_and_penalty(sentences):
    old = train(sentences, c=3)
    new = fewlabel.train(sentences, init=old)
    assert new.report["objective"] == pytest.approx(old.report["objective"], rel=1e-3)


def test_early_stopping_keeps_the_best_pass(sentences):
    dev = make_sentences(60, seed=5)
    model = train(sentences, c=1000, dev=dev, patience=2)
    assert "early stopping" in model.report["stopped"]
    assert model.report["dev_pass"] < model.report["passes"]
    assert fewlabel.evaluate(model, dev).f1 == pytest.approx(model.report["dev_score"])
    assert model.report["objective"] == pytest.approx(objective(model, sentences, 1000), rel=1e-4)


def test_other_reasons_to_stop(sentences):
    assert train(sentences, max_passes=2).report["stopped"] == "reached the limit on passes"
    report = train(sentences, watch=lambda progress: progress.passes == 3).report
    assert (report["stopped"], report["passes"]) == ("interrupted", 3)


def test_partial_labels_only_under_a_scheme_or_when_asked():
    data = [[("a", "N"), ("b", "V"), ("c", "?"), ("d", "N|V")]]
    assert train(data).labels == ["?", "N", "N|V", "V"]
    assert train(data, partial=True).labels == ["N", "V"]
    assert train([[("a", "B-X"), ("b", "?"), ("c", "O|B-Y")]]).labels == ["B-X", "B-Y", "O"]


def test_unknown_labels_add_nothing(sentences, model):
    unknown = [[(word, "?") for word, _ in rows] for rows in sentences[:50]]
    found = train(sentences + unknown).report["objective"]
    assert found == pytest.approx(model.report["objective"], rel=1e-3)


@pytest.mark.parametrize("scheme", ["iob1", "iob2", "bioes", "bilou", "bmes"])
def test_presets_give_no_illegal_labels(sentences, scheme):
    model = fewlabel.train(
        words_of(sentences), [respell(each, scheme) for each in labels_of(sentences)]
    )
    rng, words = random.Random(0), list(itertools.chain(*words_of(sentences)))
    for labellings in model.nbest([rng.choices(words, k=k % 6 + 1) for k in range(60)], 20):
        for labels, _ in labellings:
            opened = ["O" if x == "O" else "BI"[x[0] in "IMEL"] + x[1:] for x in labels]
            assert respell(opened, scheme) == labels


def test_a_named_scheme_constrains_a_template():
    data = [[("a", "B-X"), ("b", "I-X")], [("c", "O")]] * 50
    assert train(data, template="U:%x[0,0]\nB\n").tag([["c", "b"]]) == [["O", "I-X"]]
    assert train(data, template="U:%x[0,0]\nB\n", scheme="iob2").tag([["c", "b"]]) != [["O", "I-X"]]


def test_illegal_gold_is_mended_and_reported(caplog):
    model = fewlabel.train([[("a", "B-X"), ("b", "I-X")]] * 3 + [[("c", "O"), ("d", "I-Y")]])
    assert model.labels == ["B-X", "B-Y", "I-X", "O"]
    assert "sequence 3, token 1: 'I-Y' is not legal IOB2" in caplog.text


@pytest.mark.parametrize(
    ("data", "preset"),
    [
        ([[("Anna", "B-PER"), ("left", "O")]], "default"),
        (make_sentences(20, seed=0), "vietnamese"),
        ([[("北", "B-LOC"), ("京", "I-LOC"), ("好", "O")]], "chinese"),
        (
            [
                [
                    ("An", "B-a"),
                    ("Le", "I-a"),
                    (".", "I-a"),
                    ("On", "B-t"),
                    ("it", "I-t"),
                    (".", "I-t"),
                ]
            ],
            "fields",
        ),
    ],
)
def test_a_printed_preset_is_the_one_chosen(data, preset):
    model = fewlabel.train(data)
    again = train(data, template=preset_text(preset), c=model.report["c"], margin=1, scheme="iob2")
    assert (model.report["preset"], model.report["objective"]) == (
        preset,
        again.report["objective"],
    )


@pytest.mark.parametrize("scale", [1, 5e8])
def test_real_valued_features(scale):
    points = np.random.default_rng(0).normal(size=(300, 3))
    rows = [[(x[0] * scale, x[1:], "PQ"[int(x[0] > x[2])])] for x in points]
    model = train(rows[:200], template="Ua%x[0,0|number]\nUb%x[0,1|vector:2]\n", c=10)
    assert fewlabel.evaluate(model, rows[200:]).accuracy > 0.95
    np.testing.assert_allclose(model.marginals([[(5e8, [0, 0])]])[0].sum(axis=1), 1, atol=1e-6)


def test_too_big_a_job_is_refused_by_name_and_size(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 8e9)
    data = [
        [(f"w{k}", f"T{k % 200}") for k in range(first, first + 20)]
        for first in range(0, 60_000, 20)
    ]
    with pytest.raises(
        TooBigError, match=r"template:2: .*'B01:%x\[0,0\]'.* need [\d,.]+ GB.*observed"
    ):
        train(data, template="U:%x[0,0]\nB01:%x[0,0]\n")


def test_degenerate_data():
    assert fewlabel.train([[("a", "O")], []]).tag([["b", "c"], []]) == [["O", "O"], []]
    assert train([[("a", "P"), ("b", "Q")]], min_count=9).tag([["a", "b"]]) == [["P", "Q"]]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([[]], [[]]), {}, "no tokens"),
        (([],), {}, "no tokens"),
        ((["a"], ["B-X"]), {}, "expected a list of sequences"),
        (([["a"], ["b"]], [["O"], ["O", "O"]]), {}, "sequence 1 has 1 token but 2 labels"),
        (([["a"], ["b"]], [["O"]]), {}, "2 sequences of tokens but 1"),
        (([["a"]], [[1]]), {}, "sequence 0, token 0: the label is a int"),
        (([[(3, "O")]],), {}, "sequence 0, token 0: the cell in column 0 is a int"),
        (([["a", "b"]],), {}, "no label"),
        (([[("a", "?")]],), {"partial": True}, "no label"),
        (
            ([[("a", "O"), ("b", "I-X"), ("c", "?")], [("d", "B-X")]],),
            {"scheme": "iob2"},
            "no legal IOB2",
        ),
        (([[(str(k), str(k)) for k in range(3000)]],), {}, "3,000 different labels"),
        (([[("a", "O")]],), {"c": 0}, "c is 0"),
        (([[("a", "O")]],), {"l1": math.nan}, "l1 is nan"),
        (([[("a", "O")]],), {"preset": "best"}, "use one of"),
        (([[("a", "O")]],), {"preset": "default", "template": TEMPLATE}, "give one of them"),
    ],
)
def test_bad_arguments(arguments, options, message):
    with pytest.raises(InputError, match=message):
        fewlabel.train(*arguments, **options)
