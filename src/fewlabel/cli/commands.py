"""The Typer application that holds every command of the `fewlabel` program."""

from typing import Annotated

import typer

import fewlabel
from fewlabel.cli import (
    annotate,
    classify,
    convert,
    demo,
    evaluate,
    extract,
    inspect,
    presets,
    rules,
    score,
    serve,
    simulate,
    tag,
    train,
)
from fewlabel.runtime.inputs import protecting_inputs

# Other commands may not overwrite a file that they have read. Servers are exempt, because they run
# for days and their temporary files come and go.
_SERVERS = ("annotate", "serve")

# Help is plain text, because importing Rich would take longer than all the rest of `--help`.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command("demo")(demo.demo)
app.command("train")(train.train)
app.command("tag")(tag.tag)
app.command("extract")(extract.extract)
app.command("eval")(evaluate.evaluate)
app.command("score")(score.score)
app.command("inspect")(inspect.inspect)
app.add_typer(rules.app, name="rules")
app.command("annotate")(annotate.annotate)
app.command("simulate")(simulate.simulate)
app.add_typer(classify.app, name="classify")
app.command("serve")(serve.serve)
app.command("convert")(convert.convert)
app.command("presets")(presets.presets)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"fewlabel {fewlabel.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find names, places and other fields in documents, or classify texts, from few labels.

    Try `fewlabel demo` first. `fewlabel COMMAND --help` describes each command.
    """
    if context.invoked_subcommand not in _SERVERS:
        context.with_resource(protecting_inputs())
