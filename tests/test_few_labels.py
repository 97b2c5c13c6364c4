"""Rules, raw text and their terms."""

import json
import pickle
import random
import string

import numpy as np
import pytest
from device_fixtures import on_each_device
from naive import all_paths, probabilities, random_problem
from samples import TEMPLATE, as_columns, labels_of, make_sentences, respell, words_of

import fewlabel
from fewlabel import InputError
from fewlabel.crf.devices import CPU
from fewlabel.crf.expectation import KL, KL_PART, L2, Expectations, Goal
from fewlabel.crf.self_training import SoftLabels

device = on_each_device()
RULES = "PER: ông [<Capital>+]\nLOC: ở [<Capital>+]\n"
RAW, TEST = words_of(make_sentences(400, seed=1)), make_sentences(200, seed=2)


def value_by_enumeration(problem, goals, entropy, weights):
    posteriors = [
        (a, probabilities(all_paths(problem, a, b, None, weights))) for a, b in problem.sequences
    ]
    value = -entropy * sum(p * np.log(p) for _, each in posteriors for p in each.values())
    for goal in goals:
        share = sum(
            p * labels[path[t - first]] * (goal.before is None or goal.before[path[t - first - 1]])
            for tokens, labels in goal.parts
            for first, posterior in posteriors
            for path, p in posterior.items()
            for t in tokens
            if 0 <= t - first < len(path)
        ) / goal.size  # fmt: skip
        target = min(max(share, goal.low), goal.high)
        part = target * np.log(target / share)
        rest = (1 - target) * np.log((1 - target) / (1 - share))
        value += (
            goal.weight * {L2: (share - target) ** 2, KL: part + rest, KL_PART: part}[goal.penalty]
        )
    return value


def assert_gradient(device, problem, term, by_enumeration, rng):
    gradient = device.place(np.zeros_like(problem.weights))
    assert term(device.place(problem.weights), gradient) == pytest.approx(
        by_enumeration(problem.weights), abs=1e-4
    )
    along = rng.normal(size=len(problem.weights)) * (problem.weights != 0)
    above, below = (by_enumeration(problem.weights + step * along) for step in (1e-5, -1e-5))
    assert device.fetch(gradient) @ along == pytest.approx((above - below) / 2e-5, abs=1e-3)


@pytest.mark.parametrize("seed", [2, 3, 9, 10, 16])
@pytest.mark.parametrize("entropy", [0, 0.7])
def test_expectation_and_entropy_by_finite_differences(device, seed, entropy):
    problem, rng = random_problem(seed, forbid=False), np.random.default_rng(seed)
    n_tokens, n_labels = int(problem.batch.bounds[-1]), problem.layout.n_labels
    later = np.setdiff1d(np.arange(n_tokens), problem.batch.bounds)

    def part():
        return np.unique(rng.choice(later, 2)), np.arange(n_labels) == rng.integers(n_labels)

    goals = [
        Goal([part(), part()], 0.9, 0.95, 2, L2),
        Goal([part()], 0.001, 0.999, 1, L2),
        Goal([part()], 0.01, 0.02, 3, KL),
        Goal([part()], 0.6, 0.6, 1, KL_PART),
        Goal([part(), part()], 0.8, 0.9, 2, KL, part()[1]),
        Goal([part()], 0.5, 0.5, 1, L2, ~part()[1]),
    ]
    term = Expectations(
        device.lattice(problem.batch, problem.layout, learns=True),
        goals,
        n_tokens,
        n_labels,
        entropy,
    )
    assert_gradient(
        device, problem, term, lambda w: value_by_enumeration(problem, goals, entropy, w), rng
    )


def test_soft_labels_by_finite_differences(device):
    problem = random_problem(3, forbid=False)
    teacher = -problem.weights

    def cross_entropy(weights):
        pairs = (
            [probabilities(all_paths(problem, *ends, None, w)) for w in (teacher, weights)]
            for ends in problem.sequences
        )
        return -0.5 * sum(
            p * np.log(student[path]) for taught, student in pairs for path, p in taught.items()
        )

    lattice = device.lattice(problem.batch, problem.layout, learns=True)
    term = SoftLabels(lattice, device.place(teacher), device.place(0 * teacher), 0.5)
    assert_gradient(device, problem, term, cross_entropy, np.random.default_rng(0))


@pytest.mark.parametrize("method", ["auto", "ge", "entropy", "self"])
def test_each_method_runs_on_each_device(device, method):
    options = {
        "template": "U:%x[0,0]\nB\n",
        "method": method,
        "max_passes": 2,
        "optimiser": "lbfgs",
    }
    options |= {"rules": RULES + "PER then not 50%: đi\n"} if method in ("auto", "ge") else {}
    few = [[("ông", "O"), ("An", "B-PER"), ("đi", "O")], [("ở", "O"), ("Huế", "B-LOC")]]
    on_device, on_cpu = (
        fewlabel.train(few, unlabelled=RAW[:2], device=name, **options)
        for name in ("cpu" if device is CPU else "cuda", "cpu")
    )
    assert on_device.report["objective"] == pytest.approx(on_cpu.report["objective"], rel=1e-4)
    assert on_device.report["method"] == method


