"""`fewlabel tag`"""

from typing import Annotated

from typer import Argument, Option

from fewlabel.cli import options
from fewlabel.runtime.files import is_standard_output, require_writable, write_all
lazy from fewlabel.crf.model import load_tagger
lazy from fewlabel.crf.tagging import GridTagger, tag_files
lazy from fewlabel.distributed.extraction import Archive, Tagging
lazy from fewlabel.formats.overwriting import require_not_input
lazy from fewlabel.formats.own_outputs import marking_output
lazy from fewlabel.formats.reading import Reading
lazy from fewlabel.formats.tokens.tagged import Style


def tag(
    model: options.ModelPath,
    files: Annotated[
        list[str] | None,
        Argument(metavar="[FILE]...", help="Token columns. [default: standard input]"),
    ] = None,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="FILE", help="Write here.")
    ] = None,
    fixed: Annotated[
        bool, Option("--fixed", help="Obey the last column: a label, A|B, !A for any other, or ?.")
    ] = False,
    confidence: Annotated[
        bool, Option("--confidence", help="Add the probability of each path and label.")
    ] = False,
    marginals: Annotated[
        bool, Option("--marginals", help="Add every label's probability.")
    ] = False,
    nbest: Annotated[
        int | None, Option("-n", "--nbest", metavar="N", help="Print the N best paths.")
    ] = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
    threads: options.Threads = 0,
    format: options.Format = "auto",
    encoding: options.Encoding = None,
) -> None:
    """Add a column of predicted labels to token columns."""

    inputs = files or ["-"]
    if output and not is_standard_output(output):
        require_writable(output)
    require_not_input(output, model, *inputs)
    detail, ranked = 2 if marginals else int(confidence), nbest is not None
    style = Style(detail, ranked, verbatim=not (detail or ranked))
    loaded, reading = load_tagger(model, device, encoding), Reading(format, encoding)
    tagger = GridTagger(loaded.parameters, style, 1 if nbest is None else nbest, fixed)
    with marking_output(output):
        if scheduler is None:
            write_all(tag_files(tagger, inputs, reading, threads), output)
            return
        with Archive(scheduler, loaded, output, threads) as archive:
            write_all(archive.tag(inputs, Tagging(reading, style, tagger.paths, fixed)), output)
