"""Extracting and tagging on a cluster. Results keep their order, and a stopped run resumes."""

import contextlib
import hashlib
import itertools
import os
import pickle
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewlabel.crf.devices import CPU
from fewlabel.crf.extraction import Extractor
from fewlabel.crf.model import Model
from fewlabel.crf.tagging import GridTagger, joined_files, tag_files
from fewlabel.distributed.connection import (
    SECONDS_TO_ANSWER,
    connect,
    failure,
    live_workers,
    reported,
    unpacked,
)
from fewlabel.distributed.slicing import SLICE_BYTES, cut_file, slice_size, whole
from fewlabel.formats.annotations.json_lines import write_lines
from fewlabel.formats.annotations.records import fewlabel_record
from fewlabel.formats.files import list_files, read_listed
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import Slice, require_readable
from fewlabel.formats.tokens.tagged import Style
from fewlabel.runtime.arrays import U8
from fewlabel.runtime.errors import InputError, count, log
from fewlabel.runtime.files import PathLike, is_standard_output, write_atomically
from fewlabel.text.documents import Repairs

type Part = list[tuple[Slice, str]]  # Slices, each with the id that its document would have.
type Done = tuple[bytes, list[InputError]]

_FILES_A_PART = 200
_PARTS_A_THREAD = 3


@dataclass(frozen=True)
class Extraction:
    reading: Reading
    once: Sequence[str] = ()
    split: str | None = None
    fixed: bool = False

    def __call__(self, model: Model, part: Part) -> Done:
        errors: list[InputError] = []
        repairs = Repairs()
        documents = read_listed(part, self.reading, repairs, self.fixed, errors.append)
        found = Extractor.of(model.parameters, self.once, self.split, self.fixed).stream(
            documents, 1
        )
        lines = b"".join(write_lines(found, fewlabel_record))
        repairs.report()
        return lines, errors


@dataclass(frozen=True)
class Tagging:
    reading: Reading
    style: Style
    paths: int
    fixed: bool

    def __call__(self, model: Model, part: Part) -> Done:
        tagger = GridTagger(model.parameters, self.style, self.paths, self.fixed)
        return b"".join(
            map(bytes, tag_files(tagger, [own for own, _ in part], self.reading, 1))
        ), []


def _work(job: Extraction | Tagging, model: Model, part: Part) -> Any:
    return reported(job, model, part)


def _grouped(slices: Iterable[tuple[Slice, str]]) -> Iterator[Part]:
    part: Part = []
    size = 0
    for pair in slices:
        part.append(pair)
        size += slice_size(pair[0])
        if size >= SLICE_BYTES or len(part) >= _FILES_A_PART:
            yield part
            part, size = [], 0
    if part:
        yield part


class ClusterRun:
    """One run over files. Finished parts are kept beside the output until that is complete."""

    def __init__(
        self, scheduler: str, model: Model, output: PathLike | None, threads: int | None = None
    ) -> None:
        if threads:
            raise InputError(
                "--threads is for this computer; with --scheduler leave it out, and give the "
                "number of threads to each worker when you start it"
            )
        if model.parameters.device is not CPU:
            raise InputError(
                "a cluster's workers tag on their CPUs; leave out --device or --scheduler"
            )
        self._scheduler, self._model, self._output = scheduler, pickle.dumps(model), output
        is_file = (
            output
            and not is_standard_output(output)
            and (os.path.isfile(output) or not os.path.exists(output))
        )
        self._folder = (
            Path(output).with_name(f".{Path(output).name[:100]}.parts")
            if output and is_file
            else None
        )

    def _file_of(self, stamp: str, part: Part) -> Path | None:
        """Return where to keep a part. The name changes with the model, options and input."""
        try:
            beside = [
                each
                for own, _ in part
                for each in (Path(own), Path(own).with_suffix(".ann"))
                if each.exists()
            ]
            states = [(state.st_size, state.st_mtime_ns) for state in map(os.stat, beside)]
        except OSError, ValueError:
            return None
        return (
            self._folder
            and self._folder / hashlib.sha256(ascii((stamp, part, states)).encode()).hexdigest()
        )

    def _results(
        self, job: Extraction | Tagging, parts: Iterable[Part]
    ) -> Iterator[tuple[Part, Done]]:
        client = self._client
        stamp, reused = hashlib.sha256(self._model + ascii(job).encode()).hexdigest(), 0
        model = client.submit(pickle.loads, self._model, pure=False)
        window = _PARTS_A_THREAD * sum(live_workers(client).values())
        waiting: deque[tuple[Part, Path | None, Any]] = deque()

        def finish(part: Part, file: Path | None, task: Any) -> tuple[Part, Done]:
            if file and task is None:
                return part, (file.read_bytes(), [])
            text, errors = unpacked(_result(client, task))
            if file and not errors:  # A part with a bad file is tried again the next time.
                file.parent.mkdir(mode=0o700, exist_ok=True)
                with write_atomically(file) as own:
                    own.write(text)
            return part, (text, errors)

        for number, part in enumerate(parts):
            file = self._file_of(stamp, part)
            is_done = bool(file and file.is_file())
            reused += is_done
            task = (
                None
                if is_done
                else client.submit(_work, job, model, part, pure=False, priority=-number)
            )
            waiting.append((part, file, task))
            if len(waiting) > window:
                yield finish(*waiting.popleft())
        while waiting:
            yield finish(*waiting.popleft())
        if reused:
            log.info(f"Took {count(reused, 'part')} from an earlier run.")

    def extract(
        self, paths: Sequence[PathLike], job: Extraction, on_error: Callable[[InputError], None]
    ) -> Iterator[bytes]:
        """Yield the documents with their entities, as JSON Lines."""
        for path in paths:
            whole(path)
        slices = (
            (own, own_id)
            for path, own_id in list_files(paths, on_error, self._output)
            for own in cut_file(path, job.reading, False, SLICE_BYTES)
        )
        for _, (text, errors) in self._results(job, _grouped(slices)):
            for error in errors:
                on_error(error)
            if text:
                yield text

    def tag(self, paths: Sequence[PathLike], job: Tagging) -> Iterator[U8 | bytes]:
        for path in paths:
            require_readable(whole(path))
        parts = (
            [(own, str(k))]
            for k, path in enumerate(paths)
            for own in cut_file(path, job.reading, True, SLICE_BYTES)
        )
        by_file = itertools.groupby(self._results(job, parts), key=lambda pair: pair[0][0][1])
        return joined_files((done[0] for _, done in own) for _, own in by_file)

    def __enter__(self) -> ClusterRun:
        self._stack = contextlib.ExitStack()
        self._client = self._stack.enter_context(connect(self._scheduler))
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._stack.close()
        if self._folder and kind is None:
            shutil.rmtree(self._folder, ignore_errors=True)


def _result(client: Any, task: Any) -> Any:
    """Wait for a task, checking meanwhile that the cluster is still there."""
    while True:
        try:
            # Fetching a finished result may take longer than the time between two checks.
            return task.result(timeout=SECONDS_TO_ANSWER if task.done() else 2)
        except TimeoutError:
            live_workers(client)
        except Exception as error:
            live_workers(client)
            raise failure(error) from None
