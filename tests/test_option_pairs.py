"""Every option of the functions beside `train` acts, or is refused."""

import itertools
import json
import pickle

import pytest
from samples import as_lines, make_questions

import fewlabel
from fewlabel import InputError
from fewlabel.project.opening import open_project
from fewlabel.rules.files import load_rules, with_project_rules

PAIRS = make_questions(90, seed=0)
FEW = [(text, label if k < 18 else None) for k, (text, label) in enumerate(PAIRS[:60])]
RAW = [text for text, _ in PAIRS[60:]]
RULES = "LOC: 哪里, 地方, 城市\nHUM: 谁, 哪位\nNUM: 多少, 几\n"
OPTIONS = [
    ("method", "supervised"),
    ("method", "tri"),
    ("vote", "first"),
    ("rules", RULES),
    ("unlabelled", RAW),
    ("seed", 1),
]
NEEDS = {"vote": {"tri"}, "rules": {"auto"}, "unlabelled": {"auto", "tri"}}


def trained(options):
    try:
        return fewlabel.train_classifier(FEW, **options).to_bytes()
    except InputError as error:
        assert "goes with --method" in str(error)
        return None


@pytest.mark.parametrize(
    "options",
    [dict(pair) for pair in itertools.combinations(OPTIONS, 2) if len(dict(pair)) == 2],
    ids="-".join,
)
def test_pairs_of_a_classifiers_options(options):
    method, both = options.get("method", "auto"), trained(options)
    assert (both is None) == any(method not in NEEDS.get(name, {method}) for name in options)
    for name in options if both else ():
        assert trained({key: value for key, value in options.items() if key != name}) != both


@pytest.mark.parametrize(
    "options",
    [{"method": "tri", "encoder": "e"}, {"seed": -1}, {"offsets": "utf16"}, {"label_map": "m"}],
)
def test_a_classifier_refuses_what_cannot_act(options):
    with pytest.raises(InputError, match=list(options)[-1]):
        fewlabel.train_classifier(FEW, **options)


@pytest.mark.parametrize("format", ["jsonl", "csv", "trec"])
def test_the_labelled_files_format_does_not_misread_raw_texts(format, write):
    content = {
        "jsonl": as_lines({"text": text, "label": label} for text, label in PAIRS),
        "csv": "text,label\n" + "".join(f"{text},{label}\n" for text, label in PAIRS),
        "trec": "".join(f"{label}:x {text}\n" for text, label in PAIRS),
    }
    raw = [write("a.txt", "谁, 是谁\n哪里\n"), write("b.json", json.dumps([{"text": "谁"}] * 3))]
    model = fewlabel.train_classifier(write("data", content[format]), unlabelled=raw, format=format)
    assert (model.report["labelled"], model.report["unlabelled"]) == (90, 5)


@pytest.mark.parametrize(
    ("data", "raw"), [(PAIRS, None), (FEW, RAW), ([], RAW), ([], ["no rule matches this"])]
)
def test_a_firm_rule_with_no_match_applies_to_new_text(data, raw):
    rules = 'NUM: /\\d{3}/ "-" /\\d{2}/ "-" /\\d{4}/\nSPAM: lottery\nLOC: lottery, atlas\n' + RULES
    model = fewlabel.train_classifier(data, unlabelled=raw, rules=rules)
    for each in (model, pickle.loads(pickle.dumps(model))):
        found = each.classify(["谁是 123-45-6789", "lottery 在哪里", "谁写了 atlas"])
        assert [own.label for own in found] == ["NUM", "SPAM", "LOC"]
        assert min(own.score for own in found) >= 0.95
    assert model.predict_proba(["lottery"]).sum() == pytest.approx(1)


def test_labels_overrule_a_rule_and_a_weak_rule_is_reported(caplog):
    pairs = [*PAIRS, ("谁写了 atlas", "HUM")]
    model = fewlabel.train_classifier(pairs, rules="LOC: atlas\nNUM 70%: abacus\n")
    assert model.predict(["谁写了 atlas", "谁写了 abacus"]) == ["HUM", "HUM"]
    assert "the rules:2: this rule is not firm and matches no text" in caplog.text


def test_given_rules_and_texts_add_to_a_projects(write, tmp_path):
    project = tmp_path / "p"
    rows = write("a.jsonl", as_lines({"text": text, "label": label} for text, label in FEW))
    own = "@books = atlas, almanac\nLOC: @books, harbour\n"
    open_project(project, [rows], rules=own, classify=True).close()
    given = ["NUM: @books", "HUM: author"]
    labels = [rule.label for rule in load_rules(with_project_rules([project], given)).rules]
    assert labels == ["NUM", "HUM", "LOC"]
    alone = fewlabel.train_classifier(project)
    model = fewlabel.train_classifier(project, rules=given, unlabelled=RAW)
    assert model.predict(["atlas", "author", "harbour"]) == ["NUM", "HUM", "LOC"]
    assert model.report["unlabelled"] == alone.report["unlabelled"] + len(RAW) > len(RAW)


def test_the_other_functions_refuse_what_cannot_act(model, sentences, train_file, write):
    documents = write("a.jsonl", as_lines([{"text": "Nam", "spans": [[0, 3, "PER"]]}]))
    features = write("a.mallet", "a b O\nc d O\n\n")
    rule, classifier = "PER: Nam\n", fewlabel.train_classifier(PAIRS)
    for message, call in [
        ("holds its own labels", lambda: fewlabel.evaluate(model, train_file, [["O"]])),
        ("scored differently", lambda: fewlabel.evaluate(model, [train_file, documents])),
        ("--offsets", lambda: fewlabel.evaluate(model, train_file, offsets="lf")),
        ("--label-column", lambda: fewlabel.evaluate(model, documents, label_column="1")),
        ("--label-column", lambda: fewlabel.simulate(sentences, sentences, label_column="1")),
        ("--offsets", lambda: fewlabel.suggest_rules(train_file, offsets="lf")),
        ("give a tagger", lambda: fewlabel.evaluate(classifier, train_file)),
        ("no classifier", lambda: fewlabel.evaluate_classifier(model, PAIRS)),
        ("offsets", lambda: fewlabel.evaluate_classifier(classifier, PAIRS, offsets="lf")),
        ("label_column", lambda: fewlabel.evaluate_classifier(classifier, documents, ["A"])),
        ("no effect", lambda: fewlabel.simulate(sentences, sentences, rules="CAT: Tom\n")),
        ("no effect", lambda: fewlabel.simulate(sentences, sentences, rules="PER 3-8%: <any>\n")),
        ("examples", lambda: fewlabel.check_rules(rule, ["a b"], examples=-1)),
        ("label_column", lambda: fewlabel.check_rules(rule, train_file, label_column="1")),
        ("give a tagger", lambda: fewlabel.check_rules(rule, ["a b"], "path.model")),
        ("lists features", lambda: fewlabel.check_rules(rule, features, format="mallet")),
        ("count", lambda: fewlabel.suggest_rules(sentences, count=0)),
        ("offsets", lambda: fewlabel.suggest_rules(unlabelled=["a b"], offsets="lf")),
    ]:
        with pytest.raises(InputError, match=message):
            call()
