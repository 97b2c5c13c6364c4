"""`fewlabel extract`"""

import sys
from typing import Annotated

from typer import Argument, Option

import fewlabel
from fewlabel.cli import options
from fewlabel.cli.display import printable
from fewlabel.runtime.errors import InputError, count
from fewlabel.runtime.files import require_distinct
lazy from fewlabel.crf.model import load_tagger


def extract(
    model: options.ModelPath,
    paths: Annotated[
        list[str] | None,
        Argument(
            metavar="[PATH]...",
            help="Text, Word, PDF, Excel, CSV or JSON Lines files, or folders of them. [default: "
            "standard input]",
        ),
    ] = None,
    output: Annotated[
        str | None,
        Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Its ending names the format: .xlsx, .csv, .html or .jsonl.",
        ),
    ] = None,
    to: options.To = "auto",
    per: options.Per = "entity",
    once: Annotated[
        str, Option(metavar="A,B", help="Types that a document has at most one of, or all.")
    ] = "",
    fixed: Annotated[
        bool,
        Option("--fixed", help='Keep each document\'s "spans", and avoid its "rejected" ones.'),
    ] = False,
    split: options.Split = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
    threads: options.Threads = 0,
    format: Annotated[
        str, Option(metavar="NAME", help="auto, text, jsonl, csv, xlsx, docx or pdf.")
    ] = "auto",
    encoding: options.Encoding = None,
    text_column: options.TextColumn = None,
) -> None:
    """Find entities in raw documents."""

    failures = 0
    require_distinct(output, model)

    def on_error(error: InputError) -> None:
        nonlocal failures
        failures += 1
        print(f"error: {printable(str(error))}", file=sys.stderr)

    fewlabel.extract(
        load_tagger(model, device, encoding),
        paths or ["-"],
        output,
        to=to,
        per=per,
        once=options.names_in(once),
        fixed=fixed,
        split=split,
        scheduler=scheduler,
        threads=threads,
        on_error=on_error,
        format=format,
        encoding=encoding,
        text_column=text_column,
    )
    if failures:
        raise InputError(
            f"some input could not be read: see the {count(failures, 'message')} above"
        )
