"""`fewlabel.train`."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from fewlabel.crf import solve
from fewlabel.crf.devices import open_device
from fewlabel.crf.likelihood import with_margin
from fewlabel.crf.model import Model, load
from fewlabel.features.template import Template, parse_template, preset_template, read_template
from fewlabel.formats.labelled import Data, read_labelled
from fewlabel.formats.reading import Reading
from fewlabel.lattice.layout import weight_count
from fewlabel.optimize.control import Control, Penalty, Progress, Stopped
from fewlabel.runtime.errors import InputError, require_choice
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.jit import stopwatch
from fewlabel.runtime.threads import thread_count
from fewlabel.text.documents import Repairs
from fewlabel.training import defaults
from fewlabel.training.early_stopping import EarlyStopping
from fewlabel.training.gold import read_gold
from fewlabel.training.prepare import index_features, prepare
from fewlabel.training.settings import MAX_PASSES, PATIENCE, TOLERANCE
from fewlabel.training.weights import KINDS, choose_tables


def _given_template(
    template: PathLike | None, preset: str | None, encoding: str | None
) -> Template | None:
    if template is not None and preset is not None:
        raise InputError("found both a template and a preset; give one of them")
    if isinstance(template, str) and "\n" in template:
        return parse_template(template, "the template")
    if template is not None:
        return read_template(template, encoding)
    return None if preset is None else preset_template(preset)


def _require_ranges(c: float | None, **others: float) -> None:
    if c is not None and not c >= 1e-12:
        raise InputError(f"c is {c}; give a number above 0, or inf for no L2 penalty")
    for name, value in others.items():
        if not 0 <= value < math.inf:
            raise InputError(f"{name} is {value}; give a number that is 0 or more")


def train(
    data: Data,
    labels: Iterable[Sequence[str]] | None = None,
    *,
    template: PathLike | None = None,
    preset: str | None = None,
    c: float | None = None,
    l1: float = 0.0,
    margin: float | None = None,
    min_count: int = 1,
    weights: str = "auto",
    scheme: str = "auto",
    partial: bool = False,
    split: str | None = None,
    init: Model | PathLike | None = None,
    dev: Data | None = None,
    patience: int = PATIENCE,
    tolerance: float = TOLERANCE,
    max_passes: int = MAX_PASSES,
    optimiser: str = "auto",
    device: str = "cpu",
    threads: int | None = None,
    seed: int = 0,
    format: str = "auto",
    encoding: str | None = None,
    label_column: str | None = None,
    text_column: str | None = None,
    offsets: str = "auto",
    label_map: PathLike | None = None,
    watch: Callable[[Progress], bool | None] | None = None,
) -> Model:
    """Train a tagger. The options are those of `fewlabel train`.

    `data` is one or more files or folders; or documents, as objects or dicts; or sequences of rows
    such as `("Huế", "B-LOC")`; or sequences of tokens with `labels` beside them. `template` is a
    path or, if it has a line break, the text.

    `watch` is called after each pass, and ends training by returning True.
    """
    _require_ranges(
        c,
        l1=l1,
        margin=margin or 0,
        min_count=min_count,
        patience=patience,
        tolerance=tolerance,
        max_passes=max_passes,
        seed=seed,
    )
    require_choice("weights", weights, KINDS)
    require_choice("the optimiser", optimiser, solve.OPTIMISERS)
    reading, cores = (
        Reading(format, encoding, label_column, text_column, offsets, label_map),
        thread_count(threads),
    )
    hardware = open_device(device)
    given = _given_template(template, preset, encoding)
    earlier = init if init is None or isinstance(init, Model) else load(init, encoding=encoding)
    repairs, choices = Repairs(), defaults.Choices(given, preset, c, margin, scheme, split, earlier)
    recipe = defaults.complete(read_labelled(data, labels, reading, repairs), choices, repairs)
    held_out = (
        None
        if dev is None
        else read_labelled(dev, None, reading, repairs).corpus(recipe.tokeniser, repairs)
    )
    repairs.report()

    corpus, tokens, found = recipe.corpus, recipe.corpus.tokens, recipe.scheme
    penalty = Penalty(l1, 1 / recipe.c)
    if held_out and len(held_out.tokens.columns) < min(recipe.template.width, len(tokens.columns)):
        raise InputError(
            f"{held_out.tokens.place(0)}: found fewer columns than in the training data"
        )

    gold = read_gold(corpus, found, partial, recipe.constrained)
    indexed = index_features(tokens, recipe.template, min_count, cores)
    kind = "dense" if weights == "auto" and not recipe.preset else weights
    dataset, model = prepare(
        indexed,
        gold,
        choose_tables(kind, indexed.batch, gold.masks, indexed.shape(len(gold.labels))),
        lambda each: solve.bytes_needed(each, penalty, optimiser, hardware),
        "pass --weights observed, or " * (kind != "observed")
        + "drop rare features with --min-count 2",
        found,
        recipe.constrained,
    )
    dataset = with_margin(dataset, recipe.margin)
    model = replace(model, tokeniser=recipe.tokeniser, device=hardware)
    stopper = held_out and EarlyStopping(model, held_out, partial, max(1, patience), cores)

    def after_pass(progress: Progress) -> Stopped | None:
        reason = stopper(progress) if stopper else None
        return Stopped.INTERRUPTED if watch and watch(progress) else reason

    start = None if earlier is None else model.weights_from(earlier.parameters)
    control = Control(tolerance, max_passes, cores, after_pass)
    with stopwatch() as seconds:
        outcome = solve.solve(dataset, penalty, control, start, seed, optimiser, hardware)
    report: dict[str, Any] = {"seconds": seconds()}
    if stopper and stopper.passes > 0:
        report |= {"dev_score": stopper.score, "dev_pass": stopper.passes}
        if stopper.passes < outcome.passes:
            objective = solve.objective_at(dataset, penalty, stopper.weights, cores, hardware)
            outcome = outcome._replace(weights=stopper.weights, objective=objective)
    report |= {
        "method": "supervised",
        "objective": outcome.objective,
        "stopped": str(outcome.stopped),
        "passes": outcome.passes,
        "preset": recipe.preset,
        "c": recipe.c if math.isfinite(recipe.c) else "inf",  # JSON has no infinity.
        "l1": l1,
        "margin": recipe.margin,
        "scheme": found.name,
        "sequences": len(tokens.bounds) - 1,
        "tokens": len(tokens),
        "labels": len(gold.labels),
        "features": len(model.nodes) + len(model.edges),
        "weights": weight_count(model.layout.nodes) + weight_count(model.layout.edges),
    }
    habits = {
        "columns": len(tokens.columns),
        "spaced_tokens": any(
            " " in str(word).strip() for column in tokens.columns[:1] for word in column.values
        ),
        "label_column": label_column,
        "partial": partial,
    }
    return Model(replace(model, weights=outcome.weights, habits=habits).compacted(), report)
