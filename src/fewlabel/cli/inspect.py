"""The `fewlabel inspect` command, which describes a model or checks a file of token columns."""

from typing import Annotated, Any

from typer import Argument, Option

from fewlabel.cli import options
from fewlabel.cli.display import print_json, print_table, printable
from fewlabel.cli.generated import with_options
from fewlabel.formats.reading import Reading
lazy from fewlabel.api.data_report import describe_data
lazy from fewlabel.api.loading import any_model_of
lazy from fewlabel.crf.inspection import describe_model
lazy from fewlabel.crf.model import Model
lazy from fewlabel.formats.model_paths import is_model_file
lazy from fewlabel.formats.models.container import is_container
lazy from fewlabel.formats.source import read_array


def _print_facts(facts: dict[str, Any]) -> None:
    rows = [
        [key.replace("_", " "), f"{value:,}" if type(value) is int else value]
        for key, value in facts.items()
        if isinstance(value, str | int | float)
    ]
    print_table(["", ""], rows, texts=2)


def _print_model(report: dict[str, Any]) -> None:
    _print_facts(report["training"] | report | {"labels": " ".join(report["labels"])})
    print("\nStrongest features")
    rows = [
        ["" if rank else label, each["feature"], f"{each['weight']:.3f}"]
        for label, features in report["strongest_features"].items()
        for rank, each in enumerate(features)
    ]
    print_table(["label", "feature", "weight"], rows, texts=2)
    for kind in ("likely", "unlikely"):
        transitions = report[f"{kind}_transitions"]
        print(f"\nMost {kind} transitions")
        feature_head = "feature" if any(each["feature"] for each in transitions) else ""
        rows = [[e["from"], e["to"], e["feature"], f"{e['weight']:.3f}"] for e in transitions]
        print_table(["from", "to", feature_head, "weight"], rows, texts=3)


def _print_data(report: dict[str, Any]) -> None:
    _print_facts(report)
    for key, heads in (("spans", ["type", "spans"]), ("labels", ["label", "tokens"])):
        if report.get(key):
            print()
            print_table(heads, [[name, f"{number:,}"] for name, number in report[key].items()])
    print("\nProblems" if report["problems"] else "\nNo problems found.")
    for problem in report["problems"]:
        print(printable(problem))


@with_options(options.format_option("columns"), "encoding", "label_column")
def inspect(
    path: Annotated[
        str, Argument(metavar="MODEL|DATA", help="A trained model, or a file of token columns.")
    ],
    top: Annotated[
        int | None,
        Option(
            metavar="N", min=1, help="The number of features to show for each label.  [default: 5]"
        ),
    ] = None,
    as_json: options.Json = False,
    *,
    format: str,
    encoding: str | None,
    label_column: str | None,
) -> None:
    """Show what a model has learned, or check a data file."""
    if is_model_file(path):
        options.refuse_given("for a model", format=format != "auto", label_column=label_column)
        data = read_array(path)
        options.refuse_given("for fewlabel's own models", encoding=encoding and is_container(data))
        model = any_model_of(data, path, "cpu", encoding)
        if isinstance(model, Model):
            (print_json if as_json else _print_model)(describe_model(model, top or 5))
        else:
            options.refuse_given("for a classifier", top=top)
            classes = model.classes if as_json else ", ".join(model.names)
            (print_json if as_json else _print_facts)({**model.report, "classes": classes})
    else:
        options.refuse_given("for a data file", top=top)
        reading = Reading(format=format, encoding=encoding, label_column=label_column)
        (print_json if as_json else _print_data)(describe_data(path, reading))
