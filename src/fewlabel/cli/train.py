"""The `fewlabel train` command, which trains a tagger, saves it and prints a summary."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import fewlabel
from fewlabel.cli import options
from fewlabel.cli.display import print_json
from fewlabel.cli.generated import TRAINING_OPTIONS, with_options
from fewlabel.cli.watching import gentle_interrupt, progress_bar
from fewlabel.runtime.errors import count
from fewlabel.runtime.files import require_writable
lazy from fewlabel.formats.overwriting import require_not_input
lazy from fewlabel.optimize.control import Progress, Stopped


def _why_it_stopped(report: dict[str, Any], max_passes: int) -> str:
    match report["stopped"]:
        case Stopped.MAX_PASSES if report["passes"] >= max_passes:
            return (
                "Training reached the limit on passes before it converged. The model works, but a "
                "higher --max-passes may improve it."
            )
        case Stopped.MAX_PASSES:
            return "The stage that learns from raw text ran for its fixed number of passes."
        case Stopped.PRECISION:
            return (
                "Training stopped because rounding errors hide any further improvement. The model "
                "is probably at the optimum, but that could not be confirmed to within --tolerance."
            )
        case Stopped.STALLED:
            return (
                "Training stalled before it converged, and there is too little memory to finish "
                "with L-BFGS. The model works; to converge, try a lower -c or a higher --min-count."
            )
    return f"{report['stopped'][0].upper()}{report['stopped'][1:]}."


def summarise(report: dict[str, Any], max_passes: int) -> str:
    """Return the lines that describe a finished training run, from the model's report."""
    source = f"preset {report['preset']}" if report["preset"] else "the template"
    sizes = (count(report[f"{unit}s"], unit) for unit in ("sequence", "token", "label", "feature"))
    lines = [
        "Labelled data: {}, {}. Model: {}, {}.".format(*sizes),
        f"Scheme {report['scheme']}, {source}, C = {report['c']}; "
        + ", with ".join([report["method"], *report["used"]]),
        "Objective {objective:,.2f} at pass {passes}, after {seconds:.2f} s.".format(**report),
        *([f"Dev score {100 * report['dev_score']:.2f}."] if "dev_score" in report else []),
        _why_it_stopped(report, max_passes),
    ]
    return "\n".join(lines)


@with_options(*TRAINING_OPTIONS, *options.reading_options("labelled"))
def train(
    output: options.NewModel,
    data: Annotated[
        list[str] | None,
        Argument(
            metavar="DATA",
            help="Labelled data: token columns, annotated documents, or a project made by "
            "`fewlabel annotate`.  [default: standard input]",
        ),
    ] = None,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Train a tagger from labels, rules and raw text."""
    require_writable(output)
    raw = given["unlabelled"] or []
    data = data or ([] if raw else ["-"])
    require_not_input(output, *data, *raw, given["dev"], given["encoder"])
    given["unlabelled"] = list(map(Path, raw)) or None
    with gentle_interrupt() as was_pressed, progress_bar(given["tolerance"]) as show:

        def watch(progress: Progress) -> bool:
            pressed = was_pressed()
            show(progress)
            return pressed

        model = fewlabel.train(data, watch=watch, **given)
        model.save(output)
    if as_json:
        print_json(model.report)
    else:
        print(f"{summarise(model.report, given['max_passes'])}\nSaved {output}")
