"""The views that list things: earlier answers, documents, rules, and a rule's matches."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import regex

from fewlabel.formats.annotations.project import Project
from fewlabel.project.rule_changes import list_definitions, rule_set
from fewlabel.project.session import Session
from fewlabel.rules.matching import Matcher
from fewlabel.rules.syntax import NOTHING
from fewlabel.text.folding import fold
from fewlabel.text.judgements import EDIT, Answer, Piece, Stretch
from fewlabel.web.views import View

_PAGE_ROWS = 50
_SHOWN_HITS = 12
_CONTEXT_UNITS = 14  # On each side of a snippet.
_UNIT = r"[^\W\p{Han}]+|\X"  # A word, or a character with its accents.
_MAX_SNIPPET_LENGTH = 320


def _snippet(text: str, stretches: Sequence[Stretch], spans: list[Piece]) -> list[list[Any]]:
    """Return stretches of text with some context, as runs of [text, label].

    The label is a span's type, "" for other text in a stretch, or None for the text around them.
    """
    start = stretches[0][0]
    end, reach = min(stretches[-1][1], start + _MAX_SNIPPET_LENGTH), 20 * _CONTEXT_UNITS
    before = regex.findall(_UNIT, text[max(0, start - reach) : start])[-_CONTEXT_UNITS:]
    runs: list[list[Any]] = [["".join(before), None]]
    for piece in Answer(EDIT, 0, (start, end), stretches, spans).pieces():
        runs.append([text[start : min(piece.start, end)], None])
        if piece.start >= end:
            start = max(start, end)
            break
        start = piece.end if piece.label else min(piece.end, end)
        runs.append([text[piece.start : start][:_MAX_SNIPPET_LENGTH], piece.label or ""])
    after = regex.findall(_UNIT, text[start : start + reach])[:_CONTEXT_UNITS]
    runs.append(["".join(after), None])
    return [run for run in runs if run[0]]


def _matches(query: str, *texts: str) -> bool:
    return not query or any(fold(query).casefold() in fold(text).casefold() for text in texts)


def _page_of[Item](items: Iterable[Item], skip: int, row_of: Callable[[Item], View]) -> View:
    page = list(itertools.islice(items, skip, skip + _PAGE_ROWS + 1))
    return {"rows": [row_of(item) for item in page[:_PAGE_ROWS]], "more": len(page) > _PAGE_ROWS}


def answer_row(project: Project, answer: Answer) -> View:
    document, stretches = project.documents[answer.document], answer.stretches or [answer.asked]
    spans = list(answer.spans)
    if not spans and answer.label not in (None, NOTHING):
        spans = [Piece(*answer.asked, answer.label)]
    return {
        "id": answer.id,
        "kind": answer.kind,
        "time": answer.time,
        "document": answer.document,
        "at": stretches[0][0],
        "name": str(document.id),
        "runs": _snippet(document.text, stretches, spans),
    }


def history_view(session: Session, query: str, skip: int) -> View:
    """Return a page of the answers whose text or types contain `query`, newest first."""
    project = session.project

    def is_wanted(answer: Answer) -> bool:
        text = project.documents[answer.document].text
        texts = (text[start:end] for start, end in answer.stretches or [answer.asked])
        labels = (str(span.label) for span in answer.spans)
        return _matches(query, *texts, *labels, answer.label or "")

    answers = filter(is_wanted, reversed(project.answers.values()))
    return _page_of(answers, skip, lambda answer: answer_row(project, answer))


def documents_view(session: Session, query: str, skip: int) -> View:
    """Return a page of the documents whose name or text contains `query`."""
    documents = session.project.documents

    def row_of(number: int) -> View:
        return {
            "document": number,
            "name": str(documents[number].id),
            "runs": [[documents[number].text[:160], None]],
            "answers": len(session.answers_of.get(number, ())),
        }

    numbers = (k for k, each in enumerate(documents) if _matches(query, str(each.id), each.text))
    return _page_of(numbers, skip, row_of)


def hits_view(session: Session, line: str) -> View:
    """Return how often a rule would match, with examples from all through the project.

    Matching can be slow, so call this without the session's lock.
    """
    with session.lock:
        documents, loop, _ = session.require_learner()
        lists = list_definitions(session.project.rule_lines())
    if not (rules := rule_set([*lists, line]).rules):
        return {"hits": 0, "rows": []}
    Matcher(rules).require_quick()
    firsts, ends = loop.pool.hits(rules)
    sample = np.linspace(0, len(firsts) - 1, min(_SHOWN_HITS, len(firsts))).astype(int)
    rows = []
    for k in np.unique(sample).tolist():
        number = documents.document_of(firsts[k])
        start, end = documents.characters_of(firsts[k], ends[k])
        document, label = session.project.documents[number], rules[0].label
        spans = [] if label == NOTHING else [Piece(start, end, label)]
        runs = _snippet(document.text, [(start, end)], spans)
        rows.append({"document": number, "at": start, "name": str(document.id), "runs": runs})
    return {"hits": len(firsts), "rows": rows}


def rules_view(session: Session) -> View:
    """Return the typed rules, then those made by answers about words, then those of `--rules`."""
    project = session.project
    rows = [{"id": k, "text": text, "given": given} for k, (text, given) in project.rules.items()]
    rows += [
        {"answer": each.id, "text": each.rule} for each in project.answers.values() if each.rule
    ]
    return {"rows": sorted(rows, key=lambda row: bool(row.get("given")))}
