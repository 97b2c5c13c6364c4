"""What a user can say of a file that its name and first bytes cannot."""

from dataclasses import dataclass

from fewlabel.runtime.errors import require_choice
from fewlabel.runtime.files import PathLike

OFFSET_UNITS = ("codepoints", "utf16", "lf", "graphemes")


@dataclass(frozen=True)
class Reading:
    format: str = "auto"
    encoding: str | None = None
    label_column: str | None = None  # A number from 0, or the name of a CoNLL-U column.
    text_column: str | None = None  # The column or key that holds a document's text.
    offsets: str = "auto"  # What an annotation tool counted.
    label_map: PathLike | None = None  # Names for labels that are numbers.
    classes: bool = False  # Whether texts have classes, so that a table's header may be left out.

    def __post_init__(self) -> None:
        require_choice("offsets", self.offsets, ("auto", *OFFSET_UNITS))
