"""The Typer application that holds every command of the `fewlabel` program."""

from collections.abc import Callable
from typing import Annotated

import typer

import fewlabel
from fewlabel.runtime.inputs import protecting_inputs
lazy from fewlabel.cli import (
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

# Other commands may not overwrite a file that they have read. Servers are exempt, because they run
# for days and their temporary files come and go.
_SERVERS = ("annotate", "serve")

# Each is behind a lambda, so that running one command loads no other.
_COMMANDS: frozendict[str, Callable[[], Callable[..., None] | typer.Typer]] = frozendict(
    demo=lambda: demo.demo,
    train=lambda: train.train,
    tag=lambda: tag.tag,
    extract=lambda: extract.extract,
    eval=lambda: evaluate.evaluate,
    score=lambda: score.score,
    inspect=lambda: inspect.inspect,
    rules=lambda: rules.app,
    annotate=lambda: annotate.annotate,
    simulate=lambda: simulate.simulate,
    classify=lambda: classify.app,
    serve=lambda: serve.serve,
    convert=lambda: convert.convert,
    presets=lambda: presets.presets,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"fewlabel {fewlabel.__version__}")
        raise typer.Exit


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


def make_app(wanted: str | None = None) -> typer.Typer:
    """Return the application with just the `wanted` command, or with all if none has that name."""
    # Help is plain text, because importing Rich would take longer than all the rest of `--help`.
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        callback=_options,
    )
    for name in [wanted] if wanted in _COMMANDS else _COMMANDS:
        if isinstance(command := _COMMANDS[name](), typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app
