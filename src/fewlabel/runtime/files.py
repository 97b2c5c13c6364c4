"""Writing a file so that it is either whole or as it was."""

import contextlib
import gzip
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from fewlabel.runtime.errors import InputError

type PathLike = str | os.PathLike[str]


def require_writable(path: PathLike) -> None:
    """Refuse an output path now, before the work that would be lost."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write")
    if _is_device(target):
        return
    folder = target.resolve().parent
    if not folder.is_dir():
        raise InputError(f"{path}: the folder {target.parent} does not exist; create it first")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{path}: the folder {target.parent} is not writable; choose another")


def require_distinct(output: PathLike, *inputs: PathLike | None) -> None:
    for path in inputs:
        if path and os.path.isfile(path) and os.path.isfile(output):  # noqa: SIM102
            if os.path.samefile(path, output):
                raise InputError(f"{output} is also an input and would be lost; write elsewhere")


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file()


@contextlib.contextmanager
def write_atomically(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only when all has gone well."""
    require_writable(path)
    if _is_device(Path(path)):  # Such as /dev/null or a pipe, which must not be replaced.
        with open(path, "wb") as device:
            yield device
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def is_standard_output(path: PathLike | None) -> bool:
    return path is None or path == "-"


def write_all(pieces: Iterable[Any], path: PathLike | None) -> None:
    """To a file, which appears when it is whole; or to standard output, as each piece comes."""
    if path is None or is_standard_output(path):
        for piece in pieces:
            sys.stdout.buffer.write(piece)
            sys.stdout.buffer.flush()
        return
    with write_atomically(path) as file:
        if os.fspath(path).lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file) as zipped:
                zipped.writelines(pieces)
        else:
            file.writelines(pieces)
