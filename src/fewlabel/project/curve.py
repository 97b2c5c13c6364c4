"""Computes a project's learning curve: the model's F1 against the number of answers.

The curve is scored on a test file, or on checks: random sentences that the annotator labels whole.
The questions that the model chose are harder than ordinary text, so they are never used. Each point
is a new model, trained on the first N answers without the checked sentences. All points are
therefore scored on the same checks, and changing an answer changes every later point.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fewlabel.crf.parameters import Parameters
from fewlabel.lattice.types import Batch
from fewlabel.project.learner import Learner
from fewlabel.project.rule_changes import rule_set
from fewlabel.project.session import Session
from fewlabel.runtime.arrays import I32, I64, take_runs
from fewlabel.runtime.errors import log
from fewlabel.text.judgements import CHECK, IMPORT, SKIP, Answer
from fewlabel.text.schemes import Scheme
from fewlabel.text.spans import find_spans
from fewlabel.text.tokens import Column, Corpus

MIN_CHECKS = 3
_GROWTH = 1.4
_POLL_SECONDS = 2.0
_RESAMPLES = 400


def _sizes(total: int) -> list[int]:
    """Return the numbers of answers at which the curve has points."""
    sizes, size = [0], 5
    while size < total:
        sizes.append(size)
        size = 5 * int(np.ceil(size * _GROWTH / 5))
    return sorted({*sizes, total})


def _spans(scheme: Scheme, labels: Column, bounds: I64) -> set[tuple[int, int, str]]:
    tags = scheme.tags(labels.values)
    spans = find_spans(tags, labels.ids, bounds)
    return {(a, b, tags.type_names[k]) for a, b, k in np.transpose(spans).tolist()}


def score_with_interval(
    scheme: Scheme, gold: Column, predicted: Column, bounds: I64
) -> dict[str, float]:
    """Return F1 with its 90% interval, from a bootstrap over the sequences."""

    def per_sequence(spans: set[tuple[int, int, str]]) -> I64:
        starts = np.array([span[0] for span in spans], np.int64)
        return np.bincount(bounds.searchsorted(starts, side="right"), minlength=len(bounds))[1:]

    gold_spans, predicted_spans = _spans(scheme, gold, bounds), _spans(scheme, predicted, bounds)
    correct = per_sequence(gold_spans & predicted_spans)
    total = per_sequence(gold_spans) + per_sequence(predicted_spans)
    draws = np.random.default_rng(0).poisson(1, (_RESAMPLES, len(correct)))
    # Add one span that is correct in half the draws, so a few perfect checks give a wide interval.
    extra = np.arange(_RESAMPLES) % 2
    low, high = np.quantile((2 * (draws @ correct + extra)) / (draws @ total + 2), (0.05, 0.95))
    f1 = 2 * int(correct.sum()) / max(1, int(total.sum()))
    return {"f1": float(f1), "low": float(min(low, f1)), "high": float(max(high, f1))}


class _TestSet(NamedTuple):
    batch: Batch
    sequences: I64  # The batch's sequences that have gold labels.
    gold: Column
    hidden: I64  # Tokens of the pool that the curve's models must not learn.


class Curve:
    """The learning curve of an open project. `update` recomputes `points`."""

    def __init__(self, session: Session, test: Corpus | None) -> None:
        self._session, self._test = session, test
        self.has_test = test is not None
        self.points: list[dict[str, Any]] = []
        self.size = 0  # The number of sequences that the curve is scored on.
        self._learner: Learner | None = None
        self._paths: dict[tuple[Any, ...], I32] = {}  # Each point's predictions, cached.

    def _train(
        self, learner: Learner, answers: Sequence[Answer], hidden: I64, rules: list[str]
    ) -> Parameters:
        documents, loop, _ = learner
        label_ids, by_document = np.full_like(loop.label_ids, loop.unknown), defaultdict(list)
        for answer in answers:
            by_document[answer.document].append(answer)
        for document, its_answers in by_document.items():
            loop.answers.record(label_ids, documents.segments, document, its_answers)
        label_ids[hidden] = loop.unknown
        lines = [*rules, *(answer.rule for answer in answers if answer.rule)]
        return loop.trained_on(label_ids, rules=rule_set(lines).rules)

    def _test_set(self, learner: Learner, answers: Sequence[Answer], label_ids: I32) -> _TestSet:
        documents, loop, checks = learner
        pool = loop.pool
        firsts = [
            documents.tokens_of(each.document, each.asked)[0]
            for each in answers
            if each.kind == CHECK
        ]
        checked = np.unique(pool.sequence_of[np.array(firsts, np.int64)]).astype(np.int64)
        checked = checked[
            np.logical_and.reduceat(label_ids < loop.unknown, pool.batch.bounds[:-1])[checked]
        ]
        hidden = documents.tokens_in(documents.with_duplicates(checked))
        if self._test is not None:
            return _TestSet(
                pool.batch_of(self._test.tokens),
                np.arange(len(self._test.tokens.bounds) - 1),
                self._test.labels,
                hidden,
            )
        # Future checks are decoded too, so that scoring a new check needs no retraining.
        decoded = np.union1d(checks, checked)
        gold = Column(label_ids[documents.tokens_in(checked)], pool.model.labels)
        return _TestSet(pool.batch.take(decoded), decoded.searchsorted(checked), gold, hidden)

    def update(self) -> None:
        session = self._session
        with session.lock:
            if (learner := session.learner) is None:
                return
            project, label_ids = session.project.snapshot(), learner.loop.label_ids.copy()
        model = learner.loop.pool.model
        prefix = "B-" * model.scheme.has_spans
        # During a rebuild, answers may refer to documents or types that the learner lacks.
        answers = [
            each
            for each in project.answers.values()
            if each.document < len(learner.documents)
            and all(prefix + str(span.label) in model.label_numbers for span in each.spans)
        ]
        batch, sequences, gold, hidden = self._test_set(learner, answers, label_ids)
        self.size = len(sequences)
        if self.size < (1 if self.has_test else MIN_CHECKS):
            self.points = []
            return
        if learner is not self._learner:
            self._learner, self._paths = learner, {}
        imported = [each for each in answers if each.kind == IMPORT]
        given = [each for each in answers if each.kind not in (IMPORT, CHECK, SKIP)]
        rules, points, paths = project.rule_lines(of_words=False), [], {}
        bounds, tokens = take_runs(batch.bounds, sequences)
        for size in _sizes(len(given)):
            used = [*imported, *given[:size]]
            key = (
                learner.loop.pool.needs_teaching,
                batch.bounds.tobytes(),
                *(each.id for each in used),
            )
            if (path := self._paths.get(key)) is None:
                path = (
                    self._train(learner, used, hidden, rules)
                    .lattice(batch)
                    .best_paths(None, 1)
                    .labels[0]
                )
            paths[key], predicted = path, Column(path[tokens], model.labels)
            points.append(
                {"answers": size, **score_with_interval(model.scheme, gold, predicted, bounds)}
            )
        self.points, self._paths = points, paths

    def keep_updated(self) -> None:
        """Update the curve whenever the session has changed. This never returns."""
        seen = -1
        while True:
            time.sleep(_POLL_SECONDS)
            if seen != (seen := self._session.retrainer.changes):
                try:
                    self.update()
                except Exception as error:
                    log.warning(
                        f"the learning curve could not be drawn ({type(error).__name__}: {error})"
                    )
