"""The commands that give whole texts a class: `fewlabel classify train`, `predict` and `eval`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

import fewlabel
from fewlabel.cli import options
from fewlabel.cli.display import print_json, print_table, score_row
from fewlabel.cli.generated import reworded, with_options
from fewlabel.formats.detect import format_named
from fewlabel.formats.reading import Reading
from fewlabel.runtime.files import require_writable
lazy from fewlabel.classify.classifier import Classifier, classifier_of
lazy from fewlabel.formats.overwriting import require_not_input
lazy from fewlabel.formats.own_outputs import marking_output
lazy from fewlabel.formats.source import name_of, read_array
lazy from fewlabel.formats.texts import output_format, read_texts, write_texts

app = Typer(
    help="Sort whole texts into classes, such as topics.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
_READING = (
    options.format_option("classes"),
    "encoding",
    reworded(
        "label_column",
        help="The table column or JSON key that holds each text's class.",
        metavar="NAME",
        default_help=None,
    ),
    "text_column",
)
_WIDEST_MATRIX = 20  # With more classes, only the commonest confusions are printed.


def _paths(names: list[str]) -> list[Any]:
    return [Path(name) for name in names]


def require_columns_exist(reading: Reading) -> None:
    """Refuse an option that names a column, if the format that is given has no columns."""
    if reading.format != "auto":
        obeyed = format_named(reading.format, "classes").options
        has_columns = "text_column" in obeyed
        options.refuse_given(
            f"with --format {reading.format}",
            text_column=reading.text_column and not has_columns,
            label_column=reading.label_column and not (has_columns or "label_column" in obeyed),
        )


def _load_classifier(path: str) -> Classifier:
    return classifier_of(read_array(path), name_of(path))


def _summarise(model: Classifier) -> str:
    report = model.report
    lines = [
        f"{report['labelled']:,} labelled and {report['unlabelled']:,} unlabelled texts, in "
        f"{len(model.classes):,} classes."
    ]
    if report.get("fell_back"):
        lines.append(
            "Guessed labels lowered the accuracy on held-out texts, so only the given labels "
            "were used."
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
@with_options("unlabelled", "rules", "encoder", "threads", "seed", *_READING)
def train(
    output: options.NewModel,
    data: Annotated[
        list[str] | None,
        Argument(
            metavar="DATA",
            help="Files of texts and their classes. A text with no class is used as unlabelled "
            "text.  [default: standard input]",
        ),
    ] = None,
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help="How to learn: auto uses unlabelled texts and rules too, supervised uses only "
            "the labelled texts, and tri is tri-training of three classifiers.",
        ),
    ] = "auto",
    vote: Annotated[
        str,
        Option(
            metavar="NAME",
            help="With --method tri, which classifier wins when all three disagree: first, "
            "accuracy (the best at the start) or track-record (the best over all rounds).",
        ),
    ] = "track-record",
    as_json: options.Json = False,
    *,
    unlabelled: list[str] | None,
    rules: list[str] | None,
    encoder: str | None,
    threads: int | None,
    seed: int,
    **reading: Any,
) -> None:
    """Train a classifier from labelled texts, unlabelled texts and rules."""
    require_writable(output)
    options.refuse_given(
        "with --method supervised", vote=vote != "track-record" and method == "supervised"
    )
    require_columns_exist(Reading(**reading))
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
        **reading,
    )
    model.save(output)
    if as_json:
        print_json({**model.report, "classes": model.classes})
    else:
        print(f"{_summarise(model)}\nSaved {output}")


@app.command()
@with_options("threads", *_READING)
def predict(
    model: options.ModelPath,
    files: Annotated[
        list[str] | None,
        Argument(metavar="FILE", help="The texts to classify.  [default: standard input]"),
    ] = None,
    output: Annotated[
        str | None,
        Option(
            "-o",
            "--output",
            metavar="FILE",
            help=f"{options.output_help('writing classes')}  [default: standard output]",
        ),
    ] = None,
    *,
    threads: int | None,
    **reading_options: Any,
) -> None:
    """Predict each text's class, with its probability."""
    reading, files = Reading(**reading_options), files or ["-"]
    output_format(output)  # Refuse an unknown ending before any work is done.
    require_columns_exist(reading)
    require_not_input(output, model, *files)
    texts = read_texts(files, reading)
    with marking_output(output):
        write_texts(_load_classifier(model).records(texts, threads), output)


@app.command("eval")
@with_options("threads", *_READING)
def evaluate(
    model: options.ModelPath,
    gold: Annotated[str, Argument(metavar="GOLD", help="Texts with their right classes.")],
    as_json: options.Json = False,
    *,
    threads: int | None,
    **reading: Any,
) -> None:
    """Score a classifier on labelled texts, with a confusion matrix."""
    require_columns_exist(Reading(**reading))
    scores = fewlabel.evaluate_classifier(_load_classifier(model), gold, threads=threads, **reading)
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
    mistakes = [
        (texts, gold_class, predicted)
        for gold_class, row in zip(names, scores.confusion, strict=True)
        for predicted, texts in zip(names, row, strict=True)
        if texts and gold_class != predicted
    ]
    commonest = sorted(mistakes, reverse=True)[:_WIDEST_MATRIX]
    print("Commonest confusions; --json has the whole matrix")
    print_table(
        ["gold", "predicted", "texts"],
        [[*classes, texts] for texts, *classes in commonest],
        texts=2,
    )
