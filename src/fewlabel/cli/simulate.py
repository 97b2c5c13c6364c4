"""The `fewlabel simulate` command, which measures active learning on data that has labels."""

import sys
from typing import Annotated, Any

from typer import Argument, Option

import fewlabel
from fewlabel.cli import options
from fewlabel.cli.display import print_json, print_table
from fewlabel.cli.generated import with_options
from fewlabel.runtime.errors import InputError, require_choice
from fewlabel.training.options import CONTEXT
lazy from fewlabel.active.loop import STRATEGIES
lazy from fewlabel.active.plot import plot_curves, require_plottable
lazy from fewlabel.formats.overwriting import require_not_input


def _round_cells(result: dict[str, Any]) -> list[str]:
    shares = [f"{result[key]:.1%}" for key in ("labelled", "shown")]
    return [
        *shares,
        f"{result['questions']:,}",
        f"{100 * result['f1']:.2f}",
        f"{result['seconds']:.2f}",
    ]


def _print_progress(result: dict[str, Any]) -> None:
    line = "{} labelled, {} shown, {} questions: F1 {}".format(*_round_cells(result))
    print(line, file=sys.stderr)


@with_options(
    *("rules", "encoder", "preset", "threads", "seed"),
    *options.reading_options("labelled"),
)
def simulate(
    train: Annotated[
        str, Argument(metavar="TRAIN", help="Labelled data, whose labels answer the questions.")
    ],
    test: Annotated[
        str, Argument(metavar="TEST", help="Labelled data to score the model on after each round.")
    ],
    strategy: Annotated[
        str,
        Option(
            metavar="A,B",
            help="How to choose questions: auto, random, tte, lc or lc2, as in `fewlabel "
            "annotate`, or ssal, which asks about the doubtful parts of sentences. Name several "
            "to compare them.",
        ),
    ] = "auto",
    step: Annotated[
        float, Option(metavar="X", help="The fraction of TRAIN's tokens to label in each round.")
    ] = 0.02,
    rounds: Annotated[int, Option(metavar="N", help="The number of rounds.")] = 10,
    start: Annotated[
        float,
        Option(
            metavar="X", help="In the first round, label this fraction, as random whole sentences."
        ),
    ] = 0.0,
    once_a_round: Annotated[
        bool,
        Option(
            "--once-a-round",
            help="Make the strategy auto retrain only once in each round, as the others do.",
        ),
    ] = False,
    whole_spans: Annotated[
        bool,
        Option(
            "--whole-spans",
            help="Answer a question about a token with the whole span that it is in, as a person "
            "would.",
        ),
    ] = False,
    context: options.Context = CONTEXT,
    clusters: Annotated[
        bool | None,
        Option(
            help="Learn word clusters from TRAIN's text, and use them as features.  [default: "
            "only with the strategy auto]"
        ),
    ] = None,
    plot: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="Draw the learning curves in a .png, .svg or .pdf file. Needs the extra plot.",
        ),
    ] = None,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Measure how accuracy grows as questions are answered.

    This plays `fewlabel annotate` with no person: the labels in TRAIN give the answers.
    """
    names = options.split_names(strategy) or [strategy]
    for name in names:
        require_choice("the strategy", name, STRATEGIES)
    if len(names) > 1 and "-" in (train, test):
        raise InputError("standard input can be read only once; give files, or one strategy")
    options.refuse_given(
        "without the strategy auto", once_a_round=once_a_round and "auto" not in names
    )
    if plot:
        require_plottable(plot)
        rules = given["rules"] or []
        require_not_input(plot, train, test, *rules, given["label_map"], given["encoder"])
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
            clusters=clusters,
            watch=_print_progress,
            **given,
        )
        for name in names
    ]
    if plot:
        plot_curves({result["strategy"]: result["rounds"] for result in results}, plot)
    if as_json:
        print_json(results if len(results) > 1 else results[0])
        return
    rows = [
        [result["strategy"], *_round_cells(each)] for result in results for each in result["rounds"]
    ]
    print_table(["strategy", "labelled", "shown", "questions", "F1", "seconds"], rows)
