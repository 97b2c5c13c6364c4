"""Cutting input files into slices that Dask workers can each read, and sharing the slices out."""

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
_MOST_ZIPPED_SLICES = 16  # Reading a slice unzips everything before it.
_SLICES_PER_SHARE = 8
_LINE_END, _SEQUENCE_END = re.compile(rb"\n"), re.compile(rb"\n[ \t]*\r?\n")
_ONE_VALUE = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\[|\{\s*\n)")  # JSON that is not in lines.


def whole(path: PathLike) -> Slice:
    """Return a slice of a whole file. Refuse a path that workers cannot read."""
    if path == STANDARD_INPUT or is_project(path):
        raise InputError(f"{path}: workers cannot share this; give files, or leave out --scheduler")
    return Slice(os.path.abspath(path), os.fspath(path), 0, sys.maxsize, 1)


def slice_size(piece: Slice) -> int:
    """Return a slice's size in bytes. That of a whole gzip file is an estimate."""
    if piece.end < sys.maxsize:
        return piece.end - piece.start
    if not os.path.isfile(piece):
        return 0
    return os.path.getsize(piece) * (_ZIP_RATIO if piece.path.lower().endswith(".gz") else 1)


def cut_file(path: PathLike, reading: Reading, columns: bool, size: int) -> Iterator[Slice]:
    """Yield slices of about `size` bytes. `columns` says that the file holds token columns.

    Token columns are cut between sequences, and JSON Lines between lines. Other files stay whole.
    """
    piece = whole(path)
    is_lines = not columns and detect(path, reading, "documents").is_splittable
    if piece.path.lower().endswith(".gz"):
        size = max(size, slice_size(piece) // _MOST_ZIPPED_SLICES)
    if not (columns or is_lines) or slice_size(piece) < 1.5 * size:
        yield piece
        return
    start = at = 0
    line = lines = 1
    for block in read_bytes(path):
        # UTF-16, which has NULs, cannot be cut at the byte of a line feed.
        if not at and (b"\0" in block or (not columns and _ONE_VALUE.match(block))):
            yield piece
            return
        while start + size < at + len(block) and (
            cut := (_SEQUENCE_END if columns else _LINE_END).search(
                block, max(0, start + size - at)
            )
        ):
            yield replace(piece, start=start, end=at + cut.end(), line=line)
            start, line = at + cut.end(), lines + block.count(b"\n", 0, cut.end())
        at, lines = at + len(block), lines + block.count(b"\n")
    if start < at:
        yield replace(piece, start=start, end=at, line=line)


def training_slices(
    paths: Sequence[Any], reading: Reading, shares: int, is_raw: bool = False
) -> Iterator[tuple[Slice, bool]]:
    """Yield slices for `shares` workers, each with whether its file was found in a folder."""
    files = []
    for path in paths:
        whole(path)
        if os.path.isdir(path):
            files += [(file, True) for file, _ in list_files([path])]
        else:
            require_readable(path)
            files.append((path, False))
    size = max(
        1 << 12, sum(slice_size(whole(path)) for path, _ in files) // (shares * _SLICES_PER_SHARE)
    )
    for path, is_in_folder in files:
        columns = not is_in_folder and (
            holds_columns(path, reading) if is_raw else not holds_documents(path, reading)
        )
        if is_raw or not is_in_folder or holds_documents(path, reading):
            yield from (
                (piece, is_in_folder)
                for piece in cut_file(path, reading, columns, min(size, 16 * SLICE_BYTES))
            )


def divide_by_size[Item](
    items: Iterable[Item], shares: int, slice_of: Callable[[Item], Slice]
) -> list[list[Item]]:
    """Divide items into shares of about equal size, giving each to the smallest so far."""
    groups, sizes = [list[Item]() for _ in range(shares)], [0] * shares
    for item in items:
        least = sizes.index(min(sizes))
        groups[least].append(item)
        sizes[least] += slice_size(slice_of(item)) + 1
    return groups
