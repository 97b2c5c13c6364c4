"""Arguments and options that several commands share, besides those that `train` declares."""

from typing import Annotated

from typer import Argument, Option

from fewlabel.cli.generated import reworded
from fewlabel.formats.detect import Purpose, format_endings, format_names
from fewlabel.formats.reading import ReadingOptions
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.options import Declared, declared_options, flag_of

ModelPath = Annotated[str, Argument(metavar="MODEL", help="A trained model's file.")]
NewModel = Annotated[
    str, Option("-o", "--output", metavar="MODEL", help="The file to save the model in.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Mode = Annotated[
    str,
    Option(
        metavar="NAME",
        help="How to read spans from labels: conlleval lets an I- label start a span, and strict "
        "counts only the spans that the scheme allows.",
    ),
]
To = Annotated[
    str,
    Option(
        metavar="NAME",
        help="The output format; auto goes by the ending of the output's name. One of auto, "
        f"{', '.join(format_names('writing'))}.",
    ),
]
Per = Annotated[
    str,
    Option(
        metavar="UNIT",
        help="In CSV or Excel output, whether each row is an entity or a document.",
    ),
]
Context = Annotated[
    int, Option(metavar="N", min=0, help="The number of tokens shown on each side of a question.")
]
Port = Annotated[
    int, Option(metavar="N", min=0, max=65535, help="The port to listen on; 0 picks a free one.")
]
Host = Annotated[
    str,
    Option(
        metavar="ADDRESS",
        help="The address to listen on. The default can be reached only from this computer.",
    ),
]


def format_option(*purposes: Purpose) -> Declared:
    """Return `--format`, with help that lists the formats read for these purposes."""
    names = dict.fromkeys(name for purpose in purposes for name in format_names(purpose))
    text = declared_options(ReadingOptions)["format"].help
    return reworded("format", help=f"{text} One of auto, {', '.join(names)}.")


def reading_options(*purposes: Purpose) -> list[Declared]:
    """Return all the reading options, with `--format` as `format_option` gives it."""
    options = declared_options(ReadingOptions) | {"format": format_option(*purposes)}
    return list(options.values())


def output_help(purpose: Purpose) -> str:
    """Return the help for the name of an output file, which lists the endings that it may have."""
    return f"The file to write. Its ending sets the format: {', '.join(format_endings(purpose))}."


def refuse_given(reason: str, **given: object) -> None:
    """Raise an InputError for the first option whose value is true: it would have no effect."""
    for name, is_set in given.items():
        if is_set:
            raise InputError(f"{flag_of(name)} does nothing {reason}; leave it out")


def split_names(text: str) -> list[str]:
    """Return the names in a comma-separated list. Chinese commas separate them too."""
    return [name.strip() for name in text.replace("，", ",").split(",") if name.strip()]
