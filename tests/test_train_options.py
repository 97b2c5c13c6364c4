"""Every option of `train` changes the model, whatever else is given, or is refused."""

import inspect
import itertools

import pytest
from samples import TEMPLATE, as_documents, make_sentences, words_of

import fewlabel
from fewlabel import InputError
from fewlabel.runtime.options import declared_options
from fewlabel.training.options import TrainOptions

LABELLED, RAW = make_sentences(8, seed=3), words_of(make_sentences(12, seed=1))
RULES = "PER: ông [<Capital>+]\nLOC: ở [<Capital>+]\n"
# The inputs of a run. Each pair of options is tried on each of these.
INPUTS = {
    "labels": {"data": LABELLED},
    "labels and raw text": {"data": LABELLED, "unlabelled": RAW},
    "labels and rules": {"data": LABELLED, "rules": RULES + "LOC 70%: Huế\n", "unlabelled": RAW},
    "rules alone": {"rules": RULES, "unlabelled": RAW},
}
VALUES = {
    "method": "ge",
    "raw_limit": 40,
    "penalty": "kl",
    "pseudo_labels": "soft",
    "template": TEMPLATE,
    "preset": "chinese",
    "c": 0.3,
    "l1": 0.05,
    "margin": 2.0,
    "min_count": 2,
    "weights": "observed",
    "split": "paragraphs",
    "scheme": "plain",
    "init": "a model",
    "dev": make_sentences(4, seed=9),
    "max_passes": 1,
    "tolerance": 1e6,
    "optimiser": "lbfgs",
    "distil": True,
    "patience": 1,
    "label_column": "1",
    "text_column": "body",
    "offsets": "utf16",
    "label_map": "names.json",
}
# Each of these only says when to stop, so whichever comes first hides the others.
STOPS = {"max_passes", "tolerance", "dev", "patience"}
TESTED_ELSEWHERE = {
    *("rules", "unlabelled"),  # They are among INPUTS.
    *("encoder", "device", "scheduler"),  # They need PyTorch or a cluster.
    *("threads", "seed"),  # The first must change nothing, and the second need not.
    *("format", "encoding", "partial"),  # They describe the data.
}


@pytest.fixture(scope="module")
def outcome():
    """Train with some of VALUES. Gives what the model has learned, or None if they are refused."""
    values = VALUES | {
        "init": fewlabel.train(make_sentences(8, seed=7), template=TEMPLATE + "U:x\n")
    }
    known = {}

    def train(inputs, *names):
        if (key := (inputs, frozenset(names))) not in known:
            options = {"max_passes": 12} | INPUTS[inputs] | {name: values[name] for name in names}
            try:
                model = fewlabel.train(**options)
            except InputError:
                known[key] = None
            else:
                own = model.parameters
                facts = own.scheme.name, own.tokeniser, model.report.get("dev_pass")
                known[key] = own.weights.tobytes(), model.labels, facts
        return known[key]

    return train


def test_the_table_has_every_option():
    assert {*VALUES, *TESTED_ELSEWHERE} == set(declared_options(TrainOptions))


@pytest.mark.parametrize("inputs", INPUTS)
def test_each_option_of_a_pair_acts_or_is_refused(outcome, inputs):
    ignored = [
        (name, f"with {other}")
        for name, other in itertools.permutations(VALUES, 2)
        if not {name, other} <= STOPS
        and (inputs, name, other) != ("rules alone", "optimiser", "method")  # It is L-BFGS anyway.
        and (both := outcome(inputs, name, other)) is not None
        and both == outcome(inputs, other)
    ]
    ignored += [name for name in VALUES if outcome(inputs, name) == outcome(inputs)]
    assert ignored == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": RULES, "unlabelled": RAW, "weights": "observed"}, "--weights observed"),
        ({"rules": RULES, "unlabelled": RAW, "raw_limit": 0}, "--raw-limit 0"),
        ({"rules": RULES, "unlabelled": RAW, "margin": 1}, "--margin needs labelled"),
        ({"data": LABELLED, "unlabelled": RAW, "method": "self", "raw_limit": 0}, "--raw-limit"),
        ({"data": LABELLED, "unlabelled": RAW, "method": "entropy", "raw_limit": 1}, "--raw-limit"),
        ({"data": LABELLED, "raw_limit": 9}, "--raw-limit needs --unlabelled"),
        ({"data": LABELLED, "patience": 9}, "--patience needs --dev"),
        ({"data": LABELLED, "rules": RULES, "penalty": "l2"}, "Mallet's constraints"),
        ({"data": LABELLED, "seed": 1.5}, "seed is 1.5; give a whole number"),
        ({"data": LABELLED, "l1": "much"}, "l1 is 'much'; give a number"),
    ],
)
def test_a_refusal_names_the_option(options, message):
    with pytest.raises(InputError, match=message):
        fewlabel.train(**options)


def test_with_labels_a_raw_limit_of_zero_leaves_the_rules():
    model = fewlabel.train(LABELLED, rules=RULES, unlabelled=RAW, raw_limit=0)
    assert "rules" in model.report["used"] and "raw text" not in model.report["used"]


def test_an_input_that_the_method_does_not_use_is_named(caplog):
    fewlabel.train(LABELLED, rules=RULES, unlabelled=RAW, method="supervised")
    assert "does not use the rules" in caplog.text and "not use the unlabelled" in caplog.text


def test_inputs_may_be_generators():
    documents = as_documents(LABELLED)
    listed, generated = (
        fewlabel.train(form(documents), unlabelled=form(RAW), dev=form(documents), offsets="lf")
        for form in (list, iter)
    )
    assert listed.nbest(RAW, 2) == generated.nbest(RAW, 2)


def test_the_function_shows_each_option_as_a_keyword():
    parameters = inspect.signature(fewlabel.train).parameters
    assert list(parameters) == ["data", "labels", *declared_options(TrainOptions), "watch"]
    positional = [name for name, each in parameters.items() if each.kind != each.KEYWORD_ONLY]
    assert positional == ["data", "labels"] and parameters["offsets"].default == "auto"
    assert parameters["c"].annotation == float | None and parameters["patience"].default == 5
