"""The entry point of the `fewlabel` program."""

import sys

from fewlabel.cli import process

# Lazy, so that Typer and the commands load after `process.run` has tuned garbage collection.
lazy from fewlabel.cli.commands import make_app


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else None
    process.run(lambda: make_app(command)(prog_name="fewlabel"))
