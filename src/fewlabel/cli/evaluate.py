"""The `fewlabel eval` command, which tags labelled data and scores the result."""

from typing import Annotated, Any

from typer import Argument

import fewlabel
from fewlabel.cli import options
from fewlabel.cli.display import print_scores
from fewlabel.cli.generated import with_options
lazy from fewlabel.crf.model import load_tagger


@with_options("partial", "device", "threads", *options.reading_options("labelled"))
def evaluate(
    model: options.ModelPath,
    gold: Annotated[
        str,
        Argument(
            metavar="GOLD", help="The right answers: labelled token columns or annotated documents."
        ),
    ],
    mode: options.Mode = "conlleval",
    as_json: options.Json = False,
    *,
    device: str,
    **given: Any,
) -> None:
    """Score a tagger on labelled data, by precision, recall and F1."""
    tagger = load_tagger(model, device, given["encoding"])
    print_scores(fewlabel.evaluate(tagger, gold, mode=mode, **given), as_json)
