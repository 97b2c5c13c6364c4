"""Finding the texts that nobody opened, in an annotation tool's export.

doccano and brat write such a text exactly as they write one with no entities. Learned as "no
entities", they teach a model to find nothing. A tool's own flag decides where there is one.
Otherwise a run of empty texts is unopened if it is too long to be chance, unless its words show
that it holds no entities. Where texts were opened in a random order there are no long runs, and the
words of all the empty texts together decide.
"""

import itertools
import math
import os
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from fewlabel.formats.annotations.records import GUESSED
from fewlabel.formats.tokens.column_detection import UNSPACED
from fewlabel.text.documents import Document, Repairs

NOTE = "texts with no spans that nobody seems to have opened, taken as raw text"
# Keys that a tool fills in once a person has finished a text: doccano's, Prodigy's, Label Studio's.
_FLAGS = ("is_confirmed", "_timestamp", "_annotator_id", "annotation_id")
# doccano sets this on approval. Many finished texts are never approved, so a blank says nothing.
_APPROVAL = "annotation_approver"

# How often an export would hold so long a run by chance. Real texts come in topics, so runs are
# longer than independence predicts, and the words must agree unless the run is far beyond it.
_UNLIKELY, _IMPOSSIBLE = 1e-3, 1e-12
_SHORTEST_RUN, _SHORTEST_CERTAIN_RUN = 3, 20
_LEAST_SCATTERED = 40
_LEAST_EXPECTED_HITS = 8
_SAMPLE_CHARACTERS = 100_000
_REMEMBERED = 1000  # Labelled texts that a stream keeps, to compare its empty ones with.
_WORD = re.compile(rf"[^\W{UNSPACED}]+|\S")

type Cues = tuple[str, ...]


def _shape(word: str) -> str:
    if word.isdigit():
        return f"{len(word)} digits"
    if word[0].isupper():
        return "XX" if word.isupper() else "Xx"
    return "xx" if word.islower() else word


def _tokens(documents: Iterable[Document], most: int) -> Iterator[tuple[Cues, bool]]:
    """Yield each word's cues and whether it is inside a span, for up to `most` characters.

    The cues are the word itself, and its shape paired with the word and the shape before it.
    """
    for document in documents:
        if most <= 0:
            return
        text, before, shape_before = document.text[:most], "", ""
        most -= len(text)
        inside = bytearray(len(text))
        for span in document.spans or ():
            inside[span.start : span.end] = b"\1" * len(inside[span.start : span.end])
        for match in _WORD.finditer(text):
            word, shape = match[0], _shape(match[0])
            yield (
                (word, f"{before} {shape}", f"{shape_before}\t{shape}"),
                bool(inside[match.start()]),
            )
            before, shape_before = word, shape


def _entity_cues(tokens: Sequence[tuple[Cues, bool]]) -> set[str]:
    """Return the cues whose words are mostly inside spans."""
    seen = Counter(cue for cues, _ in tokens for cue in cues)
    inside = Counter(cue for cues, is_inside in tokens if is_inside for cue in cues)
    return {cue for cue, times in inside.items() if times > 0.65 * (seen[cue] + 1)}


