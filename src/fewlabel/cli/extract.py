"""`fewlabel extract`"""

import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from typer import Argument, Option

from fewlabel.cli import options
from fewlabel.cli.display import printable
from fewlabel.runtime.errors import InputError, count
from fewlabel.runtime.files import require_distinct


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
    from fewlabel.crf.model import load
    from fewlabel.formats.outputs import Output
    from fewlabel.formats.reading import Reading
    from fewlabel.text.documents import Repairs

    target, failures, repairs = Output(output, to, per), 0, Repairs()
    require_distinct(output or "-", model, *(paths or []))

    def on_error(error: InputError) -> None:
        nonlocal failures
        failures += 1
        print(f"error: {printable(str(error))}", file=sys.stderr)

    loaded = load(model, device, encoding)
    inputs, types = paths or ["-"], options.names_in(once)
    reading = Reading(format, encoding, text_column=text_column)

    def write(found: Iterator[Any], writer: Callable[..., None]) -> None:
        first = next(found, None)
        if first is not None or not failures:  # If nothing could be read, an older output stays.
            writer(itertools.chain(filter(None, [first]), found), loaded.types, repairs)

    if scheduler is None:
        documents = loaded.extract_files(
            inputs,
            once=types,
            fixed=fixed,
            split=split,
            threads=threads,
            on_error=on_error,
            exclude=output,
            **vars(reading),
        )
        write(documents, target.write)
    else:
        from fewlabel.cluster.archive import Archive, Extraction

        with Archive(scheduler, loaded, output) as archive:
            write(
                archive.extract(inputs, Extraction(reading, types, split, fixed), on_error),
                target.write_lines,
            )
    repairs.report()
    if failures:
        raise InputError(
            f"some input could not be read: see the {count(failures, 'message')} above"
        )
