"""Detecting tag schemes, and scoring spans in agreement with seqeval."""

import itertools
import random

import pytest
from samples import labels_of, make_sentences, respell, spans_of
from seqeval import metrics
from seqeval import scheme as seqeval_schemes

from fewlabel import InputError
from fewlabel.text.schemes import SCHEMES, recognise
from fewlabel.text.scoring import scheme_of_both, score_labels
from fewlabel.text.tokens import Column, flatten

SPAN_SCHEMES = [name for name in SCHEMES if name != "plain"]


def column(sequences):
    cells, bounds = flatten(sequences, "labels")
    return Column.of(cells), bounds


def score(gold, predicted, mode="conlleval", scheme="auto"):
    (gold, bounds), (predicted, _) = column(gold), column(predicted)
    found = scheme_of_both(gold, predicted, bounds, str, scheme)
    return score_labels(gold, predicted, bounds, found, mode)


@pytest.mark.parametrize("name", SPAN_SCHEMES)
def test_schemes_are_recognised(name):
    labels = [respell(each, name) for each in labels_of(make_sentences(40, seed=1))]
    labels[0][0], labels[1][0] = "?", "O|" + labels[1][0]
    assert recognise(*column(labels), str).name == name


@pytest.mark.parametrize(
    ("labels", "name"),
    [
        ("B M E S", "bmes"),
        ("B I O", "iob2"),
        ("B_W I_W", "iob2"),
        ("b-per i-per o", "iob2"),
        ("I-PER O I-LOC", "iob1"),
        ("NOUN ORG O", "plain"),
        ("N V E M L S B", "plain"),
        ("-LRB- NN ? |", "plain"),
        ("A B", "plain"),
        ("O", "plain"),
    ],
)
def test_other_spellings(labels, name):
    assert recognise(*column([labels.split()]), str).name == name


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("B-PER I-PER B-LOC 0", "3: the label '0' is not IOB2"),
        ("B-PER B-PER b-PER", "2: .* also spelled 'B-PER'"),
        ("B-PER B-PER I-Per", "2: .* also spelled 'PER'"),
    ],
)
def test_typos_are_not_taken_for_new_labels(labels, message):
    with pytest.raises(InputError, match=message):
        recognise(*column([labels.split()]), str)
    assert recognise(*column([labels.split()]), str, "plain").name == "plain"


@pytest.mark.parametrize("name", SPAN_SCHEMES)
def test_legal_moves_allow_exactly_the_valid_encodings(name):
    scheme = SCHEMES[name]
    labels = ["O", *(f"{letter}-{kind}" for letter in scheme.letters for kind in "XY")]
    legal = scheme.legal_moves(labels)
    for length in (1, 2, 3):
        iob2 = itertools.product(["O", "B-X", "I-X", "B-Y", "I-Y"], repeat=length)
        allowed = {
            tuple(labels[j] for j in path)
            for path in itertools.product(range(len(labels)), repeat=length)
            if legal[-2, path[0]] and legal[-1, path[-1]] and legal[path[:-1], path[1:]].all()
        }
        assert allowed == {tuple(respell(each, name)) for each in iob2}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "mode", "seqeval_scheme"),
    [
        *((name, "conlleval", None) for name in ("iob1", "iob2", "bioes")),
        ("iob1", "strict", seqeval_schemes.IOB1),
        ("iob2", "strict", seqeval_schemes.IOB2),
        ("bioes", "strict", seqeval_schemes.IOBES),
        ("bilou", "strict", seqeval_schemes.BILOU),
    ],
)
def test_agrees_with_seqeval_even_on_illegal_labels(name, mode, seqeval_scheme):
    rng = random.Random(0)
    labels = ["O", *(f"{letter}-{kind}" for letter in SCHEMES[name].letters for kind in "XY")]
    for _ in range(20):
        gold = [rng.choices(labels, k=rng.randint(1, 9)) for _ in range(30)]
        predicted = [[rng.choice([x, x, x, rng.choice(labels)]) for x in each] for each in gold]
        ours = score(gold, predicted, mode, name)
        options = {"mode": "strict", "scheme": seqeval_scheme} if seqeval_scheme else {}
        report = metrics.classification_report(gold, predicted, output_dict=True, **options)
        for kind, tally in (*ours.types.items(), ("micro avg", ours)):
            found = [tally.precision, tally.recall, tally.f1, tally.gold]
            assert found == pytest.approx(list(report[kind].values()))
        assert ours.accuracy == pytest.approx(metrics.accuracy_score(gold, predicted))


@pytest.mark.parametrize("name", SPAN_SCHEMES)
def test_scores_do_not_depend_on_the_scheme(name):
    gold = labels_of(make_sentences(30, seed=1))
    predicted = [each[1:] + each[:1] if k % 2 else each for k, each in enumerate(gold)]
    right = sum(
        len(set(spans_of(a)) & set(spans_of(b))) for a, b in zip(gold, predicted, strict=True)
    )
    spelled = ([respell(each, name) for each in side] for side in (gold, predicted))
    assert score(*spelled, "strict").correct == right


def test_hyphenated_types_stay_whole():
    scores = score([["B-NGAY-SINH"]], [["B-NOI-SINH"]])
    assert (list(scores.types), scores.f1) == (["NGAY-SINH", "NOI-SINH"], 0)


def test_a_span_opened_by_inside_depends_on_the_mode():
    for mode, f1 in (("strict", 0), ("conlleval", 1)):
        scores = score([["B-LOC", "I-LOC"]], [["I-LOC", "I-LOC"]], mode)
        assert (scores.f1, scores.mode) == (f1, mode)


def test_plain_tags_keep_their_letters():
    assert list(score([["NOUN", "ORG", "O"]], [["NOUN", "ORG", "O"]]).types) == ["NOUN", "ORG"]


def test_unknown_gold_is_not_scored_and_confusions_are_ranked():
    gold = [["B-X", "O", "B-X", "?", "O", "O", "O", "B-Y"]]
    scores = score(gold, [["B-X", "O", "B-X", "I-X", "O", "B-Y", "B-Y", "O"]])
    assert (scores.tokens, scores.gold, scores.predicted, scores.correct) == (7, 2, 3, 1)
    assert [(c.gold, c.predicted, c.tokens) for c in scores.confusions] == [
        ("O", "B-Y", 2),
        ("B-Y", "O", 1),
    ]
