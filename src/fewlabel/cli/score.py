"""The `fewlabel score` command, which scores token columns that have been tagged already."""

from typing import Annotated, Any

from typer import Argument

from fewlabel.cli import options
from fewlabel.cli.display import print_scores
from fewlabel.cli.generated import with_options
from fewlabel.formats.reading import Reading
lazy from fewlabel.formats.tokens.columns import ColumnFile, require_even_width, require_width
lazy from fewlabel.text.scoring import scheme_of_both, score_labels


@with_options("scheme", "partial", options.format_option("columns"), "encoding")
def score(
    file: Annotated[
        str,
        Argument(
            metavar="FILE",
            help="Token columns, of which the last two are the gold label and the predicted one.  "
            "[default: standard input]",
            show_default=False,
        ),
    ] = "-",
    mode: options.Mode = "conlleval",
    as_json: options.Json = False,
    *,
    scheme: str,
    partial: bool,
    **reading: Any,
) -> None:
    """Score a file that has both gold and predicted labels."""
    grid = ColumnFile(file, Reading(**reading)).read()
    require_even_width(grid)
    require_width(grid, 2, "each row needs a gold and a predicted label")
    gold, predicted, bounds = grid.column(-2), grid.column(-1), grid.cells.bounds
    detected = scheme_of_both(gold, predicted, bounds, grid.place, scheme)
    print_scores(score_labels(gold, predicted, bounds, detected, mode, partial), as_json)
