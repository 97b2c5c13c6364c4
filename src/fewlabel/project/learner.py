"""Builds the active learner for a project, and keeps its labels in step with the saved answers."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fewlabel.active.loop import Loop
from fewlabel.active.questions import Question
from fewlabel.formats.annotations.project import Project
from fewlabel.project.options import SessionOptions
from fewlabel.project.rule_changes import rule_set
from fewlabel.project.tokenised import TokenisedDocuments
from fewlabel.runtime.arrays import I64
from fewlabel.runtime.threads import thread_count
from fewlabel.text.judgements import EDIT, IMPORT, Answer
from fewlabel.training.answers import late_types, project_labels

_QUICK_TO_TEACH = 20_000  # Tokens. In a larger pool, the rules train the model in the background.


class Learner(NamedTuple):
    """A project's tokenised documents, with the loop that learns from them and asks about them.

    A new one is built whenever the documents, the types or the rules change.
    """

    documents: TokenisedDocuments
    loop: Loop
    checks: I64  # The sequences that are held out for random checks, in the order of asking.

    def question_of(self, answer: Answer) -> Question | None:
        """Return the question that an answer replied to. Imports and corrections have none."""
        if answer.kind in (IMPORT, EDIT):
            return None
        return self.documents.question_of(answer, self.loop.context)

    def relabel(self, document: int, answers: Sequence[Answer]) -> None:
        """Set the labels of a document's tokens from all the answers about that document."""
        self.loop.answers.record(self.loop.label_ids, self.documents.segments, document, answers)

    def mark_answered(self, answers: Iterable[Answer]) -> None:
        """Note when these answers were given, and keep their questions from being asked again."""
        for answer in answers:
            self.loop.answers.record_date(self.documents.segments, answer)
            if question := self.question_of(answer):
                self.loop.close(question)


def build_learner(
    project: Project,
    options: SessionOptions,
    previous: Learner | None = None,
    new_features: bool = False,
) -> Learner | None:
    """Return a learner that has no answers yet, or None if the project has no text.

    Pass `previous` if the documents have not changed. Its tokens are then reused, and so are its
    features unless `new_features` is set.
    """
    if not project.documents:
        return None
    documents = previous.documents if previous else TokenisedDocuments.of(project, options.training)
    if not len(documents.segments):
        return None
    labels = project_labels(project)
    if previous and not new_features:
        pool, checks = previous.loop.pool.with_labels(labels), previous.checks
    else:
        pool = documents.source.pool(labels, rule_set(project.rule_lines(of_words=False)))
        checks = documents.check_order()[: None if options.checks else 0]
    if len(pool) <= _QUICK_TO_TEACH:
        pool.teach()
    threads = thread_count(options.threads)
    loop = Loop(pool, options.strategy, options.context, options.seed, threads)
    loop.answers.late_types = {} if project.has_classes else late_types(project)
    loop.held_out[documents.tokens_in(documents.with_duplicates(checks))] = True
    return Learner(documents, loop, checks)
