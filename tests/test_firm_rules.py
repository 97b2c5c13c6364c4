"""A firm rule applies to new text, even if the training text has few matches or none."""

import pickle

import pytest
from samples import TEMPLATE, labels_of, make_sentences, respell, words_of

import fewlabel

RULES = "PER: ông [<Capital>+]\nLOC: ở [<Capital>+]\n"
NUMBER = 'SSN: [/\\d{3}/ "-" /\\d{2}/ "-" /\\d{4}/]\n'
FEW, RAW = make_sentences(40, seed=3), words_of(make_sentences(200, seed=1))


def found(model, text):
    return [(span.text, span.label) for span in model.extract(text)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "ge", "max_passes": 30},
        {"data": FEW},
        {"data": FEW, "unlabelled": None},
        {"data": FEW, "template": TEMPLATE},
        {"data": FEW, "l1": 0.5, "min_count": 2},
        {"data": words_of(FEW), "labels": [respell(each, "bioes") for each in labels_of(FEW)]},
        {"data": words_of(FEW), "labels": [respell(each, "iob1") for each in labels_of(FEW)]},
        {"unlabelled": [*RAW, ["xe", "987", "-", "65", "-", "4321"]]},
    ],
    ids=lambda options: "-".join(options),
)
def test_a_new_type_is_found(options):
    model = fewlabel.train(**{"rules": RULES + NUMBER, "unlabelled": RAW} | options)
    model = pickle.loads(pickle.dumps(model))
    assert found(model, "gặp ông An và 123-45-6789 đi xe") == [
        ("An", "PER"),
        ("123-45-6789", "SSN"),
    ]


def test_a_rule_with_no_match_changes_no_other_answer(caplog):
    plain, padded = (fewlabel.train(rules=RULES + more, unlabelled=RAW) for more in ("", NUMBER))
    assert "the rules:3: 'SSN: " in caplog.text and "will apply it as written" in caplog.text
    others = [*RAW[:20], ["xe", "12", "-", "34"]]
    for before, after in zip(plain.nbest(others, 2), padded.nbest(others, 2), strict=True):
        assert [each.labels for each in after] == [each.labels for each in before]
        assert after[0].probability == pytest.approx(before[0].probability, abs=1e-5)


def test_a_rule_alone_needs_no_match():
    model = fewlabel.train(rules=NUMBER, unlabelled=RAW)
    assert found(model, "Nam 123-45-6789 987-65-4321, xe") == [
        ("123-45-6789", "SSN"),
        ("987-65-4321", "SSN"),
    ]


def test_a_known_type_gains_a_word_and_a_not_rule_removes_one():
    rules = "not: ông Trời\nLOC: [nhà ga]\n" + RULES
    raw = [words for words in RAW if "ga" not in words]
    model = fewlabel.train(FEW, rules=rules, unlabelled=raw)
    assert found(model, "ông Trời đi nhà ga với ông An") == [("nhà ga", "LOC"), ("An", "PER")]


def test_labels_that_contradict_a_rare_rule_win():
    against = [[("gặp", "O"), ("ông", "O"), ("Paris", "B-PER")]] * 8
    model = fewlabel.train(FEW + against, rules="LOC: [Paris]\n", unlabelled=RAW)
    assert found(model, "gặp ông Paris") == [("Paris", "PER")]


def test_only_the_users_own_rules_are_named_when_they_match_nothing(caplog):
    model = fewlabel.train(rules=[NUMBER, "vi-legal"], unlabelled=RAW)
    assert "the rules:1: 'SSN" in caplog.text and "vi-legal:" not in caplog.text
    assert model.report["labels"] == len(model.labels)


def test_a_regular_expression_over_several_tokens_is_explained(caplog):
    fewlabel.train(rules=RULES + "SSN: [/\\d{3}-\\d{2}/]\n", unlabelled=RAW)
    assert "'000-00' is 3 tokens" in caplog.text and "apply it as written" not in caplog.text


@pytest.mark.parametrize("kind", ["LOC", "PRE"])
def test_a_rule_that_the_labels_contradict_is_named(kind, caplog):
    fewlabel.train(FEW, rules=f"{kind}: ông [<Capital>+]\nLOC: ở [<Capital>+]\n")
    (message,) = caplog.messages
    assert message.startswith(f"the rules:1: '{kind}: ") and "have another label" in message
