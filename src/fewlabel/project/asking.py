"""Chooses the next question for each person, so that no two people are shown the same text.

Most questions come from the active learner. Every eighth is a random check: a held-out sentence
that the person labels in full, and on which the learning curve is scored.
"""

import itertools
import time
from typing import NamedTuple

from fewlabel.active import questions
from fewlabel.active.questions import Part, Question
from fewlabel.formats.annotations.project import Project
from fewlabel.project.learner import Learner
from fewlabel.text.judgements import CHECK, QUESTION, WORD, Answer

_LEASE_SECONDS = 120
_CHECK_EVERY = 8


class _Lease(NamedTuple):
    question: Question
    expiry: float


class QuestionPicker:
    """Leases each question to one person, until they answer it or the lease expires.

    `who` identifies a person's browser tab. The caller holds the session's lock.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        self._leases: dict[str, _Lease] = {}

    def release(self, who: str) -> None:
        self._leases.pop(who, None)

    def release_all(self) -> None:
        self._leases.clear()

    def pick(self, learner: Learner, who: str, wants_check: bool) -> Question | None:
        """Lease a planned question or a check to `who`. Return None if no planned one is free."""
        now = time.monotonic()
        self._leases = {name: lease for name, lease in self._leases.items() if lease.expiry > now}
        held = self._leases.pop(who, None)
        if held and not wants_check and learner.loop.is_open(held.question):
            return self._lease(who, held.question)
        if (wants_check or self._is_check_due()) and (check := self.pick_check(learner, who)):
            return check
        shown = [part for lease in self._leases.values() for part in lease.question.parts]

        def is_shown(question: Question) -> bool:
            return any(part.low <= question.parts[0].first < part.high for part in shown)

        question = learner.loop.ask(avoid=is_shown)
        return question and self._lease(who, question)

    def pick_check(self, learner: Learner, who: str) -> Question | None:
        """Lease to `who` the next held-out sentence that has no labels, if one is free."""
        loop, bounds = learner.loop, learner.documents.segments.bounds
        leased = {lease.question for lease in self._leases.values()}
        firsts, ends = bounds[learner.checks].tolist(), bounds[learner.checks + 1].tolist()
        for first, end in zip(firsts, ends, strict=True):
            question = Question(CHECK, (Part(first, first, end, end),))
            is_unlabelled = (loop.label_ids[first:end] == loop.unknown).all()
            if is_unlabelled and question not in leased and loop.is_open(question):
                return self._lease(who, question)
        return None

    def pick_again(self, learner: Learner, who: str, answer: Answer) -> Question | None:
        """Lease to `who` the question of a draft or an undone answer, if it is still open."""
        if answer.document >= len(learner.documents):
            return None
        question, loop = learner.question_of(answer), learner.loop
        if not (question and loop.is_open(question)):
            return None
        first = question.parts[0].first
        if question.kind == questions.WORD:
            question = question._replace(parts=loop.uses_of(first))
        elif answer.kind == CHECK or loop.held_out[first]:
            question = question._replace(kind=CHECK)
        return self._lease(who, question)

    def _lease(self, who: str, question: Question) -> Question:
        self._leases[who] = _Lease(question, time.monotonic() + _LEASE_SECONDS)
        return question

    def _is_check_due(self) -> bool:
        latest = itertools.islice(reversed(self._project.answers.values()), _CHECK_EVERY - 1)
        return sum(answer.kind in (QUESTION, WORD) for answer in latest) == _CHECK_EVERY - 1
