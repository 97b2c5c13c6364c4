"""Counts what is in a file of token columns and lists its problems, for `fewlabel inspect`."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from fewlabel.formats.reading import Reading
from fewlabel.formats.tokens import attribute_rows
from fewlabel.formats.tokens.columns import ColumnFile, grid_corpus, uneven_rows
from fewlabel.formats.tokens.grid import Grid
from fewlabel.runtime.errors import InputError, count, quote
from fewlabel.runtime.files import PathLike
from fewlabel.text.schemes import PLAIN, Scheme, recognise
from fewlabel.text.spans import find_spans
from fewlabel.text.tokens import Corpus
from fewlabel.training.labels import partial_tokens, respelled

_RARE = 5  # A label with fewer tokens than this is reported,
_LONG = 2000  # and so is a sequence with more tokens than this.
_EXAMPLES = 10  # The most problems of one kind that are listed.


def _conflicting_duplicates(corpus: Corpus) -> Iterator[str]:
    tokens = corpus.tokens
    if not tokens.columns:
        return
    cells = np.stack([column.ids for column in tokens.columns], axis=1)
    seen: dict[bytes, int] = {}
    for first, last in itertools.pairwise(tokens.bounds.tolist()):
        earlier = seen.setdefault(cells[first:last].tobytes(), first)
        if (
            corpus.labels.ids[earlier : earlier + last - first] != corpus.labels.ids[first:last]
        ).any():
            here, there = tokens.place(first), tokens.place(earlier)
            yield f"{here}: this sequence has other labels at {there}"


def _illegal_labels(corpus: Corpus, scheme: Scheme) -> Iterator[str]:
    repaired, changed = respelled(corpus, scheme)
    for token in changed.tolist():
        written, meant = (column.values[column.ids[token]] for column in (corpus.labels, repaired))
        yield (
            f"{corpus.tokens.place(token)}: {quote(written)} is not legal {scheme.name.upper()} "
            f"here; it is read as {quote(meant)}"
        )


def _rare_labels(corpus: Corpus) -> Iterator[str]:
    counts = corpus.labels.counts()
    for k in np.flatnonzero(counts < _RARE).tolist():
        place, label = corpus.tokens.place(corpus.labels.first_token(k)), corpus.labels.values[k]
        yield f"{place}: the label {quote(label)} occurs only {count(counts[k], 'time')}"


def _long_sequences(grid: Grid) -> Iterator[str]:
    bounds = grid.cells.bounds
    for sequence in np.flatnonzero(np.diff(bounds) > _LONG).tolist():
        first, last = bounds[sequence : sequence + 2]
        yield (
            f"{grid.place(first)}: a sequence of {last - first:,} tokens; an "
            "empty line after each sentence makes training quicker"
        )


def _first_few(problems: Iterator[str]) -> list[str]:
    shown = list(itertools.islice(problems, _EXAMPLES))
    more = sum(1 for _ in problems)
    return [*shown, f"… and {more:,} more like that"] if more else shown


def describe_data(path: PathLike, reading: Reading) -> dict[str, Any]:
    """Return the counts of a file of token columns, with messages under the key "problems"."""
    file = ColumnFile(path, reading)
    grid = file.read()
    lengths, uneven = np.diff(grid.cells.bounds), _first_few(uneven_rows(grid))
    if file.format in attribute_rows.FORMATS:  # Their rows may be of any width.
        uneven = []
    problems = [*uneven, *_first_few(_long_sequences(grid))]
    report: dict[str, Any] = {
        "format": file.format,
        "sequences": len(lengths),
        "tokens": len(grid),
        "distinct_tokens": grid.column(0).size,
        "longest_sequence": int(lengths.max()),
        "columns": int(np.bincount(grid.widths).argmax()),
    }
    is_labelled = not file.header or file.header.label is not None
    if not uneven and report["columns"] > 1 and is_labelled:
        corpus = grid_corpus(file, grid)
        labels = corpus.labels
        try:
            scheme = recognise(labels, grid.cells.bounds, grid.place)
        except InputError as error:
            scheme = PLAIN
            problems.append(str(error))
        counts = Counter(dict(zip(labels.values, labels.counts().tolist(), strict=True)))
        report |= {"scheme": scheme.name, "labels": dict(counts.most_common())}
        if scheme.has_spans:
            is_partial = partial_tokens(labels)
            tags = scheme.tags(labels.values)
            spans = find_spans(tags, labels.ids, grid.cells.bounds)
            types = Counter(
                tags.type_names[kind] or "_" for kind in spans.types[~is_partial[spans.starts]]
            )
            report |= {"spans": dict(types.most_common()), "partial_labels": int(is_partial.sum())}
            problems += _first_few(_illegal_labels(corpus, scheme))
        problems += _first_few(_rare_labels(corpus)) + _first_few(_conflicting_duplicates(corpus))
    return report | {"problems": problems}
