"""A project as the annotation page shows it. The page counts in tokens, and never in characters."""

import bisect
import itertools
from collections import Counter
from typing import Any

import numpy as np
import regex

from fewlabel.active import questions
from fewlabel.active.questions import Part, Question
from fewlabel.formats.annotations.project import Project
from fewlabel.project.session import Session, State, rule_set, stamp_of
from fewlabel.project.store import LastImport
from fewlabel.rules.matching import Matcher
from fewlabel.rules.syntax import NOTHING
from fewlabel.runtime.errors import InputError
from fewlabel.text.folding import fold
from fewlabel.text.judgements import CHECK, IMPORT, QUESTION, SKIP, WORD, Answer, Piece, add_up
from fewlabel.text.spans import find_spans

type View = dict[str, Any]

_SPARE = 60  # Tokens sent on each side, for when more of the text is wanted.
_PAGE = 600
_LISTED = 50
_HITS = 12
_SNIPPET, _LONGEST_SNIPPET = 14, 320
_UNIT = r"[^\W\p{Han}]+|\X"  # A word, or a character with its accents.
_LONGEST_TEXT = 20_000


def _state(session: Session) -> State:
    if session.state is None:
        raise InputError("this project has no documents yet; add some")
    return session.state


def _guessed(state: State, low: int, high: int) -> list[list[Any]]:
    """The model's spans in the sequences that hold these tokens, given what is known of them."""
    loop, bounds = state.loop, state.workspace.segments.bounds
    first, last = int(bounds.searchsorted(low, side="right")) - 1, int(bounds.searchsorted(high))
    batch, model, origin = loop.pool.batch.part(first, last), loop.model, int(bounds[first])
    if not loop.has_opinions:
        return []
    path = model.lattice(batch).best_paths(loop.masks.part(origin, int(bounds[last])), 1).labels[0]
    tags = model.span_windows.tags
    spans = np.transpose(find_spans(tags, path, batch.bounds)).tolist()
    return [[a + origin, b + origin, tags.type_names[k]] for a, b, k in spans]


def _passage(session: Session, document: int, low: int, high: int, guess: bool) -> View:
    """Some tokens of a document. Its spans are answers, then imported guesses, then the model's."""
    state = _state(session)
    workspace, text = state.workspace, session.project.documents[document].text
    starts, ends = (
        each[low:high].tolist() for each in (workspace.segments.starts, workspace.segments.ends)
    )

    def placed(pieces: list[Piece]) -> list[list[Any]]:
        own = [
            each for each in pieces if each.label and each.start < ends[-1] and each.end > starts[0]
        ]
        return [[*workspace.tokens_of(document, each[:2]), each.label] for each in own]

    known = state.loop.label_ids[low:high] < state.loop.unknown
    taken, spans = known.copy(), list[View]()
    for source, found in (
        ("answer", placed(add_up(session.answers_of.get(document, ())))),
        ("import", placed(session.project.guesses.get(document, [])) if guess else []),
        ("model", _guessed(state, low, high) if guess else []),
    ):
        for first, end, label in found:
            own = slice(max(0, first - low), max(0, end - low))
            is_free = not taken[own].any() or (
                source == "model"
                and not known[own].all()
                and not any(each["first"] < own.stop and own.start < each["end"] for each in spans)
            )
            if low <= first and end <= high and (source == "answer" or is_free):
                spans.append(
                    {"first": first - low, "end": end - low, "label": label, "source": source}
                )
                taken[own] = True
            elif source == "answer":
                known[own] = (
                    False  # Cut by the passage's edge, so it cannot be shown or changed here.
                )
    gaps = [text[a:b] for a, b in zip(ends, [*starts[1:], ends[-1]], strict=True)]
    return {
        "document": document,
        "stamp": stamp_of(text),
        "name": str(session.project.documents[document].id),
        "tokens": [
            [a, b, text[a:b][:_LONGEST_TEXT], gap]
            for a, b, gap in zip(starts, ends, gaps, strict=True)
        ],
        "known": known.tolist(),
        "spans": sorted(spans, key=lambda span: span["first"]),
    }


def _part(session: Session, part: Part, guess: bool, spare: int) -> View:
    workspace = _state(session).workspace
    document = workspace.document_of(part.first)
    opening, closing = workspace.segments.documents[document : document + 2].tolist()
    low, high = max(opening, part.low - spare), min(closing, part.high + spare)
    places = {name: at - low for name, at in part._asdict().items()}
    return _passage(session, document, low, high, guess) | places


