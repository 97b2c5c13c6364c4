"""`fewlabel.extract`, which finds the entities in files and writes them, locally or with Dask."""

import itertools
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from fewlabel.crf.model import Model
from fewlabel.formats.arguments import as_paths
from fewlabel.formats.model_paths import is_model_file
from fewlabel.formats.outputs import Output
from fewlabel.formats.overwriting import require_not_input
from fewlabel.formats.reading import Reading
from fewlabel.formats.reading_options import require_options_apply
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.inputs import protecting_inputs, untracked_reads
from fewlabel.text.documents import Repairs
lazy from fewlabel.distributed.extraction import ClusterRun, Extraction


@protecting_inputs()
def extract(
    model: Model,
    paths: PathLike | Iterable[PathLike],
    output: PathLike | None = None,
    *,
    to: str = "auto",
    per: str = "entity",
    once: Collection[str] = (),
    fixed: bool = False,
    split: str | None = None,
    scheduler: str | None = None,
    threads: int | None = None,
    on_error: Callable[[InputError], None] | None = None,
    **reading_options: Any,
) -> None:
    """Find the entities in files and folders, and write them to `output` or standard output.

    The options are those of `fewlabel extract`. A file that cannot be read raises an InputError,
    unless `on_error` is given: it is then called with the error, and the other files are read.
    """
    target = Output(output, to, per, predicted=True)
    inputs = as_paths(paths)
    repairs = Repairs()
    failures = list[bool]()
    reading = Reading(**reading_options)
    require_not_input(output, *inputs, reading.label_map)
    require_options_apply(inputs, reading)
    with untracked_reads():
        if output and os.path.isfile(output) and is_model_file(output):
            raise InputError(f"{output} is a model and would be lost; write elsewhere")

    def report(error: InputError) -> None:
        if on_error is None:
            raise error
        failures.append(True)
        on_error(error)

    def write(results: Iterator[Any], writer: Callable[..., None]) -> None:
        first = next(results, None)
        if first is not None or not failures:  # If nothing could be read, an older output stays.
            writer(itertools.chain(filter(None, [first]), results), model.types, repairs)

    if scheduler is None:
        documents = model.extract_files(
            inputs,
            once=once,
            fixed=fixed,
            split=split,
            threads=threads,
            on_error=report,
            exclude=output,
            **reading_options,
        )
        write(documents, target.write)
    else:
        job = Extraction(reading, [once] if isinstance(once, str) else sorted(once), split, fixed)
        with ClusterRun(scheduler, model, output, threads) as archive:
            write(archive.extract(inputs, job, report), target.write_lines)
    repairs.report()
