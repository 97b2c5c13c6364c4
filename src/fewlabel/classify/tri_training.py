"""Tri-training (Zhou and Li, 2005), with Wang and Sun's rules for a three-way tie."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.svm import LinearSVC
from sklearn.utils import _safe_indexing, check_random_state, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fewlabel.classify.voting import VOTES, majority
from fewlabel.formats.arguments import is_missing
from fewlabel.runtime.arrays import I64, Flags
from fewlabel.runtime.errors import InputError, require_choice
from fewlabel.runtime.threads import run_shards, thread_count

_OTHERS = ((1, 2), (0, 2), (0, 1))


def worth_adding(error: float, agreed: int, last_error: float, last_size: int) -> int:
    """Return how many pseudo-labelled rows a classifier may take, by Zhou and Li's conditions.

    The other two classifiers agree on `agreed` unlabelled rows, and `error` is their error rate
    where they agree. `last_error` and `last_size` are from this classifier's previous update.
    """
    if error >= last_error:
        return 0
    least = error / (last_error - error)
    last_size = last_size or math.floor(least + 1)
    if last_size >= agreed:
        return 0
    if error * agreed < last_error * last_size:
        return agreed
    return math.ceil(last_error * last_size / error - 1) if last_size > least else 0


def _stratified_sample(classes: I64, rng: np.random.RandomState) -> I64:
    """Return a bootstrap sample, drawn within each class so that no class is left out."""
    members = [np.flatnonzero(classes == k) for k in range(classes.max() + 1)]
    return np.concatenate([rows[rng.randint(len(rows), size=len(rows))] for rows in members])


def _blank_labels(y: np.ndarray, marker: Any) -> Flags:
    """Return which rows are unlabelled. `marker` is the estimator's `unlabelled` parameter."""
    labels = y.tolist()
    blank = np.array([is_missing(label) or label == "" for label in labels], np.bool_)
    labels = [None if skip else label for label, skip in zip(labels, blank, strict=True)]
    if marker is None:
        return blank
    if marker != "auto":
        return blank | np.array([label == marker for label in labels], np.bool_)
    is_minus = np.array([label in (-1, "-1") for label in labels], np.bool_)
    rest = {label for label, skip in zip(labels, blank | is_minus, strict=True) if not skip}
    return blank | is_minus if len(rest) > 1 and not blank.any() else blank


class TriTrainingClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Three classifiers, each of which learns from the unlabelled rows that the others agree on.

    `estimators` is three classifiers, or one to be cloned; by default, `LinearSVC`. `vote`
    settles a three-way tie: "first", "accuracy" or "track-record".

    A row is unlabelled if its label is None, NaN, "" or `unlabelled`. By default that is -1, unless
    some labels are blank or only one other class is left. Pass None if -1 is a class.

    After `fit`: `classes_`, `estimators_`, `rounds_` (for each round, what happened to each
    classifier), `stopped_` (why), `accuracies_`, `track_records_` and `tie_breaker_`.
    """

    def __init__(
        self,
        estimators: Any = None,
        *,
        vote: str = "track-record",
        max_rounds: int = 30,
        unlabelled: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimators = estimators
        self.vote = vote
        self.max_rounds = max_rounds
        self.unlabelled = unlabelled
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _base_estimators(self) -> Sequence[Any]:
        given = LinearSVC() if self.estimators is None else self.estimators
        return given if isinstance(given, list | tuple) else [given] * 3

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = all(
            get_tags(each).input_tags.sparse for each in self._base_estimators()
        )
        return tags

    def _validate_rows(self, X: Any, reset: bool) -> Any:
        """Validate X. Raw texts and data frames pass through unchanged, for a pipeline to read."""
        is_string_list = (
            isinstance(X, list | tuple | np.ndarray) and len(X) and isinstance(X[0], str)
        )
        if is_string_list or hasattr(X, "iloc"):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr",
            accept_large_sparse=False,
            ensure_all_finite=False,
        )

    def _for_each_member(self, job: Any) -> list[Any]:
        return run_shards(job, 3, thread_count(max(0, self.n_jobs or 1)))

    def _read_labels(self, y: Any, n_rows: int) -> tuple[I64, I64, I64]:
        """Set `classes_`, and return the labelled rows, their classes and the unlabelled rows."""
        if y is None:
            raise InputError(
                "TriTrainingClassifier requires y to be passed, but the target y is None"
            )
        is_mixed = isinstance(y, list | tuple) and len({type(label) for label in y}) > 1
        y = column_or_1d(np.array(y, object) if is_mixed else y, warn=True)
        if len(y) != n_rows:
            raise InputError(
                f"found {n_rows:,} rows and {len(y):,} labels; give None for a row that has none"
            )
        blank = _blank_labels(y, self.unlabelled)
        known = np.array(y[~blank].tolist()) if y.dtype == object and blank.any() else y[~blank]
        if not len(known):
            raise InputError("found no labelled row; give some rows of each class a label")
        check_classification_targets(known)
        self.classes_, classes = np.unique(known, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("found only one class among the labels; label rows of at least two")
        return np.flatnonzero(~blank), classes, np.flatnonzero(blank)

    def fit(self, X: Any, y: Any) -> TriTrainingClassifier:
        require_choice("vote", self.vote, VOTES)
        if len(given := self._base_estimators()) != 3:
            raise InputError(
                f"found {len(given)} estimators; give three, or one that is not in a list"
            )
        X, rng = self._validate_rows(X, reset=True), check_random_state(self.random_state)
        labelled, classes, unlabelled = self._read_labels(
            y, X.shape[0] if sparse.issparse(X) else len(X)
        )
        samples = [_stratified_sample(classes, rng) for _ in range(3)]
        out_of_bag = np.array([~np.isin(np.arange(len(classes)), sample) for sample in samples])
        members = [clone(each) for each in given]
        for member in members:
            unset = [
                key
                for key, value in member.get_params().items()
                if key.endswith("random_state") and value is None
            ]
            member.set_params(**dict.fromkeys(unset, rng.randint(2**31 - 1)))
        added: list[tuple[I64, I64]] = [(labelled[:0], classes[:0])] * 3

        def train(k: int, sample: I64) -> None:
            rows = np.append(labelled[sample], added[k][0])
            targets = np.append(classes[sample], added[k][1])
            members[k] = clone(members[k]).fit(_safe_indexing(X, rows), self.classes_[targets])

        def refresh(k: int) -> None:
            if is_stale[k]:
                train(k, samples[k])
                guesses[k] = self.classes_.searchsorted(members[k].predict(X))

        guesses, is_stale = np.empty((3, len(labelled) + len(unlabelled)), np.int64), [True] * 3
        last: list[tuple[float, int]] = [(0.5, 0)] * 3
        self.rounds_: list[list[dict[str, Any]]] = []
        self.track_records_, self.stopped_ = np.zeros(3, np.int64), "reached the limit on rounds"
        self._for_each_member(refresh)
        self.accuracies_ = (guesses[:, labelled] == classes).mean(axis=1)
        for _ in range(self.max_rounds):
            correct, record = ((guesses[:, labelled] == classes) & out_of_bag).sum(axis=1), []
            self.track_records_ += correct
            for k, (a, b) in enumerate(_OTHERS):
                agree = guesses[a] == guesses[b]
                judged = agree[labelled] & out_of_bag[a] & out_of_bag[b]
                error = (
                    float((guesses[a, labelled] != classes)[judged].mean())
                    if judged.any()
                    else None
                )
                agreed = unlabelled[agree[unlabelled]]
                size = 0 if error is None else worth_adding(error, len(agreed), *last[k])
                if error is not None and size:
                    rows = (
                        agreed
                        if size == len(agreed)
                        else np.sort(rng.choice(agreed, size, replace=False))
                    )
                    added[k], last[k] = (rows, guesses[a, rows]), (error, size)
                is_stale[k] = size > 0
                record.append(
                    {
                        "error": error,
                        "agreed": len(agreed),
                        "added": size,
                        "out_of_bag_correct": int(correct[k]),
                    }
                )
            self.rounds_.append(record)
            if not any(is_stale):
                self.stopped_ = (
                    "no classifier met the conditions for an update"
                    if len(unlabelled)
                    else "there are no unlabelled rows"
                )
                break
            self._for_each_member(refresh)
        # Out-of-bag rows are no longer needed to estimate errors, so train on every labelled row.
        self._for_each_member(
            lambda k: train(k, np.arange(len(classes))) if len(added[k][0]) else None
        )
        merits = {
            "first": np.zeros(3),
            "accuracy": self.accuracies_,
            "track-record": self.track_records_,
        }
        self.estimators_, self.tie_breaker_ = members, int(merits[self.vote].argmax())
        return self

    def _votes(self, X: Any) -> I64:
        check_is_fitted(self)
        X = self._validate_rows(X, reset=False)
        return self.classes_.searchsorted(
            self._for_each_member(lambda k: self.estimators_[k].predict(X))
        )

    def predict(self, X: Any) -> np.ndarray:
        winners = majority(self._votes(X), self.tie_breaker_)
        return self.classes_[winners]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's share of the votes. The tie-breaker's vote weighs slightly more."""
        votes = self._votes(X)
        weights = (1 + 1e-3 * (np.arange(3) == self.tie_breaker_)) / 3.001
        return np.tensordot(weights, votes[:, :, None] == np.arange(len(self.classes_)), 1)
