"""The entry point of the `fewlabel` program."""

from fewlabel.cli import process

# Lazy, so that Typer and the commands load after `process.run` has tuned garbage collection.
lazy from fewlabel.cli.commands import app


def main() -> None:
    process.run(lambda: app(prog_name="fewlabel"))
