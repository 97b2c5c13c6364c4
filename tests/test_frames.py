"""Data frames, their columns and their empty cells. Stand-ins keep pandas out of the tests."""

import pickle

import numpy as np
import pytest
from samples import make_questions

import fewlabel
from fewlabel import InputError

PAIRS = make_questions(60, seed=0)
TEXTS = [text for text, _ in PAIRS]
RULE = "PER: Ông [<Capital>]\n"


class Frame:
    columns = ("id", "body", "tokens", "label")

    def __iter__(self):
        return iter(self.columns)


class Dataset:
    column_names = ("id", "body", "tokens", "label")

    def __iter__(self):
        return ({"text": text, "label": label} for text, label in PAIRS)


class NAType:
    def __ne__(self, other):
        return self

    def __bool__(self):
        raise TypeError("boolean value of NA is ambiguous")


GAPS = [None, float("nan"), np.float32("nan"), NAType()]


@pytest.fixture(scope="module")
def classifier():
    return fewlabel.train_classifier(PAIRS)


CALLS = {
    "body": [
        lambda data, m, c: m.extract_all(data),
        lambda data, m, c: c.predict(data),
        lambda data, m, c: c.classify(data),
        lambda data, m, c: c.predict_proba(data),
        lambda data, m, c: fewlabel.train_classifier(data),
        lambda data, m, c: fewlabel.train_classifier(data, list("abcd")),
        lambda data, m, c: fewlabel.train_classifier(PAIRS, unlabelled=data),
        lambda data, m, c: fewlabel.evaluate_classifier(c, data),
        lambda data, m, c: fewlabel.train(rules=RULE, unlabelled=data),
        lambda data, m, c: fewlabel.check_rules(RULE, data),
        lambda data, m, c: fewlabel.suggest_rules(unlabelled=data),
    ],
    "tokens": [
        lambda data, m, c: m.tag(data),
        lambda data, m, c: m.nbest(data, 2),
        lambda data, m, c: m.marginals(data),
        lambda data, m, c: m.spans(data),
        lambda data, m, c: m.probability(data, []),
        lambda data, m, c: fewlabel.evaluate(m, data),
        lambda data, m, c: fewlabel.simulate(data, data),
        lambda data, m, c: fewlabel.suggest_rules(data),
    ],
    "label": [
        lambda data, m, c: m.tag([["a"]], fixed=data),
        lambda data, m, c: fewlabel.train([["a"]], data),
        lambda data, m, c: fewlabel.train_classifier(list("abcd"), data),
    ],
}


@pytest.mark.parametrize("data", [Frame(), dict.fromkeys(Frame.columns, ("a",))])
@pytest.mark.parametrize(("column", "call"), [(k, call) for k in CALLS for call in CALLS[k]])
def test_a_table_gets_a_message_that_names_the_column(data, column, call, model, classifier):
    with pytest.raises(InputError, match=rf"as in data\['{column}'\]"):
        call(data, model, classifier)


def test_tables_in_other_places(model, classifier):
    for call in (model.extract_all, model.tag, classifier.predict):
        with pytest.raises(InputError, match="pass the column"):
            call(Dataset())
    for call in (model.tag, fewlabel.train):
        with pytest.raises(InputError, match="pass the column"):
            call([Frame()])
    assert fewlabel.train_classifier(Dataset()).to_bytes() == classifier.to_bytes()


@pytest.mark.parametrize("gap", GAPS)
def test_an_empty_cell_keeps_its_position(gap, model, classifier, sentences):
    text = " ".join(row[0] for row in sentences[0])
    found = model.extract_all(np.array([text, gap, text], object))
    assert found[0] == found[2] == model.extract(text) != []
    assert found[1] == model.extract(gap) == []
    assert classifier.predict([gap, TEXTS[0]]) == [None, PAIRS[0][1]]
    assert classifier.classify([TEXTS[0], gap])[1] == (None, 0)
    assert classifier.predict_proba([gap, TEXTS[0]])[0] == pytest.approx([1 / 3] * 3)
    more = [(gap, "LOC"), ("谁", gap), {"text": gap, "label": "LOC"}]
    report = fewlabel.train_classifier([*PAIRS, *more], unlabelled=[gap, "谁"]).report
    assert (report["labelled"], report["unlabelled"]) == (60, 2)
    assert fewlabel.check_rules(RULE, [gap, "Ông Nam"])[0]["hits"] == 1


@pytest.mark.parametrize("odd", [b"bytes", 7, 2.5, np.int64(7)])
def test_bytes_and_numbers_are_refused(odd, model, classifier):
    for call in (
        model.extract_all,
        classifier.predict,
        fewlabel.train_classifier,
        lambda texts: fewlabel.check_rules(RULE, texts),
    ):
        with pytest.raises(InputError, match="text 1 is a value of type"):
            call(["a b", odd])
        with pytest.raises(InputError, match="give a list"):
            call(odd)


@pytest.mark.parametrize("method", ["auto", "tri"])
@pytest.mark.parametrize(
    "classes",
    [[0, 2, 10], [False, True], [-1.5, 0.0, 1.0], np.array([-1, 0, 7]), np.array([False, True])],
)
def test_classes_come_back_as_given(classes, method, tmp_path):
    labels = [classes[("HUM", "LOC", "NUM").index(label) % len(classes)] for _, label in PAIRS]
    model = fewlabel.train_classifier(np.array(TEXTS), labels, method=method)
    model.save(tmp_path / "m")
    for each in (model, fewlabel.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert repr(each.classes) == repr(np.array(classes).tolist())
        assert repr(each.predict(TEXTS[:1])) == repr(np.array(labels[:1]).tolist())
        assert [found.label for found in each.classify(TEXTS)] == labels
    scores = fewlabel.evaluate_classifier(model, TEXTS, labels)
    assert scores.accuracy == 1 and list(scores.classes) == model.classes
