"""`fewlabel.train`."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fewlabel.crf import solve
from fewlabel.crf.devices import open_device
from fewlabel.crf.model import Model, load
from fewlabel.features.template import Template, parse_template, preset_template, read_template
from fewlabel.formats.labelled import Data, as_list, read_labelled
from fewlabel.formats.project import Project, is_project, read_project
from fewlabel.formats.reading import Reading
from fewlabel.lattice.layout import weight_count
from fewlabel.optimize.control import Penalty, Progress
from fewlabel.runtime.errors import InputError, require_choice
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.threads import thread_count
from fewlabel.semi.rule_files import Sources, with_project_rules
from fewlabel.text.documents import Repairs
from fewlabel.training import defaults
from fewlabel.training.fitting import Fitter
from fewlabel.training.plan import METHODS, Plan
from fewlabel.training.settings import MAX_PASSES, PATIENCE, TOLERANCE
from fewlabel.training.weights import KINDS
lazy from fewlabel.cluster.connection import connect
lazy from fewlabel.cluster.residents import Residents
lazy from fewlabel.training.cluster_plan import ClusterPlan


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


def _with_answers(items: list[Any], projects: dict[Path, Project]) -> list[Any]:
    """Without the projects that have only rules."""
    for path, project in projects.items():
        if project.has_classes:
            raise InputError(
                f"{path}: this project gives texts a class; use `fewlabel classify train`"
            )
        if not (project.rules_text() or project.has_labels):
            raise InputError(
                f"{path}: this project has no answer and no rule yet; give some with `fewlabel "
                "annotate`"
            )
    return [item for item in items if not is_project(item) or projects[Path(item)].has_labels]


@contextlib.contextmanager
def _placed(plan: Plan, scheduler: str | None) -> Iterator[Plan]:
    if scheduler is None:
        yield plan
        return

    with connect(scheduler) as client:
        yield ClusterPlan(**vars(plan), shards=Residents(client))


def train(
    data: Data | None = None,
    labels: Iterable[Sequence[str]] | None = None,
    *,
    rules: Sources | None = None,
    unlabelled: Data | None = None,
    method: str = "auto",
    encoder: PathLike | None = None,
    distil: bool = False,
    raw_limit: int | None = None,
    penalty: str = "auto",
    pseudo_labels: str = "confident",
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
    scheduler: str | None = None,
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
        raw_limit=raw_limit or 0,
    )
    for option, value, allowed in (
        ("weights", weights, KINDS),
        ("the optimiser", optimiser, solve.OPTIMISERS),
        ("the method", method, METHODS),
        ("the penalty", penalty, ("auto", "kl", "l2")),
        ("pseudo-labels", pseudo_labels, ("confident", "soft")),
    ):
        require_choice(option, value, allowed)
    if scheduler is not None and (encoder or device != "cpu" or weights == "observed"):
        raise InputError(
            "--scheduler goes with none of --encoder, --device cuda and --weights observed"
        )
    items = [] if data is None else as_list(data)
    if projects := {Path(item): read_project(item) for item in items if is_project(item)}:
        items = _with_answers(items, projects)
        settings = next(iter(projects.values())).settings
        split = split or settings.get("split")
        preset = preset or (
            None if template or init else settings.get("preset", settings.get("chosen_preset"))
        )
        if method != "supervised":
            rules, unlabelled = with_project_rules(projects, rules), unlabelled or list(projects)
    reading = Reading(format, encoding, label_column, text_column, offsets, label_map)
    hardware, given = open_device(device), _given_template(template, preset, encoding)
    earlier = init if init is None or isinstance(init, Model) else load(init, encoding=encoding)
    plan = Plan(
        method,
        rules,
        unlabelled,
        None if encoder is None else str(encoder),
        distil,
        raw_limit,
        penalty,
        pseudo_labels,
        bool(projects),
    )
    choices, repairs = defaults.Choices(given, preset, c, margin, scheme, split, earlier), Repairs()
    with _placed(plan, scheduler) as plan:
        inputs = plan.read(items, labels, choices, reading, repairs)
        recipe, held_out = inputs.recipe, None
        if dev is not None:
            held_out = read_labelled(dev, None, reading, repairs).corpus(recipe.tokeniser, repairs)
            if (
                not held_out.tokens.attributes
                and len(held_out.tokens.columns) < recipe.template.width
            ):
                raise InputError(
                    f"{held_out.tokens.place(0)}: found fewer columns than in the training data"
                )
        repairs.report()

        fitter = Fitter(
            Penalty(l1, 1 / recipe.c),
            tolerance,
            max_passes,
            optimiser,
            hardware,
            thread_count(threads),
            seed,
            watch,
            held_out,
            max(1, patience),
            partial,
        )
        kind = "dense" if weights == "auto" and not recipe.preset else weights
        model, facts = plan.carry_out(inputs, fitter, min_count, kind, earlier)
    tokens = (recipe.corpus or inputs.raw).tokens  # type: ignore[union-attr]
    report = {
        **fitter.report,
        **facts,
        "preset": recipe.preset,
        "c": recipe.c if math.isfinite(recipe.c) else "inf",  # JSON has no infinity.
        "l1": l1,
        "margin": recipe.margin,
        "scheme": recipe.scheme.name,
        **plan.labelled_size(recipe),
        "labels": len(model.labels),
        "features": len(model.nodes) + len(model.edges),
        "weights": weight_count(model.layout.nodes) + weight_count(model.layout.edges),
    }
    words = (str(word).strip() for column in tokens.columns[:1] for word in column.values)
    habits = {
        "columns": len(tokens.columns),
        "spaced_tokens": any(" " in word for word in words),
        "label_column": label_column,
        "partial": partial,
    }
    return Model(replace(model, habits=habits).compacted(), report)