class _EntityCounter:
    """Estimates how many words of a text look like entities, learning from labelled texts.

    Each half of the labelled texts gives cues, and the other half shows how often those cues occur
    in unseen text.
    """

    def __init__(self, labelled: Sequence[Document]) -> None:
        step = 1 + sum(len(each.text) for each in labelled) // _SAMPLE_CHARACTERS
        tokens = list(_tokens(labelled[::step], 2 * _SAMPLE_CHARACTERS))
        halves = tokens[: len(tokens) // 2], tokens[len(tokens) // 2 :]
        self._cues = list(map(_entity_cues, halves))
        hits = [
            is_inside
            for known, other in zip(self._cues, reversed(halves), strict=True)
            for cues, is_inside in other
            if not known.isdisjoint(cues)
        ]
        self._rate = sum(hits) / max(1, len(tokens))
        self._false_rate = (len(hits) - sum(hits)) / max(1, len(tokens))

    def share(self, run: Sequence[Document]) -> float | None:
        """Return about 1 if `run` has as many entities as the labelled texts, and 0 if none.

        Return None if there is too little text to tell.
        """
        step = 1 + sum(len(each.text) for each in run) // _SAMPLE_CHARACTERS
        tokens = [cues for cues, _ in _tokens(run[::step], _SAMPLE_CHARACTERS)]
        if self._rate * len(tokens) < _LEAST_EXPECTED_HITS:
            return None
        hits = sum(not known.isdisjoint(cues) for known in self._cues for cues in tokens) / 2
        return (hits / len(tokens) - self._false_rate) / self._rate


def _is_empty(document: Document) -> bool:
    return not (document.spans or document.unknown or document.rejected)


def _groups(documents: Sequence[Document]) -> Iterable[list[int]]:
    """Return the positions of the annotated documents, grouped by JSON file or brat folder."""
    groups = defaultdict[str | None, list[int]](list)
    for k, each in enumerate(documents):
        if each.spans is not None and each.text.strip():
            is_whole_file = each.file is not None and each.row is None
            groups[os.path.dirname(str(each.file)) if is_whole_file else each.file].append(k)
    return groups.values()


def _flag(documents: Sequence[Document]) -> str | None:
    """Return the key that marks finished texts, if most of the texts with spans have one."""
    filled = [each.extra for each in documents if each.spans]
    return next(
        (key for key in _FLAGS if 2 * sum(bool(extra.get(key)) for extra in filled) > len(filled)),
        None,
    )


def _log_chance(length: int, runs: int, filled: int) -> float:
    """Return the log of how many runs of this length to expect, given `runs` among `filled`.

    Each text is taken to be empty independently, at a rate with a beta posterior. The rate is
    estimated from the number of runs, and not from their lengths, which unopened texts inflate.
    """
    a, b = max(1, runs), max(1, filled - runs + 2)
    log_beta = math.lgamma(a + length) - math.lgamma(a) + math.lgamma(a + b)
    return math.log(filled) + log_beta - math.lgamma(a + b + length)


def _long_runs(
    documents: Sequence[Document], groups: Sequence[list[int]]
) -> Iterator[tuple[list[int], float]]:
    """Yield each run of empty texts that is too long for chance, with its `_log_chance`."""
    counted = []
    for group in groups:
        parts = itertools.groupby(group, lambda k: _is_empty(documents[k]))
        runs = [list(run) for is_empty, run in parts if is_empty]
        counted.append((runs, len(group) - sum(map(len, runs))))
    overall = sum(len(runs) for runs, filled in counted if filled), sum(n for _, n in counted)
    for runs, filled in counted if overall[1] else ():
        for run in runs:
            if len(run) >= _SHORTEST_RUN:
                chance = _log_chance(len(run), *((len(runs), filled) if filled else overall))
                if chance < math.log(_UNLIKELY):
                    yield run, chance


def _is_unopened(length: int, chance: float, share: float | None, labelled: int) -> bool:
    """Return whether a long run of empty texts was never opened.

    `share` is how full of entities the run looks, and `labelled` counts the other texts.
    """
    # A run that outnumbers the labelled texts does great harm if it is wrongly trusted.
    is_most = length > labelled
    if length < _SHORTEST_CERTAIN_RUN or not (is_most or chance < math.log(_IMPOSSIBLE)):
        return share is not None and share > 0.5
    return share is None or length > 3 * labelled or share > (0.1 if is_most else 0.2)


def _scattered(documents: Sequence[Document], trusted: Sequence[int]) -> list[int]:
    """Return the empty texts among `trusted`, if they are many and seem full of entities."""
    empty = [k for k in trusted if _is_empty(documents[k])]
    filled = [documents[k] for k in trusted if documents[k].spans]
    if not filled or len(empty) < max(_LEAST_SCATTERED, len(filled)):
        return []
    share = _EntityCounter(filled).share([documents[k] for k in empty])
    # Informal text looks a third full even when it is empty. The more the empty texts outnumber
    # the others, the more harm it does to trust them wrongly.
    least = 0.4 if len(empty) > 2 * len(filled) else 0.6
    return empty if share is not None and share > least else []


def _unopened(documents: Sequence[Document]) -> list[int]:
    """Return the positions of the documents that nobody opened."""
    unopened, undecided = list[int](), list[list[int]]()
    for group in _groups(documents):
        if flag := _flag([documents[k] for k in group]):
            unopened += [
                k for k in group if _is_empty(documents[k]) and not documents[k].extra.get(flag)
            ]
        else:
            undecided.append(group)
    if runs := list(_long_runs(documents, undecided)):
        doubted = {*unopened, *(k for run, _ in runs for k in run)}
        labelled = [
            each for k, each in enumerate(documents) if each.spans is not None and k not in doubted
        ]
        counter = _EntityCounter(labelled)
        for run, chance in runs:
            share = counter.share([documents[k] for k in run])
            if _is_unopened(len(run), chance, share, len(labelled)):
                unopened += run
    unopened += _scattered(documents, sorted({*itertools.chain(*undecided)} - {*unopened}))
    return sorted(k for k in unopened if not documents[k].extra.get(_APPROVAL))


def mark_unopened(documents: Sequence[Document], repairs: Repairs) -> list[Document]:
    """Return the documents, with `spans=None` in those that nobody opened.

    Give all the documents of an export together, in their order. `repairs` counts the changes.
    """
    marked = list(documents)
    if any(each.spans is not None and _is_empty(each) for each in documents):
        for k in _unopened(documents):
            marked[k] = replace(documents[k], spans=None)
            repairs.note(NOTE, documents[k].place)
    return marked


def marking_unopened(documents: Iterable[Document], repairs: Repairs) -> Iterator[Document]:
    """Yield the documents as `mark_unopened` returns them, streaming until the first empty one."""
    rest, held = iter(documents), list[Document]()
    earlier = deque[Document](maxlen=_REMEMBERED)
    for document in rest:
        if document.spans is not None and not document.extra.get(GUESSED):
            if _is_empty(document):
                held = [document, *rest]
                break
            earlier.append(document)
        yield document
    judged = [k for k, each in enumerate(held) if not each.extra.get(GUESSED)]
    marked = mark_unopened([*earlier, *(held[k] for k in judged)], repairs)[len(earlier) :]
    for k, document in zip(judged, marked, strict=True):
        held[k] = document
    yield from held
