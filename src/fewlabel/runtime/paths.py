"""Helpers for paths: telling whether two refer to one file, and showing one in a message."""

import os
import stat
from typing import IO, Any

from fewlabel.runtime.errors import quote

type PathLike = str | os.PathLike[str]

_EXCERPT = 60
_LONGEST_PATH = 4096


def file_identity(file: PathLike | IO[Any] | None) -> int | None:
    """Return an id shared by all paths and links to a regular file, or None for anything else."""
    if file is None:
        return None
    try:
        state = os.stat(file if isinstance(file, str | os.PathLike) else file.fileno())
    except OSError, ValueError, AttributeError:  # A notebook's streams are not files.
        return None
    return state.st_dev << 128 | state.st_ino if stat.S_ISREG(state.st_mode) else None


def describe_path(path: PathLike) -> str:
    """Return a path as messages show it.

    The part that does not exist is shortened, because it may be a whole confidential text that was
    passed where a path was expected.
    """
    name = os.fspath(path)
    existing = name[:_LONGEST_PATH]
    while existing and not os.path.lexists(existing) and existing != os.path.dirname(existing):
        existing = os.path.dirname(existing)
    missing = name[len(existing) :]
    if len(missing) <= _EXCERPT and name.isprintable() and name:
        return name
    return quote(name, len(existing) + min(len(missing), _EXCERPT))
