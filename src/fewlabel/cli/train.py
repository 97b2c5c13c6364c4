"""`fewlabel train`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import fewlabel
from fewlabel.cli import options
from fewlabel.cli.display import print_json
from fewlabel.cli.watching import gentle_interrupt, progress_bar
from fewlabel.runtime.errors import count
from fewlabel.runtime.files import require_distinct, require_writable
from fewlabel.training.settings import MAX_PASSES, PATIENCE, RAW_LIMIT, TOLERANCE
lazy from fewlabel.optimize.control import Progress


def describe(report: dict[str, Any]) -> str:
    source = f"preset {report['preset']}" if report["preset"] else "the template"
    sizes = (count(report[f"{unit}s"], unit) for unit in ("sequence", "token", "label", "feature"))
    lines = [
        "Labelled data: {}, {}. Model: {}, {}.".format(*sizes),
        f"Scheme {report['scheme']}, {source}, C = {report['c']}; "
        + ", with ".join([report["method"], *report["used"]]),
        "Objective {objective:,.2f} at pass {passes}, after {seconds:.2f} s.".format(**report),
        *([f"Dev score {100 * report['dev_score']:.2f}."] if "dev_score" in report else []),
        f"{report['stopped'][0].upper()}{report['stopped'][1:]}.",
    ]
    return "\n".join(lines)


def train(
    output: options.NewModel,
    data: Annotated[
        list[str] | None,
        Argument(metavar="[DATA]...", help="Labelled files. [default: standard input]"),
    ] = None,
    rules: options.Rules = None,
    unlabelled: options.Unlabelled = None,
    method: Annotated[
        str, Option(metavar="NAME", help="auto, supervised, ge, entropy or self.")
    ] = "auto",
    encoder: options.Encoder = None,
    distil: Annotated[
        bool, Option("--distil", help="Let that model teach a sparse one, which needs no PyTorch.")
    ] = False,
    raw_limit: Annotated[
        int | None,
        Option(
            metavar="N",
            help=f"The most raw tokens to train on. [default: {RAW_LIMIT}; on a cluster, all]",
        ),
    ] = None,
    penalty: Annotated[
        str, Option(metavar="NAME", help="For Mallet's constraints: auto, kl or l2.")
    ] = "auto",
    pseudo_labels: Annotated[
        str, Option(metavar="KIND", help="For --method self: confident or soft.")
    ] = "confident",
    template: Annotated[
        str | None, Option(metavar="FILE", help="A CRF++ feature template.")
    ] = None,
    preset: options.Preset = None,
    c: Annotated[
        float | None,
        Option(
            "-c",
            "--cost",
            metavar="C",
            help="Higher fits closer; inf is no L2 penalty. [default: 1 with a template, else by "
            "the preset]",
        ),
    ] = None,
    l1: Annotated[float, Option("--l1", metavar="X", help="The L1 penalty.")] = 0.0,
    margin: Annotated[
        float | None,
        Option(
            metavar="X",
            help="The lead that gold labels should win by. [default: 1 with a preset, else 0]",
        ),
    ] = None,
    min_count: Annotated[
        int, Option("-f", "--min-count", metavar="N", help="Drop features seen fewer times.")
    ] = 1,
    weights: Annotated[
        str,
        Option(
            metavar="KIND", help="auto, dense, or observed: only for labels seen with a feature."
        ),
    ] = "auto",
    scheme: options.SchemeName = "auto",
    partial: options.Partial = False,
    split: options.Split = None,
    init: Annotated[
        str | None, Option(metavar="MODEL", help="Start from this model's weights.")
    ] = None,
    dev: Annotated[
        str | None, Option(metavar="FILE", help="Stop when this no longer scores better.")
    ] = None,
    patience: Annotated[int, Option(metavar="N", help="Passes to wait for that.")] = PATIENCE,
    tolerance: Annotated[
        float,
        Option(metavar="X", help="How near the optimum to stop, as a share of the objective."),
    ] = TOLERANCE,
    max_passes: Annotated[
        int, Option(metavar="N", help="Stop after this many passes.")
    ] = MAX_PASSES,
    optimiser: Annotated[str, Option(metavar="NAME", help="auto or lbfgs.")] = "auto",
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
    threads: options.Threads = 0,
    seed: options.Seed = 0,
    format: options.Format = "auto",
    encoding: options.Encoding = None,
    label_column: options.LabelColumn = None,
    text_column: options.TextColumn = None,
    offsets: options.Offsets = "auto",
    label_map: options.LabelMap = None,
    as_json: options.Json = False,
) -> None:
    """Train a tagger on labels, rules and raw text."""
    require_writable(output)
    require_distinct(output, *(data or []), *(rules or []), *(unlabelled or []), template, dev)
    with gentle_interrupt() as was_pressed, progress_bar(tolerance) as show:

        def watch(progress: Progress) -> bool:
            pressed = was_pressed()
            show(progress)
            return pressed

        model = fewlabel.train(
            data or (None if unlabelled else ["-"]),
            rules=rules,
            unlabelled=unlabelled and list(map(Path, unlabelled)),
            method=method,
            encoder=encoder,
            distil=distil,
            raw_limit=raw_limit,
            penalty=penalty,
            pseudo_labels=pseudo_labels,
            template=template,
            preset=preset,
            c=c,
            l1=l1,
            margin=margin,
            min_count=min_count,
            weights=weights,
            scheme=scheme,
            partial=partial,
            split=split,
            init=init,
            dev=dev,
            patience=patience,
            tolerance=tolerance,
            max_passes=max_passes,
            optimiser=optimiser,
            device=device,
            scheduler=scheduler,
            threads=threads,
            seed=seed,
            format=format,
            encoding=encoding,
            label_column=label_column,
            text_column=text_column,
            offsets=offsets,
            label_map=label_map,
            watch=watch,
        )
        model.save(output)
    if as_json:
        print_json(model.report)
    else:
        print(f"{describe(model.report)}\nSaved {output}")
