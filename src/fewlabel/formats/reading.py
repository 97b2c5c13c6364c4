"""The options that say how to read an input file, such as its format and its encoding.

Every command and function that reads files takes them from here. This module imports nothing slow,
so that `--help` is quick.
"""

from dataclasses import dataclass
from typing import Annotated

from fewlabel.runtime.options import Option, require_valid
from fewlabel.runtime.paths import PathLike

OFFSET_UNITS = ("codepoints", "utf16", "lf", "graphemes")


@dataclass(frozen=True, kw_only=True)
class ReadingOptions:
    """The reading options that a user can give. `Reading` and `TrainOptions` inherit them."""

    format: Annotated[
        str, Option("The format of the input files; auto detects it for each file.", "NAME")
    ] = "auto"
    encoding: Annotated[
        str | None,
        Option(
            "The text encoding of input files that have no byte order mark, such as gb18030.",
            "NAME",
            default_help="UTF-8",
        ),
    ] = None
    label_column: Annotated[
        str | None,
        Option(
            "The column that holds the labels: a name in the header, a number counted from 0, or "
            "a CoNLL-U name such as xpos.",
            "NAME|N",
            default_help="found from the header, else the last; upos in CoNLL-U",
        ),
    ] = None
    text_column: Annotated[
        str | None, Option("The table column or JSON key that holds each document's text.", "NAME")
    ] = None
    offsets: Annotated[
        str,
        Option(
            "The unit in which annotations count the start and end of a span.",
            "UNIT",
            ("auto", *OFFSET_UNITS),
        ),
    ] = "auto"
    label_map: Annotated[
        PathLike | None, Option("A JSON file that gives names to labels that are numbers.", "FILE")
    ] = None

    def __post_init__(self) -> None:
        require_valid(self)


@dataclass(frozen=True, kw_only=True)
class Reading(ReadingOptions):
    """Everything that a reader needs to know about a file besides its name and content."""

    classes: bool = False  # True when reading texts with classes, whose tables need no header.
