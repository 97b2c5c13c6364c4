"""Telling whether two paths are one file, and naming a path in a message."""

import os
import stat
from typing import IO, Any

from fewlabel.runtime.errors import quote

type PathLike = str | os.PathLike[str]

_EXCERPT = 60
_LONGEST_PATH = 4096


def file_identity(file: PathLike | IO[Any] | None) -> int | None:
    """A number that all names and links of a regular file share; None for anything else."""
    if file is None:
        return None
    try:
        state = os.stat(file if isinstance(file, str | os.PathLike) else file.fileno())
    except OSError, ValueError, AttributeError:  # A notebook's streams are not files.
        return None
    return state.st_dev << 128 | state.st_ino if stat.S_ISREG(state.st_mode) else None


def describe_path(path: PathLike) -> str:
    """The path for a message. The part that does not exist is cut short: it may be a whole text."""
    name = os.fspath(path)
    found = name[:_LONGEST_PATH]
    while found and not os.path.lexists(found) and found != os.path.dirname(found):
        found = os.path.dirname(found)
    missing = name[len(found) :]
    if len(missing) <= _EXCERPT and name.isprintable() and name:
        return name
    return quote(name, len(found) + min(len(missing), _EXCERPT))