def question_view(session: Session, question: Question | None) -> View:
    view: View = {"revision": session.revision, "kind": None, "parts": []}
    if question is None:
        return view
    # A check shows no guess, which would sway it towards the model that it is to judge.
    kind = {questions.STRETCH: QUESTION, questions.WORD: WORD, CHECK: CHECK}[question.kind]
    parts = [
        _part(session, part, kind != CHECK, _SPARE * (kind != WORD)) for part in question.parts
    ]
    view |= {"kind": kind, "parts": parts}
    if kind == WORD:
        guesses = Counter(
            next(
                (
                    each["label"]
                    for each in own["spans"]
                    if each["first"] <= own["first"] < each["end"]
                ),
                NOTHING,
            )
            for own in parts
        )
        view |= {
            "word": parts[0]["tokens"][parts[0]["first"]][2],
            "label": guesses.most_common(1)[0][0],
        }
    return view


def answer_view(session: Session, answer: Answer) -> View:
    """A past answer, as a question to be answered again."""
    workspace, loop, _ = _state(session)
    runs = answer.stretches or [answer.asked]
    first, end = workspace.tokens_of(answer.document, (runs[0][0], runs[-1][1]))
    parts = (
        loop.uses_of(first)
        if answer.word
        else (Part.around(workspace.segments.bounds, first, end, loop.context),)
    )
    view = question_view(
        session, Question(questions.WORD if answer.word else questions.STRETCH, parts)
    )
    view |= {"replaces": answer.id, "asked": answer.asked, "stretches": answer.stretches}
    return view | (
        {"label": answer.label} if answer.label else {"kind": CHECK} if answer.kind == CHECK else {}
    )


def document_view(session: Session, document: int, page: int | None, at: int) -> View:
    """A page of whole sentences; with no `page`, the one that has the character `at`."""
    segments = _state(session).workspace.segments
    if not 0 <= document < len(segments.documents) - 1 or not np.diff(
        segments.documents[document : document + 2]
    ):
        raise InputError(f"there is no text in document {document}")
    opening, closing = segments.documents[document : document + 2].tolist()
    cuts = np.unique(
        segments.bounds[segments.bounds.searchsorted([*range(opening, closing, _PAGE), closing])]
    ).tolist()
    token = min(
        closing - 1, opening + int(segments.ends[opening:closing].searchsorted(at, side="right"))
    )
    page = (
        bisect.bisect_right(cuts, token) - 1 if page is None else max(0, min(page, len(cuts) - 2))
    )
    view = _passage(session, document, cuts[page], cuts[page + 1], True)
    focus = token - cuts[page] if cuts[page] <= token < cuts[page + 1] else 0
    return view | {
        "revision": session.revision,
        "page": page,
        "pages": len(cuts) - 1,
        "focus": focus,
    }


def _snippet(text: str, start: int, end: int, spans: list[Piece]) -> list[list[Any]]:
    """Runs of text, each with its type, or "" if it is within the stretch, or None."""
    end = max(start, min(end, start + _LONGEST_SNIPPET))
    before = regex.findall(_UNIT, text[max(0, start - 20 * _SNIPPET) : start])[-_SNIPPET:]
    runs: list[list[Any]] = [["".join(before), None]]
    for span in (*(each for each in spans if each.start < end), Piece(end, end, "")):
        runs += [
            [text[start : span.start], ""],
            [text[span.start : span.end][:_LONGEST_SNIPPET], span.label],
        ]
        start = max(start, span.end)
    runs.append(
        ["".join(regex.findall(_UNIT, text[start : start + 20 * _SNIPPET])[:_SNIPPET]), None]
    )
    return [run for run in runs if run[0]]


def _matches(query: str, *texts: str) -> bool:
    return not query or any(fold(query).casefold() in fold(text).casefold() for text in texts)


def answer_row(project: Project, answer: Answer) -> View:
    """An answer as the list of answers shows it."""
    document, runs = project.documents[answer.document], answer.stretches or [answer.asked]
    spans = list(answer.spans) or (
        [Piece(*answer.asked, answer.label)] if answer.label not in (None, NOTHING) else []
    )
    return {
        "id": answer.id,
        "kind": answer.kind,
        "time": answer.time,
        "document": answer.document,
        "at": runs[0][0],
        "name": str(document.id),
        "runs": _snippet(document.text, runs[0][0], runs[-1][1], spans),
    }


