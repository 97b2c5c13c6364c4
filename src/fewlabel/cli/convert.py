"""`fewlabel convert`"""

from typing import Annotated

from typer import Argument, Option

import fewlabel
from fewlabel.cli import options


def convert(
    source: Annotated[str, Argument(metavar="IN", help="Annotated documents, or token columns.")],
    target: Annotated[
        str, Argument(metavar="OUT", help="Its ending names the format, unless --to does.")
    ],
    to: options.To = "auto",
    per: options.Per = "entity",
    scheme: Annotated[
        str, Option(metavar="NAME", help="For columns: iob1, iob2, bioes, bilou, bmes or plain.")
    ] = "auto",
    format: options.Format = "auto",
    encoding: options.Encoding = None,
    label_column: options.LabelColumn = None,
    text_column: options.TextColumn = None,
    offsets: options.Offsets = "auto",
    label_map: options.LabelMap = None,
) -> None:
    """Rewrite annotations in another format."""
    fewlabel.convert(
        source,
        target,
        to,
        per,
        scheme,
        format=format,
        encoding=encoding,
        label_column=label_column,
        text_column=text_column,
        offsets=offsets,
        label_map=label_map,
    )
