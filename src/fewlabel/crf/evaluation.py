"""Evaluates a model against labelled data."""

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
    require_reading_options_apply,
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

type Key = tuple[int, int, int, str]  # A document's id, and a span's start, end and label.


def _with_predictions(model: Parameters, corpus: Corpus) -> Corpus:
    """Return a corpus with the gold labels, whose only column is the model's predictions."""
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


def _warn_of_unseen_labels(model: Parameters, gold: Corpus) -> None:
    known = {model.scheme.parse(label)[1] for label in model.labels} | {""}
    unseen = [
        k
        for k, cell in enumerate(gold.labels.values)
        if any(model.scheme.parse(label)[1] not in known for label in alternatives(cell))
        and cell not in model.label_numbers
    ]
    if unseen:
        log.warning(
            f"{gold.tokens.place(gold.labels.first_token(unseen[0]))}: the model never saw the "
            f"label {quote(gold.labels.values[unseen[0]])}; "
            f"{np.isin(gold.labels.ids, unseen).sum():,} tokens have such labels, and count as "
            "errors"
        )


def _evaluate_documents(
    model: Parameters, items: list[Any], reading: Reading, threads: int
) -> Scores:
    """Score spans by their exact offsets. The text is tokenised without using the gold spans."""
    extractor, repairs = Extractor.of(model), Repairs()
    documents = read_annotated(items, reading, repairs).documents
    gold, predicted, gold_keys, predicted_keys = [], [], list[Key](), list[Key]()
    for batch, (segments, spans) in stream_map(
        lambda each: (each, extractor.find(each)), batches(documents), threads
    ):
        labels, aligned = label_tokens(segments, batch, repairs)
        tagged = [
            Document(each.text, spans=doc_spans)
            for each, doc_spans in zip(batch, spans, strict=True)
        ]
        gold.append(labels)
        predicted.append(label_tokens(segments, tagged, Repairs())[0])
        for document, doc_spans, predicted_spans in zip(batch, aligned, spans, strict=True):
            gold_spans = {each.span[:3] for each in doc_spans}
            gold_keys += [(id(document), *span) for span in gold_spans]
            predicted_keys += [
                (id(document), *span[:3])
                for span in predicted_spans
                if span[:3] in gold_spans
                or not any(span.start < b and a < span.end for a, b in document.unknown)
            ]
    repairs.report()
    labels = join_columns(gold)
    by_token = score_labels(
        labels, join_columns(predicted), np.array([0, len(labels.ids)]), SCHEMES["iob2"]
    )
    counts = [
        Counter(key[-1] for key in keys)
        for keys in (gold_keys, predicted_keys, set(gold_keys) & set(predicted_keys))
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
    """Tag labelled data, in any form that `train` accepts, and return its scores.

    `mode` is for token columns. Documents are scored by exact offsets, and predictions in their
    unlabelled ranges are ignored.
    """
    require_choice("the mode", mode, MODES)
    require_tagger(model)
    parameters = model.parameters
    reading = Reading(
        format=format,
        encoding=encoding,
        label_column=label_column,
        text_column=text_column,
        offsets=offsets,
        label_map=label_map,
    )
    items = labelled_items(gold, labels)
    require_reading_options_apply(items, reading)
    are_documents = [labels is None and is_documents(item, reading) for item in items]
    if any(are_documents):
        if not all(are_documents):
            raise InputError(
                "found both annotated documents and token columns, which are scored differently; "
                "score each kind by itself"
            )
        if mode == "strict":
            raise InputError(
                "--mode strict is for token columns; leave it out, as documents are always scored "
                "by exact offsets"
            )
        return _evaluate_documents(parameters, items, reading, thread_count(threads))
    if items and labels is None and all(map(is_path, items)):
        tagged = join_corpora(
            [_tag_gold_file(parameters, path, reading, thread_count(threads)) for path in items]
        )
    else:
        width = 0 if parameters.attributes else parameters.width
        tagged = _with_predictions(parameters, corpus_from_objects(items, labels, width))
    tokens, scheme = tagged.tokens, parameters.scheme
    predicted = tokens.columns[0]
    if scheme.has_spans:  # The gold labels may encode the same spans in a different scheme.
        gold_scheme = recognise(tagged.labels, tokens.bounds, tokens.place)
        if (
            mode == "strict"
            and gold_scheme.has_spans
            and gold_scheme.marks_ends != scheme.marks_ends
        ):
            raise InputError(
                f"{tokens.place(0)}: these labels are {gold_scheme.name.upper()} and the "
                f"model's are {scheme.name.upper()}; strict scores need one scheme, so use "
                "--mode conlleval"
            )
    _warn_of_unseen_labels(parameters, tagged)
    partial = partial or bool(parameters.data_traits.get("partial"))
    return score_labels(tagged.labels, predicted, tokens.bounds, scheme, mode, partial)
