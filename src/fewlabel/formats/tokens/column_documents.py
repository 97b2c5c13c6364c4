"""Converting token columns to documents with spans, and writing documents as token columns."""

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


def _join_tokens(words: list[str]) -> tuple[str, list[list[int]]]:
    """Return tokens joined as a text, and their offsets. Chinese and Japanese get no spaces."""
    by_character = all(len(word) == 1 for word in words) and any(map(_UNSPACED.match, words))
    parts, offsets, at = [], [], 0
    for before, word in itertools.pairwise(["", *words]):
        tight = not before or by_character or _UNSPACED.match(before[-1]) or _UNSPACED.match(word)
        parts.append(word if tight else " " + word)
        at += len(parts[-1])
        offsets.append([at - len(word), at])
    return "".join(parts), offsets


def read_columns(path: PathLike, reading: Reading) -> Iterator[Document]:
    """Yield a document for each sequence, with its tokens, other columns and scheme in `extra`."""
    corpus = read_corpus(path, reading)
    tokens, labels, bounds = corpus.tokens, corpus.labels, corpus.tokens.bounds
    if tokens.attributes:
        raise InputError(f"{name_of(path)}: this format lists features, and has no text to convert")
    scheme = recognise(labels, bounds, tokens.place)
    is_partial = [scheme.has_spans and alternatives(label) != [label] for label in labels.values]
    tags = scheme.tags(
        [
            "O" if partial else label
            for label, partial in zip(labels.values, is_partial, strict=True)
        ]
    )
    token_spans = find_spans(tags, labels.ids, bounds)
    by_sequence = split(np.transpose(token_spans).tolist(), token_spans.starts.searchsorted(bounds))
    columns = [split(column.cells(), bounds) for column in tokens.columns]
    for s, first in enumerate(bounds[:-1].tolist()):
        text, offsets = _join_tokens(columns[0][s])
        ranges = [
            (offsets[a - first][0], offsets[b - first - 1][1], tags.type_names[k] or "_")
            for a, b, k in by_sequence[s]
        ]
        unknown = [(a, b) for t, (a, b) in enumerate(offsets, first) if is_partial[labels.ids[t]]]
        extra = {"tokens": offsets, "scheme": scheme.name}
        if len(columns) > 1:
            extra["columns"] = [column[s] for column in columns[1:]]
        spans = [Span(start, end, label, text[start:end]) for start, end, label in ranges]
        yield Document(text, s + 1, spans, unknown or (), extra=extra, file=name_of(path))


def _given_tokens(document: Document) -> Segments | None:
    """Return the tokens that a document lists, if they are in order and within its text."""
    try:
        listed = [
            (t["start"], t["end"]) if isinstance(t, dict) else t for t in document.extra["tokens"]
        ]
        offsets = np.array(listed, np.int32).reshape(-1, 2)
    except KeyError, TypeError, ValueError, OverflowError:
        return None
    steps = np.diff(offsets.ravel(), prepend=0, append=len(document.text))
    if not len(offsets) or (steps < 0).any() or not steps[1::2].all():
        return None
    fields, ends = (
        np.zeros((len(offsets), segmenting.FIELDS), np.int32),
        np.array([0, len(offsets)]),
    )
    fields[:, [segmenting.START, segmenting.END]] = offsets
    return Segments(np.empty(0, np.uint8), fields, ends, ends, composes=False)


def _labels_in_scheme(labels: Column, segments: Segments, scheme: Scheme) -> list[str]:
    """Return each token's label, converted from IOB2 to `scheme`."""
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
    """Return documents as lines of columns. A document that lists its tokens must be alone."""
    segments = _given_tokens(documents[0])
    features = documents[0].extra.get("columns", []) if segments else []
    segments = segments or Tokeniser().segment([each.text for each in documents])
    labels, placed = label_tokens(segments, documents, repairs)
    segments = segments.unbroken(*token_ranges([span for spans in placed for span in spans]))
    offsets = list(map(slice, segments.starts.tolist(), segments.ends.tolist(), strict=False))
    words = [
        _BREAKS.sub(" ", document.text[place])
        for document, tokens in zip(documents, split(offsets, segments.documents), strict=True)
        for place in tokens
    ]
    columns = (
        words,
        *(map(str, each) for each in features),
        _labels_in_scheme(labels, segments, scheme),
    )
    rows = list(map("\t".join, zip(*columns, strict=False)))
    return encode("".join("\n".join(each) + "\n\n" for each in split(rows, segments.bounds)))


def write_columns(documents: Iterable[Document], scheme: str, repairs: Repairs) -> Iterator[bytes]:
    """Yield documents as token columns. The scheme "auto" keeps the one that each was read in."""

    def scheme_and_has_tokens(document: Document) -> tuple[str, bool]:
        name = str(document.extra.get("scheme", "iob2")) if scheme == "auto" else scheme
        return name, "tokens" in document.extra

    for (name, has_tokens), group in itertools.groupby(documents, scheme_and_has_tokens):
        for batch in ([each] for each in group) if has_tokens else batches(group):
            yield _as_rows(batch, named_scheme(name), repairs)