@pytest.mark.parametrize("method", ["auto", "ge"])
def test_rules_alone_give_a_model_that_goes_beyond_them(method):
    model = pickle.loads(pickle.dumps(fewlabel.train(rules=RULES, unlabelled=RAW, method=method)))
    assert model.labels == ["B-LOC", "B-PER", "I-LOC", "I-PER", "O"]
    assert [span[:3] for span in model.extract("gặp Lan và Huế")] == [
        (4, 7, "PER"),
        (11, 14, "LOC"),
    ]
    assert fewlabel.evaluate(model, TEST).f1 > 0.75


def test_rules_with_no_bounds_still_give_whole_spans():
    rules = "PER: An, Bình, Chi, Dũng, Lan\nLOC: Huế, Tây, Đông, Giang\nnot: <lower>, <punct>\n"
    model = fewlabel.train(rules=rules, unlabelled=RAW)
    assert model.tag([["ông", "Lan", "Chi", "ở", "Tây", "Đông"]]) == [
        ["O", "B-PER", "I-PER", "O", "B-LOC", "I-LOC"]
    ]


@pytest.mark.parametrize("scheme", ["iob1", "iob2", "bioes"])
def test_rules_add_to_a_few_labels_in_any_scheme(scheme):
    few = make_sentences(4, seed=3)
    data = words_of(few), [respell(each, scheme) for each in labels_of(few)]
    scores = [
        fewlabel.evaluate(fewlabel.train(*data, scheme=scheme, **more), TEST).f1
        for more in ({}, {"rules": RULES.replace("PER", "per"), "unlabelled": RAW})
    ]
    assert scores[1] > scores[0] + 0.05


def test_a_rules_new_type_survives_labels_that_lack_it(sentences):
    model = fewlabel.train(sentences, rules="THING: [xe]\n", unlabelled=RAW)
    assert [span.label for span in model.extract("ông Lan đi xe")] == ["PER", "THING"]


@pytest.mark.parametrize(
    ("rule", "low", "high"), [("X =30%: <any>", 0.27, 0.33), ("X 60-70% kl: <any>", 0.57, 0.7)]
)
def test_a_rule_on_proportions(rule, low, high):
    model = fewlabel.train(
        rules=rule + "\nnot 1-99%: xe\n", unlabelled=RAW, template="U\nB\n", scheme="plain"
    )
    assert low < np.concatenate(model.marginals(RAW))[:, model.labels.index("X")].mean() < high


def test_a_rule_on_pairs():
    raw = [["a", "b"], ["b", "a"]] * 5
    model = fewlabel.train(rules="P then Q: b\n", unlabelled=raw, template=TEMPLATE, scheme="plain")
    assert model.probability([["a", "b"]], [["P", "Q"]])[0] > 0.7


def test_a_soft_rule_that_matches_nothing_is_reported_and_harms_nothing(caplog):
    plain, padded = (
        fewlabel.train(rules=RULES + more, unlabelled=RAW) for more in ("", "CAT 70%: Garfield\n")
    )
    assert "the rules:3: 'CAT 70%: Garfield' matches nothing" in caplog.text
    assert padded.nbest(RAW[:20], 2) == plain.nbest(RAW[:20], 2)


def test_mallets_files(run, write):
    rows = [
        [(f"w={word}", f"cap={word.istitle()}", label[-3:]) for word, label in each]
        for each in TEST
    ]
    constraints = "w=Lan PER:0.9 LOC:0.05 O:0.05\nw=Chi PER:0.8,1\nw=Huế LOC:1 O:0\n"
    constraints += "cap=False O:0.9,1\nw=none O:1\n"
    arguments = [
        "--unlabelled",
        write("d", as_columns(rows, " ")),
        "--rules",
        write("c", constraints),
    ]
    assert (
        "c:5: 'w=none' matches nothing"
        in run("train", *arguments, "--format", "mallet", "-o", "m").stderr
    )
    assert (
        json.loads(run("eval", "m", "d", "--format", "mallet", "--json").stdout)["accuracy"] > 0.7
    )


def test_raw_text_gives_up_its_labels_in_every_form(write, tmp_path):
    labelled = make_sentences(60, seed=1)
    texts = [" ".join(words) for words in words_of(labelled)]
    records = "".join(json.dumps({"text": text, "spans": [[0, 1, "X"]]}) + "\n" for text in texts)
    forms = [
        words_of(labelled),
        texts,
        write("a.txt", as_columns(labelled, " ")),
        write("b.jsonl", records),
        write("c.txt", "\n\n".join(texts)),
    ]
    found = [fewlabel.train(rules=RULES, unlabelled=form).nbest(RAW[:5], 2) for form in forms]
    assert all(each == found[0] for each in found)


