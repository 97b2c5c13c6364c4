"""`fewlabel eval`"""

from typing import Annotated

from typer import Argument

import fewlabel
from fewlabel.cli import options
from fewlabel.cli.display import print_scores
lazy from fewlabel.crf.model import load_tagger
lazy from fewlabel.formats.reading import Reading
lazy from fewlabel.formats.reading_options import require_options_apply


def evaluate(
    model: options.ModelPath,
    gold: Annotated[
        str, Argument(metavar="GOLD", help="Labelled token columns, or annotated documents.")
    ],
    mode: options.Mode = "conlleval",
    partial: options.Partial = False,
    device: options.Device = "cpu",
    threads: options.Threads = 0,
    format: options.Format = "auto",
    encoding: options.Encoding = None,
    label_column: options.LabelColumn = None,
    text_column: options.TextColumn = None,
    offsets: options.Offsets = "auto",
    label_map: options.LabelMap = None,
    as_json: options.Json = False,
) -> None:
    """Score a model on labelled data."""

    reading = Reading(format, encoding, label_column, text_column, offsets, label_map)
    require_options_apply([gold], reading, columns=True)
    scores = fewlabel.evaluate(
        load_tagger(model, device, encoding),
        gold,
        mode=mode,
        partial=partial,
        format=format,
        encoding=encoding,
        label_column=label_column,
        text_column=text_column,
        offsets=offsets,
        label_map=label_map,
        threads=threads,
    )
    print_scores(scores, as_json)
