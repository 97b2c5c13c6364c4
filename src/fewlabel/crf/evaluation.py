"""Scoring a model on labelled data."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from fewlabel.crf.decoding import Decoding
from fewlabel.crf.model import Model
from fewlabel.crf.parameters import Parameters
from fewlabel.formats.columns import ColumnFile, Reading, grid_corpus
from fewlabel.formats.grid import Grid
from fewlabel.formats.objects import corpus_from_objects
from fewlabel.runtime.errors import InputError, log, quote, require_choice
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.threads import stream_map, thread_count
from fewlabel.text.schemes import alternatives, recognise
from fewlabel.text.scoring import MODES, Scores, score_labels
from fewlabel.text.tokens import Column, Corpus, Tokens, join_corpora


def _with_predictions(model: Parameters, corpus: Corpus) -> Corpus:
    """The gold labels, with the predicted ones in place of the tokens."""
    tokens = corpus.tokens
    best = Decoding(model, model.batch(tokens), tokens.place).best_paths().labels[0]
    return Corpus(Tokens(tokens.bounds, [Column(best, model.labels)], tokens.place), corpus.labels)


def _tag_gold_file(model: Parameters, path: PathLike, reading: Reading, threads: int) -> Corpus:
    file = ColumnFile(path, reading)
    if file.format == "conllu":
        file.label_column = file.label_column or model.habits.get("label_column")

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


def evaluate(
    model: Model,
    gold: PathLike | Iterable[Sequence[Any]],
    labels: Iterable[Sequence[str]] | None = None,
    *,
    mode: str = "conlleval",
    partial: bool = False,
    format: str = "auto",
    encoding: str | None = None,
    label_column: str | None = None,
    threads: int | None = None,
) -> Scores:
    """Tag labelled data, a file or sequences as `train` takes them, and score the result."""
    require_choice("the mode", mode, MODES)
    known = model.parameters
    if isinstance(gold, str | os.PathLike):
        reading = Reading(format, encoding, label_column)
        both = _tag_gold_file(known, gold, reading, thread_count(threads))
    else:
        both = _with_predictions(
            known, corpus_from_objects(gold, labels, 0 if known.attributes else known.width)
        )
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
    partial = partial or bool(known.habits.get("partial"))
    return score_labels(both.labels, predicted, tokens.bounds, scheme, mode, partial)
