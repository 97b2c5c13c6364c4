"""A project's learning curve. It is scored on a test file or on checks, never on chosen questions.

Each point is a model trained afresh on the first answers, without the checked sentences, so all
points are scored on all checks so far, and a changed answer changes every point that follows it.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fewlabel.crf.parameters import Parameters
from fewlabel.lattice.types import Batch
from fewlabel.project.session import Session, State, rule_set
from fewlabel.runtime.arrays import I32, I64, take_runs
from fewlabel.runtime.errors import log
from fewlabel.text.judgements import CHECK, IMPORT, SKIP, Answer
from fewlabel.text.schemes import Scheme
from fewlabel.text.spans import find_spans
from fewlabel.text.tokens import Column, Corpus

LEAST_CHECKS = 3
_GROWTH = 1.4
_REST_SECONDS = 2.0
_RESAMPLES = 400


def _sizes(total: int) -> list[int]:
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
    """F1, and the range that holds 90% of its values when the sequences are drawn again."""
    wanted, found = (_spans(scheme, labels, bounds) for labels in (gold, predicted))
    right, either = (
        np.bincount(
            bounds.searchsorted([span[0] for span in spans], side="right"), minlength=len(bounds)
        )[1:]
        for spans in (wanted & found, [*wanted, *found])
    )
    draws = np.random.default_rng(0).poisson(1, (_RESAMPLES, len(right)))
    # One made-up span, right in half the draws, keeps a few flawless checks from looking certain.
    luck = np.arange(_RESAMPLES) % 2
    low, high = np.quantile((2 * (draws @ right + luck)) / (draws @ either + 2), (0.05, 0.95))
    f1 = 2 * int(right.sum()) / max(1, int(either.sum()))
    return {"f1": float(f1), "low": float(min(low, f1)), "high": float(max(high, f1))}


class _Scored(NamedTuple):
    batch: Batch
    sequences: I64  # Those of the batch that have gold labels.
    gold: Column
    hidden: I64  # Tokens of the pool that the curve's models must not learn.


class Curve:
    def __init__(self, session: Session, test: Corpus | None) -> None:
        self._session, self._test = session, test
        self.has_test = test is not None
        self.points: list[dict[str, Any]] = []
        self.size = 0  # The sequences that it is scored on.
        self._state: State | None = None
        self._paths: dict[tuple[Any, ...], I32] = {}

    def _model(
        self, state: State, answers: Sequence[Answer], checked: I64, rules: list[str]
    ) -> Parameters:
        workspace, loop, _ = state
        label_ids, own = np.full_like(loop.label_ids, loop.unknown), defaultdict(list)
        for answer in answers:
            own[answer.document].append(answer)
        for document, each in own.items():
            loop.answers.record(label_ids, workspace.segments, document, each)
        label_ids[checked] = loop.unknown
        lines = [*rules, *(answer.rule for answer in answers if answer.rule)]
        return loop.trained_on(label_ids, rules=rule_set(lines).rules)

    def _scored(self, state: State, answers: Sequence[Answer], label_ids: I32) -> _Scored:
        workspace, loop, checks = state
        pool = loop.pool
        firsts = [
            workspace.tokens_of(each.document, each.asked)[0]
            for each in answers
            if each.kind == CHECK
        ]
        checked = np.unique(pool.sequence_of[np.array(firsts, np.int64)]).astype(np.int64)
        checked = checked[
            np.logical_and.reduceat(label_ids < loop.unknown, pool.batch.bounds[:-1])[checked]
        ]
        hidden = workspace.tokens_in(workspace.with_twins(checked))
        if self._test is not None:
            return _Scored(
                pool.batch_of(self._test.tokens),
                np.arange(len(self._test.tokens.bounds) - 1),
                self._test.labels,
                hidden,
            )
        # The checks to come are decoded too, so that a new one needs no model trained again.
        decoded = np.union1d(checks, checked)
        gold = Column(label_ids[workspace.tokens_in(checked)], pool.model.labels)
        return _Scored(pool.batch.take(decoded), decoded.searchsorted(checked), gold, hidden)

    def update(self) -> None:
        session = self._session
        with session.lock:
            if (state := session.state) is None:
                return
            project, label_ids = session.project.snapshot(), state.loop.label_ids.copy()
        model, documents = state.loop.pool.model, len(state.workspace.segments.documents) - 1
        prefix = "B-" * model.scheme.has_spans
        answers = [  # Some may have come with documents or types that this state does not have yet.
            each
            for each in project.answers.values()
            if each.document < documents
            and all(prefix + str(span.label) in model.label_numbers for span in each.spans)
        ]
        batch, sequences, gold, hidden = self._scored(state, answers, label_ids)
        self.size = len(sequences)
        if self.size < (1 if self.has_test else LEAST_CHECKS):
            self.points = []
            return
        if state is not self._state:
            self._state, self._paths = state, {}
        imported = [each for each in answers if each.kind == IMPORT]
        given = [each for each in answers if each.kind not in (IMPORT, CHECK, SKIP)]
        rules, points, kept = project.rule_lines(of_words=False), [], {}
        bounds, tokens = take_runs(batch.bounds, sequences)
        for size in _sizes(len(given)):
            used = [*imported, *given[:size]]
            key = (
                state.loop.pool.needs_teaching,
                batch.bounds.tobytes(),
                *(each.id for each in used),
            )
            if (path := self._paths.get(key)) is None:
                path = (
                    self._model(state, used, hidden, rules)
                    .lattice(batch)
                    .best_paths(None, 1)
                    .labels[0]
                )
            kept[key], predicted = path, Column(path[tokens], model.labels)
            points.append(
                {"answers": size, **score_with_interval(model.scheme, gold, predicted, bounds)}
            )
        self.points, self._paths = points, kept

    def follow(self) -> None:
        """Keep up with the session, for ever."""
        seen = -1
        while True:
            time.sleep(_REST_SECONDS)
            if seen != (seen := self._session.changes):
                try:
                    self.update()
                except Exception as error:
                    log.warning(
                        f"the learning curve could not be drawn ({type(error).__name__}: {error})"
                    )
