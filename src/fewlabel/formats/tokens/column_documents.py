"""Token columns as documents, and documents as token columns."""

import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np

from fewlabel.formats.reading import Reading
from fewlabel.formats.source import name_of
from fewlabel.formats.tokens.columns import read_corpus
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.files import PathLike
from fewlabel.text import segmenting
from fewlabel.text.alignment import label_tokens, token_ranges
from fewlabel.text.documents import Document, Repairs, Span, batches
from fewlabel.text.schemes import SCHEMES, UNKNOWN, Scheme, alternatives, named_scheme, recognise
from fewlabel.text.spans import find_spans, legal_roles
from fewlabel.text.strings import encode
from fewlabel.text.tokeniser import Segments, Tokeniser
from fewlabel.text.tokens import Column, split

_BREAKS = re.compile(r"[\t\r\n]+")
_UNSPACED = re.compile("[\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]")


def _join(words: list[str]) -> tuple[str, list[list[int]]]:
    """A text for some tokens, and where they stand in it. Chinese and Japanese get no spaces."""
    by_character = all(len(word) == 1 for word in words) and any(map(_UNSPACED.match, words))
    parts, places, at = [], [], 0
    for before, word in itertools.pairwise(["", *words]):
        tight = not before or by_character or _UNSPACED.match(before[-1]) or _UNSPACED.match(word)
        parts.append(word if tight else " " + word)
        at += len(parts[-1])
        places.append([at - len(word), at])
    return "".join(parts), places


def read_columns(path: PathLike, reading: Reading) -> Iterator[Document]:
    """A document for each sequence. Its tokens, further columns and scheme are kept as keys."""
    corpus = read_corpus(path, reading)
    tokens, labels, bounds = corpus.tokens, corpus.labels, corpus.tokens.bounds
    if tokens.attributes:
        raise InputError(f"{name_of(path)}: this format lists features, and has no text to convert")
    scheme = recognise(labels, bounds, tokens.place)
    vague = [scheme.has_spans and alternatives(label) != [label] for label in labels.values]
    tags = scheme.tags(
        ["O" if unsure else label for label, unsure in zip(labels.values, vague, strict=True)]
    )
    spans = find_spans(tags, labels.ids, bounds)
    by_sequence = split(np.transpose(spans).tolist(), spans.starts.searchsorted(bounds))
    columns = [split(column.cells(), bounds) for column in tokens.columns]
    for s, first in enumerate(bounds[:-1].tolist()):
        text, places = _join(columns[0][s])
        found = [
            (places[a - first][0], places[b - first - 1][1], tags.type_names[k] or "_")
            for a, b, k in by_sequence[s]
        ]
        unknown = [(a, b) for t, (a, b) in enumerate(places, first) if vague[labels.ids[t]]]
        extra = {"tokens": places, "scheme": scheme.name}
        if len(columns) > 1:
            extra["columns"] = [column[s] for column in columns[1:]]
        own = [Span(start, end, label, text[start:end]) for start, end, label in found]
        yield Document(text, s + 1, own, unknown or (), extra=extra, file=name_of(path))


def _given_tokens(document: Document) -> Segments | None:
    """The tokens that a document lists, if they are in order and within its text."""
    try:
        listed = [
            (t["start"], t["end"]) if isinstance(t, dict) else t for t in document.extra["tokens"]
        ]
        places = np.array(listed, np.int32).reshape(-1, 2)
    except KeyError, TypeError, ValueError, OverflowError:
        return None
    steps = np.diff(places.ravel(), prepend=0, append=len(document.text))
    if not len(places) or (steps < 0).any() or not steps[1::2].all():
        return None
    fields, ends = np.zeros((len(places), segmenting.FIELDS), np.int32), np.array([0, len(places)])
    fields[:, [segmenting.START, segmenting.END]] = places
    return Segments(np.empty(0, np.uint8), fields, ends, ends, composes=False)


def _spelled(labels: Column, segments: Segments, scheme: Scheme) -> list[str]:
    iob2, cells = SCHEMES["iob2"], labels.cells()
    tags = iob2.tags(["O" if label == UNKNOWN else label for label in labels.values])
    roles = legal_roles(scheme, tags, labels.ids, segments.bounds).tolist()
    if not scheme.has_spans:
        return [cell[2:] if role else cell for cell, role in zip(cells, roles, strict=True)]
    return [
        scheme.with_role(cell, role).removesuffix("-_") if role else cell
        for cell, role in zip(cells, roles, strict=True)
    ]


def _as_rows(documents: list[Document], scheme: Scheme, repairs: Repairs) -> bytes:
    """A document with tokens of its own comes alone."""
    segments = _given_tokens(documents[0])
    further = documents[0].extra.get("columns", []) if segments else []
    segments = segments or Tokeniser().segment([each.text for each in documents])
    labels, placed = label_tokens(segments, documents, repairs)
    segments = segments.unbroken(*token_ranges([span for own in placed for span in own]))
    places = list(map(slice, segments.starts.tolist(), segments.ends.tolist(), strict=False))
    words = [
        _BREAKS.sub(" ", document.text[place])
        for document, own in zip(documents, split(places, segments.documents), strict=True)
        for place in own
    ]
    columns = words, *(map(str, each) for each in further), _spelled(labels, segments, scheme)
    rows = list(map("\t".join, zip(*columns, strict=False)))
    return encode("".join("\n".join(each) + "\n\n" for each in split(rows, segments.bounds)))


def write_columns(documents: Iterable[Document], scheme: str, repairs: Repairs) -> Iterator[bytes]:
    def manner(document: Document) -> tuple[str, bool]:
        name = str(document.extra.get("scheme", "iob2")) if scheme == "auto" else scheme
        return name, "tokens" in document.extra

    for (name, has_tokens), alike in itertools.groupby(documents, manner):
        for batch in ([each] for each in alike) if has_tokens else batches(alike):
            yield _as_rows(batch, named_scheme(name), repairs)
