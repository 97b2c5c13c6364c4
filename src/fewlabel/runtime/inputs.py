"""Stops a command or library call from overwriting a file that it also reads.

Readers report each file with `note_input`, and writers with `note_output`. Inside
`protecting_inputs`, reporting one file as both raises `OverwriteError`.
"""

import contextlib
import sys
from collections import deque
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

from fewlabel.runtime.errors import InputError
from fewlabel.runtime.paths import PathLike, file_identity


@dataclass
class _FilesUsed:
    inputs: set[int] = field(default_factory=set)
    outputs: dict[int, PathLike | None] = field(default_factory=dict)


_used = ContextVar[_FilesUsed | None]("files used", default=None)
_read_lately = deque[int](maxlen=100_000)


@contextlib.contextmanager
def _using(files: _FilesUsed | None) -> Iterator[None]:
    token = _used.set(files)
    try:
        yield
    finally:
        _used.reset(token)


@contextlib.contextmanager
def protecting_inputs() -> Iterator[None]:
    """Track the files that one command or call uses. Nested blocks share one record."""
    with _using(_used.get() or _FilesUsed()):
        yield


def untracked_reads() -> contextlib.AbstractContextManager[None]:
    """Suspend tracking, so that a file opened only to detect its type is not an input."""
    return _using(None)


def is_standard_output(path: PathLike | None) -> bool:
    return path is None or path == "-"


def output_identity(path: PathLike | None) -> int | None:
    return file_identity(sys.stdout if is_standard_output(path) else path)


class OverwriteError(InputError):
    """An output is also an input. Unlike an unreadable file, this always stops the command."""


def overwrite_error(output: PathLike | None) -> OverwriteError:
    name = "the file that standard output goes to" if is_standard_output(output) else output
    return OverwriteError(f"{name} is also an input and would be lost; write elsewhere")


def was_read(path: PathLike) -> bool:
    """Return whether this process has read a file lately, in any command or call."""
    return file_identity(path) in _read_lately


def note_input(path: PathLike) -> None:
    if not (file := file_identity(sys.stdin if path == "-" else path)):
        return
    _read_lately.append(file)
    if used := _used.get():
        # Record it first, so that writing is refused even if the error below is caught.
        used.inputs.add(file)
        if file in used.outputs:
            raise overwrite_error(used.outputs[file])


def note_output(path: PathLike | None) -> None:
    if (used := _used.get()) and (file := output_identity(path)):
        if file in used.inputs:
            raise overwrite_error(path)
        used.outputs[file] = path
