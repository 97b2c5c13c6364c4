"""`--method auto` and `supervised`. docs/methods.md describes them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fewlabel.classify.calibration import USUAL_SHARPNESS, balanced, best_sharpness, softmax
from fewlabel.classify.scaling import VIEWS, informed_scales
from fewlabel.classify.svm import Linear, Texts, scores_of, train_svm
from fewlabel.runtime.arrays import F32, F64, I64
from fewlabel.runtime.threads import run_shards
lazy from fewlabel.classify.rule_teacher import RuleTeacher

_COST = 10.0
_GUESS_COST = 1.0
_ADDED_SHARE = 0.9
_SHARPNESS = 8.0
_VIEW_SAY = 0.3
_RULE_SAY = 0.3
_RULES_WORTH = 300  # In labelled texts, as a guide to the classes' shares.
_FOLDS, _ENOUGH_HELD_OUT = 4, 2000
_LEAST_TO_JUDGE = 20


class Outcome(NamedTuple):
    model: Linear
    sharpness: float
    report: dict[str, Any]


def supervised_svm(
    texts: Texts, scales: F32, which: I64, classes: I64, n_classes: int, seed: int
) -> Linear:
    """The first stage of training: an SVM on the labelled texts `which`."""
    scales = informed_scales(texts, scales, which, np.eye(n_classes, dtype=np.float32)[classes])
    costs = np.full(len(which), _COST, np.float32)
    return train_svm(texts, scales, which, classes, n_classes, costs, seed)


@dataclass(frozen=True)
class Learner:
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
        costs = np.repeat(np.float32((_COST, _GUESS_COST)), (len(which) - n_guessed, n_guessed))  # type: ignore[arg-type]
        return train_svm(self.texts, scales, which, classes, self.n_classes, costs, self.seed)

    def supervised(self, which: I64, classes: I64) -> Linear:
        return supervised_svm(self.texts, self.scales, which, classes, self.n_classes, self.seed)

    def _opinion(self, which: I64, classes: I64, whole: Linear | None) -> F32:
        """Of the unlabelled texts: that of the whole model, of each view, and of the rules."""
        scores = np.zeros((len(self.unlabelled), self.n_classes), np.float32)
        if whole is not None:
            scores += self._scores(whole, self.unlabelled)
            for view in VIEWS:
                own = self._fit(whole.scales * np.isin(self.kinds, view), which, classes)
                scores += _VIEW_SAY * self._scores(own, self.unlabelled)
            scores /= 1 + _VIEW_SAY * len(VIEWS)
        if self.rules:
            scores += _RULE_SAY * np.log(self.rules.beliefs(which, classes)[self.unlabelled] + 1e-6)
        return scores

    def semi_supervised(
        self, which: I64, classes: I64, whole: Linear | None, shares: F64 | None
    ) -> tuple[Linear, int]:
        """Also gives the number of texts added. Each class adds its surest, up to its share."""
        scores = self._opinion(which, classes, whole)
        beliefs = softmax(_SHARPNESS * scores)
        if shares is not None:
            trust = len(which) / (len(which) + _RULES_WORTH * bool(self.rules))
            beliefs = balanced(
                scores, trust * shares + (1 - trust) * beliefs.mean(axis=0), _SHARPNESS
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

    def _shares(self, classes: I64, held_out: F32 | None, whole: Linear | None) -> F64 | None:
        """Of the classes among the unlabelled texts; None if the labelled ones are no guide.

        They are none if the model's guesses are spread otherwise over the two, by a G-test.
        """
        counts = np.bincount(classes, minlength=self.n_classes)
        if whole is None or held_out is None or not counts.all():
            return None
        guesses = (held_out, self._scores(whole, self.unlabelled))
        table = (
            np.array(
                [np.bincount(each.argmax(axis=1), minlength=self.n_classes) for each in guesses]
            )
            + 0.5
        )
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        surprise, freedom = 2 * (table * np.log(table / expected)).sum(), self.n_classes - 1
        return counts / len(classes) if surprise < freedom + 4 * np.sqrt(2 * freedom) else None

    def _folds(self, classes: I64) -> list[I64]:
        """Each has its share of every class."""
        shuffled = np.random.default_rng(self.seed).permutation(len(classes))
        order = shuffled[np.argsort(classes[shuffled], kind="stable")]
        wanted = min(_FOLDS, -(-_ENOUGH_HELD_OUT * _FOLDS // max(1, len(classes))))
        return [order[k::_FOLDS] for k in range(wanted if len(classes) >= _LEAST_TO_JUDGE else 0)]

    def learn(self, which: I64, classes: I64, threads: int) -> Outcome:
        folds = self._folds(classes)
        kept = [np.delete(np.arange(len(which)), fold) for fold in (*folds, which[:0])]
        truth = classes[np.concatenate([which[:0], *folds])]

        def held_out(models: list[Any]) -> F32 | None:
            found = [
                self._scores(model, which[fold]) for model, fold in zip(models, folds, strict=False)
            ]
            return np.vstack(found) if found else None

        def outcome(model: Linear, scores: F32 | None, **report: Any) -> Outcome:
            if scores is None:
                return Outcome(model, USUAL_SHARPNESS, report)
            report["held_out_accuracy"] = float((scores.argmax(axis=1) == truth).mean())
            return Outcome(model, best_sharpness(scores, truth), report)

        plain = run_shards(
            lambda k: self.supervised(which[kept[k]], classes[kept[k]]) if len(which) else None,
            len(kept),
            threads,
        )
        plain_scores, whole = held_out(plain), plain[-1]
        if whole is not None and not len(self.unlabelled):
            return outcome(whole, plain_scores, method="supervised", added=0)
        shares = self._shares(classes, plain_scores, whole)
        taught = run_shards(
            lambda k: self.semi_supervised(which[kept[k]], classes[kept[k]], plain[k], shares),
            len(kept),
            threads,
        )
        scores = held_out([model for model, _ in taught])
        if whole is not None and scores is not None and plain_scores is not None:
            gains = (scores.argmax(axis=1) == truth).astype(int) - (
                plain_scores.argmax(axis=1) == truth
            )
            if gains.sum() < -0.5 * np.sqrt(np.abs(gains).sum()):
                return outcome(whole, plain_scores, method="supervised", added=0, fell_back=True)
        return outcome(taught[-1][0], scores, method="auto", added=taught[-1][1])