def history_view(session: Session, query: str, skip: int) -> View:
    project = session.project

    def is_wanted(answer: Answer) -> bool:
        text = project.documents[answer.document].text
        runs = answer.stretches or [answer.asked]
        return _matches(
            query,
            *(text[a:b] for a, b in runs),
            *(str(span.label) for span in answer.spans),
            answer.label or "",
        )

    found = list(
        itertools.islice(
            filter(is_wanted, reversed(project.answers.values())), skip, skip + _LISTED + 1
        )
    )
    return {
        "rows": [answer_row(project, each) for each in found[:_LISTED]],
        "more": len(found) > _LISTED,
    }


def documents_view(session: Session, query: str, skip: int) -> View:
    wanted = (
        pair
        for pair in enumerate(session.project.documents)
        if _matches(query, str(pair[1].id), pair[1].text)
    )
    found = list(itertools.islice(wanted, skip, skip + _LISTED + 1))
    rows = [
        {
            "document": k,
            "name": str(each.id),
            "runs": [[each.text[:160], None]],
            "answers": len(session.answers_of.get(k, ())),
        }
        for k, each in found[:_LISTED]
    ]
    return {"rows": rows, "more": len(found) > _LISTED}


def hits_view(session: Session, line: str) -> View:
    """Where a rule would match, with the project's lists at hand."""
    with session.lock:
        workspace, loop, _ = _state(session)
        lists = [each for each in session.project.rule_lines() if each.startswith("@")]
    if not (rules := rule_set([*lists, line]).rules):
        return {"hits": 0, "rows": []}
    Matcher(rules).require_quick()
    firsts, ends = loop.pool.hits(rules)
    rows = []
    for k in np.unique(
        np.linspace(0, len(firsts) - 1, min(_HITS, len(firsts))).astype(int)
    ).tolist():
        number = workspace.document_of(firsts[k])
        start, end = workspace.characters_of(firsts[k], ends[k])
        document, label = session.project.documents[number], rules[0].label
        spans = [Piece(start, end, label)] * (label != NOTHING)
        rows.append(
            {
                "document": number,
                "at": start,
                "name": str(document.id),
                "runs": _snippet(document.text, start, end, spans),
            }
        )
    return {"hits": len(firsts), "rows": rows}


def rules_view(session: Session) -> View:
    project = session.project
    rows = [{"id": k, "text": text, "given": given} for k, (text, given) in project.rules.items()]
    rows += [
        {"answer": each.id, "text": each.rule} for each in project.answers.values() if each.rule
    ]
    return {"rows": sorted(rows, key=lambda row: bool(row.get("given")))}


def _import_view(project: Project, last: LastImport) -> View:
    documents = project.documents[last.first :]
    names = last.files or [str(each.id) for each in documents]
    return {
        "key": last.key,
        "name": ", ".join(names[:3]) + ", …" * (len(names) > 3),
        "documents": len(documents),
        "answers": len(last.answers),
    }


def progress_view(session: Session) -> View:
    project, state, last = session.project, session.state, session.store.last_import
    kinds = Counter(answer.kind for answer in project.answers.values())
    counts, tokens, labelled = dict.fromkeys(project.types, 0), 0, 0
    if state:
        label_ids, numbers = state.loop.label_ids, state.loop.pool.model.label_numbers
        uses = np.bincount(label_ids[label_ids < state.loop.unknown], minlength=state.loop.unknown)
        prefix = "" if project.has_classes else "B-"
        counts |= {
            kind: int(uses[numbers[prefix + kind]]) for kind in counts if prefix + kind in numbers
        }
        tokens, labelled = len(label_ids), int(uses.sum())
    return {
        "project": session.store.identity,
        "name": session.store.folder.resolve().name,
        "classes": project.has_classes,
        "types": [{"name": name, "count": number} for name, number in counts.items()],
        "answers": kinds.total() - kinds[SKIP] - kinds[IMPORT],
        "imported": kinds[IMPORT],
        "documents": len(project.documents),
        "tokens": tokens,
        "labelled": labelled,
        "learning": session.learned < session.changes,
        "failure": session.failure,
        "can_undo_import": last is not None,
        "last_import": last and _import_view(project, last),
        "can_check": bool(state and len(state.checks)),
    }
