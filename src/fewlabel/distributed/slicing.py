"""Cutting files into slices that workers can read by themselves."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from fewlabel.formats.annotations.project import is_project
from fewlabel.formats.detect import detect, holds_columns, holds_documents
from fewlabel.formats.files import list_files
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import STANDARD_INPUT, Slice, read_bytes, require_readable
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.files import PathLike

SLICE_BYTES = 2 << 20
_ZIP_RATIO = 4
_MOST_ZIPPED_SLICES = 16  # Each must unzip all that comes before it.
_SLICES_A_SHARE = 8
_LINE_END, _SEQUENCE_END = re.compile(rb"\n"), re.compile(rb"\n[ \t]*\r?\n")
_ONE_VALUE = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\[|\{\s*\n)")  # JSON that is not in lines.


def whole(path: PathLike) -> Slice:
    if path == STANDARD_INPUT or is_project(path):
        raise InputError(f"{path}: workers cannot share this; give files, or leave out --scheduler")
    return Slice(os.path.abspath(path), os.fspath(path), 0, sys.maxsize, 1)


def size_of(own: Slice) -> int:
    """In bytes, roughly."""
    if own.end < sys.maxsize or not os.path.isfile(own):
        return own.end - own.start if own.end < sys.maxsize else 0
    return os.path.getsize(own) * (_ZIP_RATIO if own.path.lower().endswith(".gz") else 1)


def cut_file(path: PathLike, reading: Reading, columns: bool, size: int) -> Iterator[Slice]:
    """Token columns are cut between sequences, and JSON Lines between lines. Others stay whole."""
    own = whole(path)
    is_lines = not columns and detect(path, reading, "documents").is_splittable
    if own.path.lower().endswith(".gz"):
        size = max(size, size_of(own) // _MOST_ZIPPED_SLICES)
    if not (columns or is_lines) or size_of(own) < 1.5 * size:
        yield own
        return
    start = at = 0
    line = lines = 1
    for block in read_bytes(path):
        # UTF-16 has NULs, and no byte that is sure to end a line.
        if not at and (b"\0" in block or (not columns and _ONE_VALUE.match(block))):
            yield own
            return
        while start + size < at + len(block) and (
            cut := (_SEQUENCE_END if columns else _LINE_END).search(
                block, max(0, start + size - at)
            )
        ):
            yield replace(own, start=start, end=at + cut.end(), line=line)
            start, line = at + cut.end(), lines + block.count(b"\n", 0, cut.end())
        at, lines = at + len(block), lines + block.count(b"\n")
    if start < at:
        yield replace(own, start=start, end=at, line=line)


def training_slices(
    paths: Sequence[Any], reading: Reading, shares: int, is_raw: bool = False
) -> Iterator[tuple[Slice, bool]]:
    """Each with whether it was found in a folder."""
    files = []
    for path in paths:
        whole(path)
        if os.path.isdir(path):
            files += [(own, True) for own, _ in list_files([path])]
        else:
            require_readable(path)
            files.append((path, False))
    size = max(
        1 << 12, sum(size_of(whole(path)) for path, _ in files) // (shares * _SLICES_A_SHARE)
    )
    for path, is_found in files:
        columns = not is_found and (
            holds_columns(path, reading) if is_raw else not holds_documents(path, reading)
        )
        if is_raw or not is_found or holds_documents(path, reading):
            yield from (
                (own, is_found)
                for own in cut_file(path, reading, columns, min(size, 16 * SLICE_BYTES))
            )


def share_out[Item](
    items: Iterable[Item], shares: int, slice_of: Callable[[Item], Slice]
) -> list[list[Item]]:
    """In turn, each to the share that has least."""
    found, sizes = [list[Item]() for _ in range(shares)], [0] * shares
    for item in items:
        least = sizes.index(min(sizes))
        found[least].append(item)
        sizes[least] += size_of(slice_of(item)) + 1
    return found
