"""`fewlabel classify train`, `predict` and `eval`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

import fewlabel
from fewlabel.cli import options
from fewlabel.cli.display import print_json, print_table, score_row
from fewlabel.runtime.files import require_writable
lazy from fewlabel.classify.classifier import Classifier, classifier_of
lazy from fewlabel.formats.overwriting import require_not_input
lazy from fewlabel.formats.own_outputs import marking_output
lazy from fewlabel.formats.reading import Reading
lazy from fewlabel.formats.source import name_of, read_array
lazy from fewlabel.formats.texts import output_format, read_texts, write_texts

app = Typer(help="Give whole texts a class.", no_args_is_help=True, rich_markup_mode=None)
_Format = Annotated[
    str, Option(metavar="NAME", help="auto, jsonl, csv, xlsx, trec, lines or text.")
]
_LabelColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column or key that holds each text's class.")
]
_WIDEST_MATRIX = 20


def _paths(names: list[str]) -> list[Any]:
    return [Path(name) for name in names]


def _require_columns(format: str, label_column: str | None, text_column: str | None) -> None:
    if format in ("trec", "lines", "text", "docx", "pdf"):
        has_labels = format == "trec"
        options.refuse_given(
            f"with --format {format}",
            text_column=text_column,
            label_column=label_column and not has_labels,
        )


def _load(path: str) -> Classifier:
    return classifier_of(read_array(path), name_of(path))


def _describe(model: Classifier) -> str:
    report = model.report
    lines = [
        f"{report['labelled']:,} labelled and {report['unlabelled']:,} unlabelled texts, in "
        f"{len(model.classes):,} classes."
    ]
    if report.get("fell_back"):
        lines.append(
            "Guessed labels did harm on held-out texts, so only the true ones were learned."
        )
    elif report["added"]:
        lines.append(
            f"Method {report['method']}: learned from {report['added']:,} guessed labels too."
        )
    if "stopped" in report:
        lines.append(f"Stopped after round {len(report['rounds'])}: {report['stopped']}.")
    if "held_out_accuracy" in report:
        lines.append(
            "Accuracy in cross-validation on the labelled texts: "
            f"{report['held_out_accuracy']:.1%}."
        )
    return "\n".join(lines)


@app.command()
def train(
    output: options.NewModel,
    data: Annotated[
        list[str] | None,
        Argument(metavar="[DATA]...", help="Texts; those with no class are unlabelled."),
    ] = None,
    unlabelled: options.Unlabelled = None,
    method: Annotated[str, Option(metavar="NAME", help="auto, supervised or tri.")] = "auto",
    vote: Annotated[
        str,
        Option(
            metavar="NAME", help="For a three-way tie under tri: first, accuracy or track-record."
        ),
    ] = "track-record",
    rules: options.Rules = None,
    encoder: options.Encoder = None,
    threads: options.Threads = 0,
    seed: options.Seed = 0,
    format: _Format = "auto",
    encoding: options.Encoding = None,
    label_column: _LabelColumn = None,
    text_column: options.TextColumn = None,
    as_json: options.Json = False,
) -> None:
    """Train a classifier on labelled and unlabelled texts, and rules."""
    require_writable(output)
    options.refuse_given(
        "with --method supervised", vote=vote != "track-record" and method == "supervised"
    )
    _require_columns(format, label_column, text_column)
    data = data or ([] if unlabelled else ["-"])
    require_not_input(output, *data, *(rules or []), *(unlabelled or []), encoder)
    model = fewlabel.train_classifier(
        _paths(data),
        unlabelled=unlabelled and _paths(unlabelled),
        method=method,
        vote=vote,
        rules=rules,
        encoder=encoder,
        threads=threads,
        seed=seed,
        format=format,
        encoding=encoding,
        label_column=label_column,
        text_column=text_column,
    )
    model.save(output)
    if as_json:
        print_json({**model.report, "classes": model.classes})
    else:
        print(f"{_describe(model)}\nSaved {output}")


@app.command()
def predict(
    model: options.ModelPath,
    files: Annotated[
        list[str] | None, Argument(metavar="[FILE]...", help="Texts. [default: standard input]")
    ] = None,
    output: Annotated[
        str | None,
        Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Its ending names the format: .xlsx, .csv or .jsonl.",
        ),
    ] = None,
    threads: options.Threads = 0,
    format: _Format = "auto",
    encoding: options.Encoding = None,
    label_column: _LabelColumn = None,
    text_column: options.TextColumn = None,
) -> None:
    """Give each text a class, and say how sure that is."""

    output_format(output)
    _require_columns(format, label_column, text_column)
    require_not_input(output, model, *(files or ["-"]))
    texts = read_texts(files or ["-"], Reading(format, encoding, label_column, text_column))
    with marking_output(output):
        write_texts(_load(model).records(texts, threads), output)


@app.command("eval")
def evaluate(
    model: options.ModelPath,
    gold: Annotated[str, Argument(metavar="GOLD", help="Texts with their classes.")],
    threads: options.Threads = 0,
    format: _Format = "auto",
    encoding: options.Encoding = None,
    label_column: _LabelColumn = None,
    text_column: options.TextColumn = None,
    as_json: options.Json = False,
) -> None:
    """Score a classifier, by class and with a confusion matrix."""
    _require_columns(format, label_column, text_column)
    scores = fewlabel.evaluate_classifier(
        _load(model),
        gold,
        threads=threads,
        format=format,
        encoding=encoding,
        label_column=label_column,
        text_column=text_column,
    )
    if as_json:
        print_json(scores.as_dict())
        return
    print_table(
        ["class", "precision", "recall", "F1", "gold", "predicted"],
        [score_row(*each) for each in scores.classes.items()],
    )
    print(
        f"\nAccuracy {scores.accuracy:.2%} of {scores.texts:,}. Macro F1 "
        f"{100 * scores.macro_f1:.2f}.\n"
    )
    names = list(scores.classes)
    if len(names) <= _WIDEST_MATRIX:
        print_table(
            ["gold \\ predicted", *names],
            [[name, *row] for name, row in zip(names, scores.confusion, strict=True)],
        )
        return
    cells = [
        (n, names[i], names[j])
        for i, row in enumerate(scores.confusion)
        for j, n in enumerate(row)
        if n and i != j
    ]
    print("Commonest confusions; --json has the whole matrix")
    print_table(
        ["gold", "predicted", "texts"],
        [[a, b, n] for n, a, b in sorted(cells, reverse=True)[:_WIDEST_MATRIX]],
        texts=2,
    )