def sentences_of_many_words(count, seed):
    """Each class has its own words and its own company, but nothing in their spelling tells."""
    spelling, rng = random.Random(0), random.Random(seed)
    words = {
        kind: ["".join(spelling.choices(string.ascii_lowercase, k=6)) for _ in range(60)]
        for kind in "ABab"
    }
    kinds = [rng.choices("AB", k=3) for _ in range(count)]
    return [
        [
            row
            for k in each
            for row in ((rng.choice(words[k.lower()]), "O"), (rng.choice(words[k]), f"B-{k}"))
        ]
        for each in kinds
    ]


def test_clusters_are_kept_when_they_help_and_only_then(sentences):
    few, raw, test = (
        sentences_of_many_words(count, seed) for seed, count in enumerate((10, 3000, 100))
    )
    plain = fewlabel.train(few)
    helped = pickle.loads(pickle.dumps(fewlabel.train(few, unlabelled=words_of(raw))))
    assert helped.report["used"] == ["raw text", "clusters"]
    assert fewlabel.evaluate(helped, test).f1 > fewlabel.evaluate(plain, test).f1 + 0.1
    unrelated = fewlabel.train(sentences, unlabelled=words_of(raw))
    assert (
        fewlabel.evaluate(unrelated, TEST).f1
        > fewlabel.evaluate(fewlabel.train(sentences), TEST).f1 - 0.005
    )
    groups = fewlabel.suggest_rules(unlabelled=words_of(raw), count=2)
    assert [each.reason for each in groups] == ["used alike"] * 2 + ["a topic"] * 2


@pytest.mark.parametrize(
    "options",
    [{"method": "entropy"}, {"method": "self"}, {"method": "self", "pseudo_labels": "soft"}],
)
def test_raw_text_sharpens_without_collapse(options):
    few = make_sentences(12, seed=3)
    plain, model = fewlabel.train(few), fewlabel.train(few, unlabelled=RAW, **options)
    sureness = [np.concatenate(each.marginals(RAW)).max(axis=1).mean() for each in (plain, model)]
    assert sureness[1] > sureness[0]
    assert fewlabel.evaluate(model, TEST).f1 > fewlabel.evaluate(plain, TEST).f1 - 0.03


def test_an_interruption_still_gives_a_model():
    model = fewlabel.train(rules=RULES, unlabelled=RAW, watch=lambda progress: True)
    assert (model.report["stopped"], fewlabel.evaluate(model, TEST).f1 > 0.5) == (
        "interrupted",
        True,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": RULES}, "--rules and --unlabelled"),
        ({"rules": "X 70%: Garfield\n", "unlabelled": RAW}, "no rule matches"),
        ({"rules": "vi-legl", "unlabelled": RAW}, "the packs are vi-legal"),
        ({"rules": RULES, "unlabelled": "absent"}, "absent: No such file"),
        ({"data": TEST, "method": "ge"}, "needs --rules"),
        ({"data": TEST, "method": "self"}, "needs --unlabelled"),
        ({"data": TEST, "distil": True}, "needs --encoder"),
    ],
)
def test_missing_inputs(options, message):
    with pytest.raises(InputError, match=message):
        fewlabel.train(**options)


FIELDS = ["author", "title", "journal", "volume", "pages", "date", "editor", "note"]


def references(count, seed):
    rng = random.Random(seed)

    def field(kind):
        words = ["".join(rng.choices(string.ascii_lowercase, k=4)) for _ in range(5)]
        words[rng.randrange(4)] = kind
        return list(zip([*words, "."], [f"B-{kind}", *[f"I-{kind}"] * 5], strict=True))

    return [[row for kind in rng.sample(FIELDS, 3) for row in field(kind)] for _ in range(count)]


def test_rules_alone_do_not_shred_fields():
    rules, raw = "".join(f"{kind}: {kind}\n" for kind in FIELDS), words_of(references(100, 1))
    model = fewlabel.train(rules=rules, unlabelled=raw, preset="fields")
    assert fewlabel.evaluate(model, references(20, 2)).accuracy > 0.5


def test_a_wrong_rule_does_not_spoil_labelled_fields():
    rules, raw = "".join(f"{kind}: {kind}\n" for kind in FIELDS), words_of(references(100, 1))
    rules += 'title 80%: "."\n'
    few, test = references(20, 0), references(50, 2)
    model = fewlabel.train(few, rules=rules, unlabelled=raw, preset="fields")
    assert fewlabel.evaluate(model, test).f1 >= fewlabel.evaluate(fewlabel.train(few), test).f1


def test_a_rule_adds_a_field_and_spoils_no_other():
    def with_link(rows):
        return [*rows, ("doi", "B-link"), ("10", "I-link"), (".", "I-link")]

    few, test = references(20, 0), references(50, 2)
    raw = words_of(
        with_link(rows) if k % 4 == 0 else rows for k, rows in enumerate(references(100, 1))
    )
    rules = 'link: [doi <number> "."]\ntitle 80%: "."\n'
    model = fewlabel.train(few, rules=rules, unlabelled=raw, preset="fields")
    assert fewlabel.evaluate(model, test).f1 >= fewlabel.evaluate(fewlabel.train(few), test).f1
    assert fewlabel.evaluate(model, list(map(with_link, test))).types["link"].f1 > 0.9
