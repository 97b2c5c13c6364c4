"""Checks an answer before it is saved: that it is well formed, and that it conflicts with none."""

import hashlib
import itertools

from fewlabel.formats.annotations.project import Project
from fewlabel.project.learner import Learner
from fewlabel.project.rule_changes import rule_set
from fewlabel.project.store import ConflictError
from fewlabel.rules.syntax import NOTHING
from fewlabel.runtime.errors import InputError, require_choice
from fewlabel.text.judgements import KINDS, SKIP, WORD, Answer


def stamp_of(text: str) -> str:
    """Return a short hash of a document's text.

    After an import is undone, a new document can take an old one's number. The page sends the
    stamp with the number, so that an answer is never saved to the wrong text.
    """
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def has_stamp(project: Project, document: int, stamp: str) -> bool:
    return document < len(project.documents) and stamp_of(project.documents[document].text) == stamp


def saved_answer(project: Project, answer_id: int) -> Answer:
    """Return the answer with this id, or raise `ConflictError` if it no longer applies."""
    if answer_id not in project.answers:
        raise ConflictError("this answer has been changed or removed meanwhile")
    return project.answers[answer_id]


def _require_valid_offsets(answer: Answer, length: int) -> None:
    for ranges in ([answer.asked], answer.stretches, answer.spans):
        offsets = [0, *(offset for each in ranges for offset in each[:2]), length]
        if offsets != sorted(offsets) or any(each[0] == each[1] for each in ranges):
            raise InputError("stretches and spans must be in order, apart, and within the text")
    for span in answer.spans:
        if not any(start <= span.start and span.end <= end for start, end in answer.stretches):
            raise InputError("each span must lie within a stretch that the answer covers")


def require_valid_answer(answer: Answer, project: Project, learner: Learner | None) -> None:
    """Raise `InputError` unless the answer's offsets, types and fields suit the project."""
    require_choice("the answer's kind", answer.kind, KINDS)
    if not learner or not 0 <= answer.document < len(learner.documents):
        raise InputError(f"there is no document {answer.document}; reload the page")
    length = len(project.documents[answer.document].text)
    _require_valid_offsets(answer, length)

    # A type that has just been added can be used only once the learner has been rebuilt.
    learnable = (*learner.loop.pool.model.span_windows.tags.type_names, NOTHING)
    types = [name for name in project.types if name in learnable]
    for span in answer.spans:
        require_choice("the type", span.label, types)
    if answer.kind == WORD:
        require_choice("the type", answer.label, [NOTHING, *project.types])

    needs_stretches = answer.kind not in (WORD, SKIP)
    if needs_stretches != bool(answer.stretches) or (answer.label and answer.kind != WORD):
        raise InputError(
            f"this answer's fields do not suit its kind, {answer.kind}: only a word has a label, "
            "and every kind but word and skip needs stretches"
        )
    class_spans = [] if answer.kind == SKIP else [(0, length)]
    if project.has_classes and [span[:2] for span in answer.spans] != class_spans:
        raise InputError("choose a class for the whole text")
    if answer.rule:
        rule_set([answer.rule])  # A rule that does not parse must not be saved.


def _overlap(a: Answer, b: Answer) -> bool:
    if a.word or b.word:
        return a.word == b.word
    return a.asked == b.asked or any(
        a_start < b_end and b_start < a_end
        for a_start, a_end in a.stretches
        for b_start, b_end in b.stretches
    )


def find_concurrent_answer(answer: Answer, project: Project, seen: int) -> Answer | None:
    """Return an equal answer that someone saved after revision `seen`, if there is one.

    Raise `ConflictError` if someone has answered differently about the same text since then.
    """
    newest_first = reversed(project.answers.values())
    for other in itertools.takewhile(lambda each: each.id > seen, newest_first):
        is_comparable = other.kind != SKIP and (other.document == answer.document or other.word)
        if is_comparable and _overlap(other, answer):
            if (other.pieces(), other.label) == (answer.pieces(), answer.label):
                return other
            if answer.kind != SKIP:
                raise ConflictError("someone has answered this differently meanwhile")
    return None
