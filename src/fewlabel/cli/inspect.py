"""`fewlabel inspect`"""

from typing import Annotated, Any

from typer import Argument, Option

from fewlabel.cli import options
from fewlabel.cli.display import print_json, print_table, printable
lazy from fewlabel.api.data_report import describe_data
lazy from fewlabel.api.loading import any_model_of
lazy from fewlabel.crf.inspection import describe_model
lazy from fewlabel.crf.loading import is_model_file
lazy from fewlabel.crf.model import Model
lazy from fewlabel.formats.models.container import is_container
lazy from fewlabel.formats.reading import Reading
lazy from fewlabel.formats.source import read_array


def _print_facts(facts: dict[str, Any]) -> None:
    rows = [
        [key.replace("_", " "), f"{value:,}" if type(value) is int else value]
        for key, value in facts.items()
        if isinstance(value, str | int | float)
    ]
    print_table(["", ""], rows, texts=2)


def _print_model(found: dict[str, Any]) -> None:
    _print_facts(found["training"] | found | {"labels": " ".join(found["labels"])})
    print("\nStrongest features")
    rows = [
        ["" if rank else label, each["feature"], f"{each['weight']:.3f}"]
        for label, features in found["strongest_features"].items()
        for rank, each in enumerate(features)
    ]
    print_table(["label", "feature", "weight"], rows, texts=2)
    for kind in ("likely", "unlikely"):
        transitions = found[f"{kind}_transitions"]
        print(f"\nMost {kind} transitions")
        when = "feature" if any(each["feature"] for each in transitions) else ""
        rows = [[e["from"], e["to"], e["feature"], f"{e['weight']:.3f}"] for e in transitions]
        print_table(["from", "to", when, "weight"], rows, texts=3)


def _print_data(found: dict[str, Any]) -> None:
    _print_facts(found)
    for key, heads in (("spans", ["type", "spans"]), ("labels", ["label", "tokens"])):
        if found.get(key):
            print()
            print_table(heads, [[name, f"{number:,}"] for name, number in found[key].items()])
    print("\nProblems" if found["problems"] else "\nNo problems found.")
    for problem in found["problems"]:
        print(printable(problem))


def inspect(
    path: Annotated[str, Argument(metavar="MODEL|DATA", help="A model, or token columns.")],
    top: Annotated[
        int | None, Option(metavar="N", min=1, help="Features to show for each label. [default: 5]")
    ] = None,
    format: options.Format = "auto",
    encoding: options.Encoding = None,
    label_column: options.LabelColumn = None,
    as_json: options.Json = False,
) -> None:
    """Show what a model has learned, or a data file's counts and problems."""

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
        found = describe_data(path, Reading(format, encoding, label_column))
        (print_json if as_json else _print_data)(found)
