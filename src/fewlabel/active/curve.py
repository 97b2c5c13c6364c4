"""A project's learning curve. It is scored on a test file or on checks, never on chosen questions.

Each point is a model trained afresh on the first answers, without the checked sentences, so all
points are scored on all checks so far, and a changed answer changes every point that follows it.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from fewlabel.active.session import Session, State, rule_set
from fewlabel.crf.parameters import Parameters
from fewlabel.lattice.types import Batch
from fewlabel.runtime.arrays import I64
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
    f1 = 2 * right.sum() / max(1, either.sum())
    return {"f1": float(f1), "low": float(min(low, f1)), "high": float(max(high, f1))}


class Curve:
    def __init__(self, session: Session, test: Corpus | None) -> None:
        self._session, self._test = session, test
        self.has_test = test is not None
        self.points: list[dict[str, Any]] = []
        self.size = 0 if test is None else len(test.tokens.bounds) - 1
        self._models: dict[tuple[Any, ...], Parameters] = {}

    def _model(
        self, state: State, answers: Sequence[Answer], checked: I64, rules: list[str]
    ) -> Parameters:
        workspace, loop, _ = state
        said, own = np.full_like(loop.said, loop.unknown), defaultdict(list)
        for answer in answers:
            own[answer.document].append(answer)
        for document, each in own.items():
            workspace.paint(loop, said, document, each)
        said[checked] = loop.unknown
        lines = [*rules, *(answer.rule for answer in answers if answer.rule)]
        return loop.trained_on(said, rules=rule_set(lines).rules)

    def update(self) -> None:
        session = self._session
        with session.lock:
            if (state := session.state) is None:
                return
            project, said = session.project.snapshot(), state.loop.said.copy()
        workspace, loop, _ = state
        pool, bounds, known = loop.pool, workspace.segments.bounds, set(loop.pool.model.labels)
        prefix = "B-" * workspace.scheme.has_spans
        answers = [  # Some may have come with documents or types that this state does not have yet.
            each
            for each in project.answers.values()
            if each.document < len(workspace.segments.documents) - 1
            and known.issuperset(prefix + str(span.label) for span in each.spans)
        ]
        firsts = [
            workspace.tokens_of(each.document, each.asked)[0]
            for each in answers
            if each.kind == CHECK
        ]
        sequences = np.unique(pool.sequence_of[np.array(firsts, np.int64)]).astype(np.int64)
        sequences = sequences[np.logical_and.reduceat(said < loop.unknown, bounds[:-1])[sequences]]
        checked = workspace.tokens_in(sequences)
        batch: Batch
        if self._test is None:
            self.size, batch = len(sequences), pool.batch.take(sequences)
            gold = Column(said[checked], pool.model.labels)
        else:
            batch, gold = pool.batch_of(self._test.tokens), self._test.labels
        if self.size < (LEAST_CHECKS if self._test is None else 1):
            self.points = []
            return
        imported = [each for each in answers if each.kind == IMPORT]
        given = [each for each in answers if each.kind not in (IMPORT, CHECK, SKIP)]
        rules, points, kept = project.rule_lines(of_words=False), [], {}
        for size in _sizes(len(given)):
            used = [*imported, *given[:size]]
            key = (id(pool), *rules, *(each.id for each in used))
            model = kept[key] = self._models.get(key) or self._model(state, used, checked, rules)
            predicted = Column(model.lattice(batch).best_paths(None, 1).labels[0], model.labels)
            points.append(
                {
                    "answers": size,
                    **score_with_interval(model.scheme, gold, predicted, batch.bounds),
                }
            )
        self.points, self._models = points, kept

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
