"""The `fewlabel presets` command, which shows the built-in feature templates."""

from typing import Annotated

from typer import Argument

from fewlabel.cli.display import print_table
lazy from fewlabel.features.template import preset_names, preset_text


def presets(
    name: Annotated[str | None, Argument(metavar="NAME", help="The preset to print.")] = None,
) -> None:
    """List the built-in feature templates, or print one.

    You can edit a printed template, and give it to `fewlabel train --template`.
    """
    if name is not None:
        print(preset_text(name), end="")
        return
    rows = [[each, preset_text(each).split("\n")[0].removeprefix("# ")] for each in preset_names()]
    print_table(["preset", "for"], rows, texts=2)
