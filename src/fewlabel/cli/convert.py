"""The `fewlabel convert` command, which rewrites annotations in another file format."""

from typing import Annotated, Any

from typer import Argument

import fewlabel
from fewlabel.cli import options
from fewlabel.cli.generated import reworded, with_options

_SCHEME = reworded(
    "scheme",
    help="The label scheme to write token columns in. One of auto, iob1, iob2, bioes, bilou, bmes, "
    "plain.",
)


@with_options(_SCHEME, *options.reading_options("labelled"))
def convert(
    source: Annotated[
        str, Argument(metavar="IN", help="Annotated documents or labelled token columns.")
    ],
    target: Annotated[
        str,
        Argument(metavar="OUT", help=options.output_help("writing")),
    ],
    to: options.To = "auto",
    per: options.Per = "entity",
    **given: Any,
) -> None:
    """Rewrite annotations in another file format."""
    fewlabel.convert(source, target, to, per, **given)
