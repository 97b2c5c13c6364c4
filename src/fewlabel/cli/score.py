"""`fewlabel score`"""

from typing import Annotated

from typer import Argument

from fewlabel.cli import options
from fewlabel.cli.display import print_scores
lazy from fewlabel.formats.reading import Reading
lazy from fewlabel.formats.tokens.columns import ColumnFile, require_even_width, require_width
lazy from fewlabel.text.scoring import scheme_of_both, score_labels


def score(
    file: Annotated[
        str, Argument(metavar="FILE", help="Token columns. [default: standard input]")
    ] = "-",
    mode: options.Mode = "conlleval",
    scheme: options.SchemeName = "auto",
    partial: options.Partial = False,
    format: options.Format = "auto",
    encoding: options.Encoding = None,
    as_json: options.Json = False,
) -> None:
    """Score a file whose last two columns are gold and predicted labels."""

    grid = ColumnFile(file, Reading(format, encoding)).read()
    require_even_width(grid)
    require_width(grid, 2, "each row needs a gold and a predicted label")
    gold, predicted, bounds = grid.column(-2), grid.column(-1), grid.cells.bounds
    found = scheme_of_both(gold, predicted, bounds, grid.place, scheme)
    print_scores(score_labels(gold, predicted, bounds, found, mode, partial), as_json)
