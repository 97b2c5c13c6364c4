"""Scoring a model on labelled data."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from fewlabel.crf.decoding import Decoding
from fewlabel.crf.extraction import Extractor
from fewlabel.crf.model import Model, require_tagger
from fewlabel.crf.parameters import Parameters
from fewlabel.formats.arguments import Data, is_path
from fewlabel.formats.labelled import (
    is_documents,
    labelled_items,
    read_annotated,
    require_reading_acts,
)
from fewlabel.formats.reading import Reading
from fewlabel.formats.tokens.columns import ColumnFile, grid_corpus
from fewlabel.formats.tokens.grid import Grid
from fewlabel.formats.tokens.objects import corpus_from_objects
from fewlabel.runtime.errors import InputError, log, quote, require_choice
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.threads import stream_map, thread_count
from fewlabel.text.alignment import label_tokens
from fewlabel.text.documents import Document, Repairs, batches
from fewlabel.text.schemes import SCHEMES, alternatives, recognise
from fewlabel.text.scoring import MODES, Scores, Tally, score_labels
from fewlabel.text.tokens import Column, Corpus, Tokens, join_columns, join_corpora

type Key = tuple[int, int, int, str]  # A document, and a span's start, end and label.


def _with_predictions(model: Parameters, corpus: Corpus) -> Corpus:
    """The gold labels, with the predicted ones in place of the tokens."""
    tokens = corpus.tokens
    best = Decoding(model, model.batch(tokens), tokens.place).best_paths().labels[0]
    return Corpus(Tokens(tokens.bounds, [Column(best, model.labels)], tokens.place), corpus.labels)


def _tag_gold_file(model: Parameters, path: PathLike, reading: Reading, threads: int) -> Corpus:
    file = ColumnFile(path, reading)
    if file.format == "conllu":
        file.label_column = file.label_column or model.data_traits.get("label_column")

    def tag_piece(cut: Callable[[], Grid]) -> Corpus | None:
        grid = cut()
        return _with_predictions(model, grid_corpus(file, grid, model.width)) if len(grid) else None

    parts = [part for part in stream_map(tag_piece, file.pieces(), threads) if part]
    if not parts:
        raise InputError(f"{file.name}: found no tokens; give a file with a token on each line")
    return join_corpora(parts)


def _warn_of_strangers(model: Parameters, gold: Corpus) -> None:
    known = {model.scheme.parse(label)[1] for label in model.labels} | {""}
    strange = [
        k
        for k, cell in enumerate(gold.labels.values)
        if any(model.scheme.parse(label)[1] not in known for label in alternatives(cell))
        and cell not in model.label_numbers
    ]
    if strange:
        log.warning(
            f"{gold.tokens.place(gold.labels.first_token(strange[0]))}: the model never saw the "
            f"label {quote(gold.labels.values[strange[0]])}; "
            f"{np.isin(gold.labels.ids, strange).sum():,} tokens have such labels, and count as "
            "errors"
        )


def _evaluate_documents(
    model: Parameters, items: list[Any], reading: Reading, threads: int
) -> Scores:
    """A span is right if its offsets are: the gold spans give the tokeniser no help."""
    extractor, repairs = Extractor.of(model), Repairs()
    documents = read_annotated(items, reading, repairs).documents
    gold, predicted, wanted, found = [], [], list[Key](), list[Key]()
    for batch, (segments, spans) in stream_map(
        lambda each: (each, extractor.find(each)), batches(documents), threads
    ):
        labels, placed = label_tokens(segments, batch, repairs)
        guesses = [Document(each.text, spans=own) for each, own in zip(batch, spans, strict=True)]
        gold.append(labels)
        predicted.append(label_tokens(segments, guesses, Repairs())[0])
        for document, own, guessed in zip(batch, placed, spans, strict=True):
            right = {each.span[:3] for each in own}
            wanted += [(id(document), *span) for span in right]
            found += [
                (id(document), *span[:3])
                for span in guessed
                if span[:3] in right
                or not any(span.start < b and a < span.end for a, b in document.unknown)
            ]
    repairs.report()
    labels = join_columns(gold)
    by_token = score_labels(
        labels, join_columns(predicted), np.array([0, len(labels.ids)]), SCHEMES["iob2"]
    )
    counts = [
        Counter(key[-1] for key in keys) for keys in (wanted, found, set(wanted) & set(found))
    ]
    types = {
        kind: Tally.of(*(each[kind] for each in counts)) for kind in sorted(counts[0] | counts[1])
    }
    overall = asdict(Tally.of(*(each.total() for each in counts)))
    return replace(by_token, **overall, types=types, scheme="offsets", mode="exact")


def evaluate(
    model: Model,
    gold: Data,
    labels: Iterable[Sequence[str]] | None = None,
    *,
    mode: str = "conlleval",
    partial: bool = False,
    format: str = "auto",
    encoding: str | None = None,
    label_column: str | None = None,
    text_column: str | None = None,
    offsets: str = "auto",
    label_map: PathLike | None = None,
    threads: int | None = None,
) -> Scores:
    """Tag labelled data, in any form that `train` takes, and score the result.

    Documents are scored by exact offsets, and without their unjudged stretches, in any `mode`.
    """
    require_choice("the mode", mode, MODES)
    require_tagger(model)
    known = model.parameters
    reading = Reading(
        format=format,
        encoding=encoding,
        label_column=label_column,
        text_column=text_column,
        offsets=offsets,
        label_map=label_map,
    )
    items = labelled_items(gold, labels)
    require_reading_acts(items, reading)
    are_documents = [labels is None and is_documents(item, reading) for item in items]
    if any(are_documents):
        if not all(are_documents):
            raise InputError(
                "found both annotated documents and token columns, which are scored differently; "
                "score each kind by itself"
            )
        return _evaluate_documents(known, items, reading, thread_count(threads))
    if items and labels is None and all(map(is_path, items)):
        both = join_corpora(
            [_tag_gold_file(known, path, reading, thread_count(threads)) for path in items]
        )
    else:
        width = 0 if known.attributes else known.width
        both = _with_predictions(known, corpus_from_objects(items, labels, width))
    tokens, scheme = both.tokens, known.scheme
    predicted = tokens.columns[0]
    if scheme.has_spans:  # The gold labels may spell the same spans in another scheme.
        own = recognise(both.labels, tokens.bounds, tokens.place)
        if mode == "strict" and own.has_spans and own.marks_ends != scheme.marks_ends:
            raise InputError(
                f"{tokens.place(0)}: these labels are {own.name.upper()} and the model's are "
                f"{scheme.name.upper()}; strict scores need one scheme, so use --mode conlleval"
            )
    _warn_of_strangers(known, both)
    partial = partial or bool(known.data_traits.get("partial"))
    return score_labels(both.labels, predicted, tokens.bounds, scheme, mode, partial)
