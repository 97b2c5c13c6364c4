"""The `fewlabel tag` command, which adds predicted labels to files of token columns."""

from typing import Annotated, Any

from typer import Argument, Option

from fewlabel.cli import options
from fewlabel.cli.generated import with_options
from fewlabel.formats.reading import Reading
from fewlabel.runtime.files import is_standard_output, require_writable, write_all
lazy from fewlabel.crf.model import load_tagger
lazy from fewlabel.crf.tagging import GridTagger, tag_files
lazy from fewlabel.distributed.extraction import ClusterRun, Tagging
lazy from fewlabel.formats.overwriting import require_not_input
lazy from fewlabel.formats.own_outputs import marking_output
lazy from fewlabel.formats.tokens.tagged import Style


@with_options("device", "scheduler", "threads", options.format_option("columns"), "encoding")
def tag(
    model: options.ModelPath,
    files: Annotated[
        list[str] | None,
        Argument(
            metavar="FILE",
            help="Token columns: a token on each line, and an empty line after each sentence.  "
            "[default: standard input]",
        ),
    ] = None,
    output: Annotated[
        str | None,
        Option(
            "-o", "--output", metavar="FILE", help="The file to write.  [default: standard output]"
        ),
    ] = None,
    fixed: Annotated[
        bool,
        Option(
            "--fixed",
            help="Keep to what the last column allows: a label, A|B for either, !A for any "
            "label but A, or ? for any label.",
        ),
    ] = False,
    confidence: Annotated[
        bool,
        Option(
            "--confidence",
            help="Print the probability of each labelled sentence, and of each predicted label.",
        ),
    ] = False,
    marginals: Annotated[
        bool, Option("--marginals", help="Print the probability of every label for each token.")
    ] = False,
    nbest: Annotated[
        int | None,
        Option(
            "-n",
            "--nbest",
            metavar="N",
            help="Print the N most probable labellings of each sentence.",
        ),
    ] = None,
    *,
    device: str,
    scheduler: str | None,
    threads: int | None,
    **reading_options: Any,
) -> None:
    """Add a column of predicted labels to a file of tokens."""
    inputs = files or ["-"]
    if output and not is_standard_output(output):
        require_writable(output)
    require_not_input(output, model, *inputs)
    detail, ranked = 2 if marginals else int(confidence), nbest is not None
    style = Style(detail, ranked, verbatim=not (detail or ranked))
    reading = Reading(**reading_options)
    loaded = load_tagger(model, device, reading.encoding)
    tagger = GridTagger(loaded.parameters, style, 1 if nbest is None else nbest, fixed)
    with marking_output(output):
        if scheduler is None:
            write_all(tag_files(tagger, inputs, reading, threads), output)
            return
        with ClusterRun(scheduler, loaded, output, threads) as archive:
            write_all(archive.tag(inputs, Tagging(reading, style, tagger.paths, fixed)), output)
