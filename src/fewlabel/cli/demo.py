"""The `fewlabel demo` command, which trains on bundled example files and shows the result."""

from pathlib import Path
from typing import Annotated

from typer import Option

import fewlabel
lazy from fewlabel.formats.outputs import Output
lazy from fewlabel.formats.overwriting import require_not_input

_FILES = Path(__file__).parents[1] / "demo"
_PACKS = "vi-legal,vi-legal-fields"


def demo(
    output: Annotated[
        str, Option("-o", "--output", metavar="FILE", help="The web page to write the result to.")
    ] = "fewlabel-demo.html",
) -> None:
    """Train on bundled example files, and show the entities found."""
    Output(output)  # Refuse a name that cannot be written before any work is done.
    require_not_input(output, _FILES)
    print(
        f"Learning from the packs {_PACKS} and five fictional case files, with no labels.\n",
        flush=True,
    )
    model = fewlabel.train(rules=_PACKS, unlabelled=_FILES / "raw")
    documents = list(model.extract_files(_FILES / "unseen"))
    fewlabel.write(documents, "-", to="terminal")
    fewlabel.write(documents, output)
    print(f"Wrote {output}. With your own files:\n")
    print(f"  fewlabel train --rules {_PACKS} --unlabelled files/ -o my.model")
    print("  fewlabel extract my.model files/ -o entities.xlsx")
