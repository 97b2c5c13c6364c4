"""`fewlabel simulate`"""

import sys
from typing import Annotated, Any

from typer import Argument, Option

import fewlabel
from fewlabel.cli import options
from fewlabel.cli.display import print_json, print_table
from fewlabel.runtime.errors import InputError, require_choice
from fewlabel.training.options import CONTEXT
lazy from fewlabel.active.loop import STRATEGIES
lazy from fewlabel.active.plot import plot_curves, require_plottable
lazy from fewlabel.formats.overwriting import require_not_input
lazy from fewlabel.formats.reading import Reading
lazy from fewlabel.formats.reading_options import require_options_apply


def _cells(result: dict[str, Any]) -> list[str]:
    shares = [f"{result[key]:.1%}" for key in ("labelled", "shown")]
    return [
        *shares,
        f"{result['questions']:,}",
        f"{100 * result['f1']:.2f}",
        f"{result['seconds']:.2f}",
    ]


def _note(result: dict[str, Any]) -> None:
    print("{} labelled, {} shown, {} questions: F1 {}".format(*_cells(result)), file=sys.stderr)


def simulate(
    train: Annotated[str, Argument(metavar="TRAIN", help="Labelled data, to be asked about.")],
    test: Annotated[str, Argument(metavar="TEST", help="Labelled data, to be scored on.")],
    strategy: Annotated[
        str,
        Option(metavar="A,B", help="auto, random, tte, lc, lc2 or ssal; several are compared."),
    ] = "auto",
    step: Annotated[
        float, Option(metavar="X", help="The share of tokens labelled a round.")
    ] = 0.02,
    rounds: Annotated[int, Option(metavar="N", help="How many rounds to play.")] = 10,
    start: Annotated[
        float, Option(metavar="X", help="Make the first round this share of random sentences.")
    ] = 0.0,
    once_a_round: Annotated[
        bool, Option("--once-a-round", help="Let auto retrain no more often than the others do.")
    ] = False,
    whole_spans: Annotated[
        bool, Option("--whole-spans", help="Answer with all of each span that is touched.")
    ] = False,
    context: options.Context = CONTEXT,
    rules: options.Rules = None,
    encoder: options.Encoder = None,
    preset: options.Preset = None,
    clusters: Annotated[
        bool | None, Option(help="Learn word clusters from the pool. [default: with auto]")
    ] = None,
    plot: Annotated[
        str | None, Option(metavar="FILE", help="Draw the curves, as .png, .svg or .pdf.")
    ] = None,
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
    """Measure how few labels the questions need, with gold labels as the answers."""

    names = options.names_in(strategy) or [strategy]
    for name in names:
        require_choice("the strategy", name, STRATEGIES)
    if len(names) > 1 and "-" in (train, test):
        raise InputError("standard input can be read only once; give files, or one strategy")
    options.refuse_given(
        "without the strategy auto", once_a_round=once_a_round and "auto" not in names
    )
    reading = Reading(format, encoding, label_column, text_column, offsets, label_map)
    require_options_apply([train, test], reading, columns=True)
    if plot:
        require_plottable(plot)
        require_not_input(plot, train, test, *(rules or []), label_map, encoder)
    results = [
        fewlabel.simulate(
            train,
            test,
            strategy=name,
            step=step,
            rounds=rounds,
            start=start,
            once_a_round=once_a_round,
            whole_spans=whole_spans,
            context=context,
            rules=rules,
            encoder=encoder,
            preset=preset,
            clusters=clusters,
            threads=threads,
            seed=seed,
            watch=_note,
            format=format,
            encoding=encoding,
            label_column=label_column,
            text_column=text_column,
            offsets=offsets,
            label_map=label_map,
        )
        for name in names
    ]
    if plot:
        plot_curves({each["strategy"]: each["rounds"] for each in results}, plot)
    if as_json:
        print_json(results if len(results) > 1 else results[0])
        return
    rows = [[each["strategy"], *_cells(own)] for each in results for own in each["rounds"]]
    print_table(["strategy", "labelled", "shown", "questions", "F1", "seconds"], rows)
