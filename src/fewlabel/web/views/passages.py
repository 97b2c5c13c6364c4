"""The views that show text to annotate: a question, an earlier answer, or a page of a document.

Positions in these views count tokens, so the page can never split a character.
"""

import bisect
from collections import Counter
from typing import Any

import numpy as np

from fewlabel.active import questions
from fewlabel.active.questions import Part, Question
from fewlabel.project.answer_checks import stamp_of
from fewlabel.project.learner import Learner
from fewlabel.project.session import Session
from fewlabel.rules.syntax import NOTHING
from fewlabel.runtime.errors import InputError
from fewlabel.text.judgements import CHECK, QUESTION, WORD, Answer, Piece, merge_answers
from fewlabel.text.spans import find_spans
from fewlabel.web.views import View

_EXTRA_CONTEXT = 60  # Tokens sent on each side of a question, for the button "More text".
_PAGE_TOKENS = 600
_MAX_TOKEN_LENGTH = 20_000  # In a class project, a whole text is one token.


def _predicted_spans(learner: Learner, low: int, high: int) -> list[list[Any]]:
    """Return the model's spans in the sequences that hold these tokens, given the answers."""
    loop, bounds = learner.loop, learner.documents.segments.bounds
    if not loop.has_opinions:
        return []
    first, last = int(bounds.searchsorted(low, side="right")) - 1, int(bounds.searchsorted(high))
    batch, model, origin = loop.pool.batch.part(first, last), loop.model, int(bounds[first])
    path = model.lattice(batch).best_paths(loop.masks.part(origin, int(bounds[last])), 1).labels[0]
    tags = model.span_windows.tags
    spans = np.transpose(find_spans(tags, path, batch.bounds)).tolist()
    return [[a + origin, b + origin, tags.type_names[k]] for a, b, k in spans]


def _passage(session: Session, document: int, low: int, high: int, guess: bool) -> View:
    """Return a document's tokens from `low` to `high`, with their spans.

    With `guess`, guesses are included. Where spans overlap, an answer wins over an imported guess,
    and that wins over the model's.
    """
    learner = session.require_learner()
    segments, text = learner.documents.segments, session.project.documents[document].text
    starts, ends = segments.starts[low:high].tolist(), segments.ends[low:high].tolist()

    def as_tokens(pieces: list[Piece]) -> list[list[Any]]:
        return [
            [*learner.documents.tokens_of(document, piece[:2]), piece.label]
            for piece in pieces
            if piece.label and piece.start < ends[-1] and piece.end > starts[0]
        ]

    known = learner.loop.label_ids[low:high] < learner.loop.unknown
    taken, spans = known.copy(), list[View]()
    for source, candidates in (
        ("answer", as_tokens(merge_answers(session.answers_of.get(document, ())))),
        ("import", as_tokens(session.project.guesses.get(document, [])) if guess else []),
        ("model", _predicted_spans(learner, low, high) if guess else []),
    ):
        for first, end, label in candidates:
            run = slice(max(0, first - low), max(0, end - low))
            is_free = not taken[run].any() or (
                source == "model"
                and not known[run].all()
                and not any(each["first"] < run.stop and run.start < each["end"] for each in spans)
            )
            if low <= first and end <= high and (source == "answer" or is_free):
                spans.append(
                    {"first": first - low, "end": end - low, "label": label, "source": source}
                )
                taken[run] = True
            elif source == "answer":
                # The passage's edge cuts this span, so it cannot be shown or changed here.
                known[run] = False
    gaps = [text[a:b] for a, b in zip(ends, [*starts[1:], ends[-1]], strict=True)]
    return {
        "document": document,
        "stamp": stamp_of(text),
        "name": str(session.project.documents[document].id),
        "tokens": [
            [a, b, text[a:b][:_MAX_TOKEN_LENGTH], gap]
            for a, b, gap in zip(starts, ends, gaps, strict=True)
        ],
        "known": known.tolist(),
        "spans": sorted(spans, key=lambda span: span["first"]),
    }


def _part_view(session: Session, part: Part, guess: bool, extra_context: int) -> View:
    documents = session.require_learner().documents
    document = documents.document_of(part.first)
    start, stop = documents.segments.documents[document : document + 2].tolist()
    low, high = max(start, part.low - extra_context), min(stop, part.high + extra_context)
    positions = {name: token - low for name, token in part._asdict().items()}
    return _passage(session, document, low, high, guess) | positions


def _label_at_question(part: View) -> str:
    covering = (span for span in part["spans"] if span["first"] <= part["first"] < span["end"])
    return next((span["label"] for span in covering), NOTHING)


def question_view(session: Session, question: Question | None) -> View:
    """Return a question's passages. With no question, the view's `kind` is None."""
    view: View = {"revision": session.revision, "kind": None, "parts": []}
    if question is None:
        return view
    kind = {questions.STRETCH: QUESTION, questions.WORD: WORD, CHECK: CHECK}[question.kind]
    guess = kind != CHECK  # A guess would bias a check towards the model that it scores.
    extra_context = 0 if kind == WORD else _EXTRA_CONTEXT
    parts = [_part_view(session, part, guess, extra_context) for part in question.parts]
    view |= {"kind": kind, "parts": parts}
    if kind == WORD:
        view["word"] = parts[0]["tokens"][parts[0]["first"]][2]
        view["label"] = Counter(map(_label_at_question, parts)).most_common(1)[0][0]
    return view


def answer_view(session: Session, answer: Answer) -> View:
    """Return an earlier answer as a question, so that the person can change it."""
    documents, loop, _ = session.require_learner()
    stretches = answer.stretches or [answer.asked]
    first, end = documents.tokens_of(answer.document, (stretches[0][0], stretches[-1][1]))
    if answer.word:
        question = Question(questions.WORD, loop.uses_of(first))
    else:
        part = Part.around(documents.segments.bounds, first, end, loop.context)
        question = Question(questions.STRETCH, (part,))
    view = question_view(session, question)
    view |= {"replaces": answer.id, "asked": answer.asked, "stretches": answer.stretches}
    if answer.label:
        view["label"] = answer.label
    elif answer.kind == CHECK:
        view["kind"] = CHECK
    return view


def document_view(session: Session, document: int, page: int | None, at: int) -> View:
    """Return a page of whole sentences. If `page` is None, it is the one with character `at`."""
    documents = session.require_learner().documents
    segments = documents.segments
    limits = segments.documents[document : document + 2].tolist()
    if not 0 <= document < len(documents) or limits[0] == limits[1]:
        raise InputError(f"there is no text in document {document}")
    start, stop = limits
    sentences = segments.bounds.searchsorted([*range(start, stop, _PAGE_TOKENS), stop])
    cuts = np.unique(segments.bounds[sentences]).tolist()
    token = min(stop - 1, start + int(segments.ends[start:stop].searchsorted(at, side="right")))
    if page is None:
        page = bisect.bisect_right(cuts, token) - 1
    page = max(0, min(page, len(cuts) - 2))
    low, high = cuts[page], cuts[page + 1]
    return _passage(session, document, low, high, guess=True) | {
        "revision": session.revision,
        "page": page,
        "pages": len(cuts) - 1,
        "focus": token - low if low <= token < high else 0,
    }
