"""The `fewlabel train` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import fewlabel
from fewlabel.cli import options
from fewlabel.cli.display import print_json
from fewlabel.cli.generated import with_options_of
from fewlabel.cli.watching import gentle_interrupt, progress_bar
from fewlabel.runtime.errors import count
from fewlabel.runtime.files import require_writable
from fewlabel.training.options import TrainOptions
lazy from fewlabel.formats.overwriting import require_not_input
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


@with_options_of(TrainOptions)
def train(
    output: options.NewModel,
    data: Annotated[
        list[str] | None,
        Argument(metavar="[DATA]...", help="Labelled files. [default: standard input]"),
    ] = None,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Train a tagger on labels, rules and raw text."""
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
        print(f"{describe(model.report)}\nSaved {output}")
