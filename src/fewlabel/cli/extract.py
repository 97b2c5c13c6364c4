"""The `fewlabel extract` command, which finds the entities in documents and writes them out."""

import sys
from typing import Annotated, Any

from typer import Argument, Option

import fewlabel
from fewlabel.cli import options
from fewlabel.cli.display import printable
from fewlabel.cli.generated import with_options
from fewlabel.runtime.errors import InputError, count
from fewlabel.runtime.files import require_distinct
lazy from fewlabel.crf.model import load_tagger


@with_options(
    *("split", "device", "scheduler", "threads"),
    *(options.format_option("documents"), "encoding", "text_column"),
)
def extract(
    model: options.ModelPath,
    paths: Annotated[
        list[str] | None,
        Argument(
            metavar="PATH",
            help="Documents, or folders of them; --format lists the kinds.  [default: standard "
            "input]",
        ),
    ] = None,
    output: Annotated[
        str | None,
        Option(
            "-o",
            "--output",
            metavar="FILE",
            help=f"{options.output_help('writing')}  [default: standard output]",
        ),
    ] = None,
    to: options.To = "auto",
    per: options.Per = "entity",
    once: Annotated[
        str,
        Option(
            metavar="A,B",
            help="Find at most one entity of each of these types in a document; all means every "
            "type.",
        ),
    ] = "",
    fixed: Annotated[
        bool,
        Option(
            "--fixed",
            help='Keep the "spans" that a document already has, and never find its "rejected" '
            "ones.",
        ),
    ] = False,
    *,
    device: str,
    **given: Any,
) -> None:
    """Find the entities in documents, such as Word, PDF or text files."""
    failures = 0
    require_distinct(output, model)

    def on_error(error: InputError) -> None:
        nonlocal failures
        failures += 1
        print(f"error: {printable(str(error))}", file=sys.stderr)

    fewlabel.extract(
        load_tagger(model, device, given["encoding"]),
        paths or ["-"],
        output,
        to=to,
        per=per,
        once=options.split_names(once),
        fixed=fixed,
        on_error=on_error,
        **given,
    )
    if failures:
        raise InputError(
            f"some input could not be read: see the {count(failures, 'message')} above"
        )
