"""`fewlabel presets`"""

from typing import Annotated

from typer import Argument

from fewlabel.cli.display import print_table
lazy from fewlabel.features.template import preset_names, preset_text


def presets(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="The preset to print.")] = None,
) -> None:
    """List the feature presets, or print one to edit and use as a --template."""

    if name is not None:
        print(preset_text(name), end="")
        return
    rows = [[each, preset_text(each).split("\n")[0].removeprefix("# ")] for each in preset_names()]
    print_table(["preset", "for"], rows, texts=2)
