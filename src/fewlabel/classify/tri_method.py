"""Trains a classifier by `--method tri`: three SVMs on a bag of words, after Wang and Sun."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from fewlabel.classify import keys
from fewlabel.classify.auto import TrainingResult
from fewlabel.classify.calibration import USUAL_SHARPNESS
from fewlabel.classify.svm import Linear, Texts
from fewlabel.classify.tri_training import TriTrainingClassifier
from fewlabel.runtime.arrays import I64, aligned_zeros, padded


def bag_of_words(texts: Texts, kinds: I64) -> sparse.csr_array:
    """Return a matrix with a row for each text, of length 1, and a column for each word."""
    ones = np.ones(len(texts.rows))
    matrix = sparse.csr_array(
        (ones, texts.rows, texts.starts.astype(np.int32)), (len(texts.starts) - 1, len(kinds))
    )
    return normalize(matrix[:, kinds == keys.WORD])


def tri_train(
    texts: Texts, kinds: I64, classes: I64, vote: str, seed: int
) -> tuple[TrainingResult, int]:
    """Return the three SVMs as one model, and the number of the one that settles ties.

    `classes` is -1 for unlabelled texts.
    """
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        trained = TriTrainingClassifier(vote=vote, unlabelled=-1, random_state=seed).fit(
            bag_of_words(texts, kinds), classes
        )
    columns = np.vstack(
        [
            np.column_stack((each.coef_, each.intercept_ / texts.dense[0, 0]))
            for each in trained.estimators_
        ]
    )
    if len(trained.classes_) == 2:  # scikit-learn keeps one column for the two.
        columns = np.stack((-columns, columns), axis=1).reshape(6, -1)
    weights = aligned_zeros(len(kinds) + 1, padded(len(columns)))
    weights[np.append(kinds == keys.WORD, True), : len(columns)] = columns.T
    added = max((each["added"] for record in trained.rounds_ for each in record), default=0)
    report = {
        "method": "tri",
        "vote": vote,
        "added": added,
        "rounds": trained.rounds_,
        "stopped": trained.stopped_,
    }
    model = Linear((kinds == keys.WORD).astype(np.float32), weights)
    return TrainingResult(model, USUAL_SHARPNESS, report), trained.tie_breaker_
