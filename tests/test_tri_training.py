import numpy as np
import pytest
from samples import make_questions
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from fewlabel import InputError, TriTrainingClassifier
from fewlabel.classify.tri_training import worth_adding

X, Y = make_classification(600, 10, n_informative=6, n_classes=3, class_sep=1.5, random_state=0)
NAMES = np.array(["LOC", "HUM", "NUM"])


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        TriTrainingClassifier(),
        TriTrainingClassifier([DecisionTreeClassifier(), GaussianNB(), LogisticRegression()]),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("error", "agreed", "last", "taken"),
    [
        (0.5, 100, (0.5, 0), 0),  # No better than before.
        (0.1, 4, (0.5, 0), 4),  # The first l' is 1, and 0.4 < 0.5.
        (0.1, 100, (0.5, 0), 4),  # ceil(0.5 / 0.1 - 1)
        (0.4, 5, (0.5, 0), 0),  # The first l' is 5, which is not less than 5.
        (0.1, 150, (0.2, 100), 150),
        (0.125, 900, (0.25, 100), 199),
        (0.1, 100, (0.2, 100), 0),  # No more rows than before.
        (0.19, 100, (0.2, 10), 0),  # l' is not above e / (e' - e).
        (0.0, 1000, (0.5, 0), 1000),
    ],
)
def test_zhou_and_lis_conditions(error, agreed, last, taken):
    assert worth_adding(error, agreed, *last) == taken


@pytest.mark.parametrize("blank", [None, "", float("nan"), -1])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_string_labels_with_blanks(blank, form):
    labels = [name if k < 150 else blank for k, name in enumerate(NAMES[Y].tolist())]
    model = TriTrainingClassifier(random_state=0).fit(form(X), labels)
    alone = LinearSVC().fit(X[:150], Y[:150]).score(X, Y)
    assert list(model.classes_) == ["HUM", "LOC", "NUM"]
    assert model.score(form(X), NAMES[Y]) == pytest.approx(alone, abs=0.03)
    assert model.rounds_[0][0]["agreed"] > 300 and any(each["added"] for each in model.rounds_[0])
    assert not any(each["added"] for each in model.rounds_[-1]) and "conditions" in model.stopped_


def test_minus_one_can_be_a_class():
    assert list(TriTrainingClassifier(unlabelled=None).fit(X, Y - 1).classes_) == [-1, 0, 1]
    assert list(TriTrainingClassifier().fit(X, Y - 1).classes_) == [0, 1]


def test_errors_are_out_of_bag_and_samples_keep_every_class():
    rng = np.random.default_rng(0)
    labels = np.concatenate(([7], rng.integers(0, 3, 399), np.full(200, -1)))
    model = TriTrainingClassifier(DecisionTreeClassifier(), random_state=0).fit(X, labels)
    # A tree makes no error on its own sample, and the labels are noise.
    assert all(each["error"] > 0.4 for each in model.rounds_[0])
    assert all(7 in each.classes_ for each in model.estimators_)


class Scripted(ClassifierMixin, BaseEstimator):
    """It answers from a column of its input; if it `memorises`, rightly for rows it has seen."""

    def __init__(self, column=0, memorises=False):
        self.column, self.memorises = column, memorises

    def fit(self, X, y):
        self.seen_ = dict(zip(X[:, -1], y, strict=True)) if self.memorises else {}
        return self

    def predict(self, X):
        return np.array([self.seen_.get(row[-1], row[self.column]) for row in X])


@pytest.mark.parametrize(("vote", "winner"), [("first", 0), ("accuracy", 1), ("track-record", 2)])
def test_three_way_ties(vote, winner):
    rows, truth = np.arange(300), np.arange(300) % 3
    wrong = (truth + 1) % 3
    table = np.column_stack(
        (np.where(rows < 30, truth, wrong), wrong, np.where(rows < 150, truth, wrong), rows)
    )
    model = TriTrainingClassifier(
        [Scripted(0), Scripted(1, memorises=True), Scripted(2)], vote=vote, random_state=0
    ).fit(table, truth)
    records = model.track_records_.copy()
    assert list(records) == [
        sum(own[k]["out_of_bag_correct"] for own in model.rounds_) for k in range(3)
    ]
    unseen = np.array([[0, 1, 2, -1], [2, 2, 0, -1], [1, 0, 0, -1], [1, 2, 1, -1]])
    assert (
        list(model.predict(unseen))
        == [winner, 2, 0, 1]
        == list(model.predict_proba(unseen).argmax(axis=1))
    )
    model.score(unseen, [0, 0, 0, 0])
    assert (model.track_records_ == records).all()


def test_pipelines_read_raw_texts_and_threads_change_nothing():
    texts, labels = zip(*make_questions(200, seed=0), strict=True)
    member = make_pipeline(CountVectorizer(analyzer="char"), LogisticRegression())
    partial = [*labels[:60], *[None] * 140]
    one, three = (
        TriTrainingClassifier(member, n_jobs=n, random_state=1).fit(list(texts), partial)
        for n in (1, 3)
    )
    assert one.rounds_ == three.rounds_ and one.score(list(texts), labels) > 0.9


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({}, [None] * 600, "no labelled"),
        ({}, ["a"] * 300 + [None] * 300, "one class"),
        ({"vote": "last"}, Y, "use one of"),
        ({"estimators": [GaussianNB()]}, Y, "three"),
    ],
)
def test_refusals(options, labels, message):
    with pytest.raises(InputError, match=message):
        TriTrainingClassifier(**options).fit(X, labels)
