"""Trains a classifier by `--method auto` or `--method supervised`.

Both first fit an SVM to the labelled texts. `auto` then guesses the classes of the unlabelled texts
and trains again with them, unless cross-validation shows that this does harm. docs/methods.md gives
the details.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fewlabel.classify.calibration import USUAL_SHARPNESS, balanced, best_sharpness, softmax
from fewlabel.classify.scaling import VIEWS, informed_scales
from fewlabel.classify.svm import Linear, Texts, scores_of, train_svm
from fewlabel.runtime.arrays import F32, F64, I64
from fewlabel.runtime.threads import run_shards
lazy from fewlabel.classify.rule_teacher import RuleTeacher

_COST = 10.0  # The SVM's C for a labelled text.
_PSEUDO_LABEL_COST = 1.0
_ADDED_SHARE = 0.9  # The share of the unlabelled texts that get a pseudo-label.
_TEACHER_SHARPNESS = 8.0
_VIEW_WEIGHT = 0.3
_RULE_WEIGHT = 0.3
_RULES_WORTH = 300  # In estimating class shares, rules count as this many labelled texts.
_FOLDS, _ENOUGH_HELD_OUT = 4, 2000
_MIN_LABELS_TO_VALIDATE = 20


class TrainingResult(NamedTuple):
    model: Linear
    sharpness: float  # The factor on scores before the softmax: an inverse temperature.
    report: dict[str, Any]


def supervised_svm(
    texts: Texts,
    scales: F32,
    which: I64,
    classes: I64,
    n_classes: int,
    seed: int,
    dual_coefficients: F32 | None = None,
) -> Linear:
    """Train an SVM on the labelled texts numbered `which`. This is the first stage of training.

    `dual_coefficients` is for a warm start, as in `train_svm`.
    """
    scales = informed_scales(texts, scales, which, np.eye(n_classes, dtype=np.float32)[classes])
    costs = np.full(len(which), _COST, np.float32)
    return train_svm(
        texts, scales, which, classes, n_classes, costs, seed, dual_coefficients=dual_coefficients
    )


@dataclass(frozen=True)
class Learner:
    """Holds the features of all texts, and trains on any subset of the labelled ones.

    In each method, `which` numbers the labelled texts to use, `classes` gives their classes, and
    `base` is the supervised SVM trained on them, or None if there are only rules.
    """

    texts: Texts
    scales: F32
    kinds: I64
    n_classes: int
    unlabelled: I64
    rules: RuleTeacher | None
    seed: int

    def _scores(self, model: Linear, which: I64) -> F32:
        return scores_of(self.texts, model, which)[:, : self.n_classes]

    def _fit(self, scales: F32, which: I64, classes: I64, n_guessed: int = 0) -> Linear:
        costs = np.full(len(which), _COST, np.float32)
        costs[len(which) - n_guessed :] = _PSEUDO_LABEL_COST
        return train_svm(self.texts, scales, which, classes, self.n_classes, costs, self.seed)

    def supervised(self, which: I64, classes: I64) -> Linear:
        return supervised_svm(self.texts, self.scales, which, classes, self.n_classes, self.seed)

    def _teacher_scores(self, which: I64, classes: I64, base: Linear | None) -> F32:
        """Score the unlabelled texts with the base SVM, an SVM for each view, and the rules."""
        scores = np.zeros((len(self.unlabelled), self.n_classes), np.float32)
        if base is not None:
            scores += self._scores(base, self.unlabelled)
            for view in VIEWS:
                view_model = self._fit(base.scales * np.isin(self.kinds, view), which, classes)
                scores += _VIEW_WEIGHT * self._scores(view_model, self.unlabelled)
            scores /= 1 + _VIEW_WEIGHT * len(VIEWS)
        if self.rules:
            scores += _RULE_WEIGHT * np.log(
                self.rules.beliefs(which, classes)[self.unlabelled] + 1e-6
            )
        return scores

    def semi_supervised(
        self, which: I64, classes: I64, base: Linear | None, shares: F64 | None
    ) -> tuple[Linear, int]:
        """Train with pseudo-labels, and return the model and the number of texts added.

        Each class takes the unlabelled texts that most probably belong to it, up to its share.
        """
        scores = self._teacher_scores(which, classes, base)
        beliefs = softmax(_TEACHER_SHARPNESS * scores)
        if shares is not None:
            trust = len(which) / (len(which) + _RULES_WORTH * bool(self.rules))
            beliefs = balanced(
                scores, trust * shares + (1 - trust) * beliefs.mean(axis=0), _TEACHER_SHARPNESS
            )
        guesses, quotas = beliefs.argmax(axis=1), np.ceil(_ADDED_SHARE * beliefs.sum(axis=0))
        order = np.lexsort((-beliefs.max(axis=1), guesses))
        ranks = np.arange(len(order)) - guesses[order].searchsorted(guesses[order])
        added = order[ranks < quotas[guesses[order]]]
        everything = np.concatenate((which, self.unlabelled))
        beliefs = np.vstack((np.eye(self.n_classes, dtype=np.float32)[classes], beliefs))
        scales = informed_scales(self.texts, self.scales, everything, beliefs)
        which = np.append(which, self.unlabelled[added])
        classes = np.append(classes, guesses[added])
        return self._fit(scales, which, classes, len(added)), len(added)

    def _shares(self, classes: I64, held_out: F32 | None, base: Linear | None) -> F64 | None:
        """Return the labelled texts' class shares, if they also hold for the unlabelled texts.

        Return None if a G-test finds that the model's predictions are distributed differently over
        the two sets.
        """
        counts = np.bincount(classes, minlength=self.n_classes)
        if base is None or held_out is None or not counts.all():
            return None
        guesses = (held_out, self._scores(base, self.unlabelled))
        table = (
            np.array(
                [np.bincount(each.argmax(axis=1), minlength=self.n_classes) for each in guesses]
            )
            + 0.5
        )
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        g_statistic, freedom = 2 * (table * np.log(table / expected)).sum(), self.n_classes - 1
        return counts / len(classes) if g_statistic < freedom + 4 * np.sqrt(2 * freedom) else None

    def _folds(self, classes: I64) -> list[I64]:
        """Return stratified folds for cross-validation: fewer if labels are many, none if few."""
        shuffled = np.random.default_rng(self.seed).permutation(len(classes))
        order = shuffled[np.argsort(classes[shuffled], kind="stable")]
        wanted = min(_FOLDS, -(-_ENOUGH_HELD_OUT * _FOLDS // max(1, len(classes))))
        return [
            order[k::_FOLDS]
            for k in range(wanted if len(classes) >= _MIN_LABELS_TO_VALIDATE else 0)
        ]

    def learn(self, which: I64, classes: I64, threads: int) -> TrainingResult:
        """Train with and without pseudo-labels, and choose a model by cross-validation."""
        folds = self._folds(classes)
        training_sets = [np.delete(np.arange(len(which)), fold) for fold in (*folds, which[:0])]
        truth = classes[np.concatenate([which[:0], *folds])]

        def held_out(models: list[Any]) -> F32 | None:
            fold_scores = [
                self._scores(model, which[fold]) for model, fold in zip(models, folds, strict=False)
            ]
            return np.vstack(fold_scores) if fold_scores else None

        def result(model: Linear, scores: F32 | None, **report: Any) -> TrainingResult:
            if scores is None:
                return TrainingResult(model, USUAL_SHARPNESS, report)
            report["held_out_accuracy"] = float((scores.argmax(axis=1) == truth).mean())
            return TrainingResult(model, best_sharpness(scores, truth), report)

        base_models = run_shards(
            lambda k: (
                self.supervised(which[training_sets[k]], classes[training_sets[k]])
                if len(which)
                else None
            ),
            len(training_sets),
            threads,
        )
        base_scores, base = held_out(base_models), base_models[-1]
        if base is not None and not len(self.unlabelled):
            return result(base, base_scores, method="supervised", added=0)
        shares = self._shares(classes, base_scores, base)
        self_trained = run_shards(
            lambda k: self.semi_supervised(
                which[training_sets[k]], classes[training_sets[k]], base_models[k], shares
            ),
            len(training_sets),
            threads,
        )
        scores = held_out([model for model, _ in self_trained])
        if base is not None and scores is not None and base_scores is not None:
            gains = (scores.argmax(axis=1) == truth).astype(int) - (
                base_scores.argmax(axis=1) == truth
            )
            if gains.sum() < -0.5 * np.sqrt(np.abs(gains).sum()):
                return result(base, base_scores, method="supervised", added=0, fell_back=True)
        return result(self_trained[-1][0], scores, method="auto", added=self_trained[-1][1])
