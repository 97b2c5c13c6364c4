"""Opening an input file or standard input, and reading it as bytes or as UTF-8 text.

Every input is opened here. Gzip is undone, other encodings are converted, and sizes are limited.
"""

import codecs
import contextlib
import gzip
import io
import os
import sys
import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
import webencodings

from fewlabel.runtime.arrays import U8
from fewlabel.runtime.errors import InputError, TooBigError, log
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.inputs import note_input
from fewlabel.runtime.memory import describe_bytes
from fewlabel.runtime.paths import describe_path
from fewlabel.text.strings import as_array, decode

STANDARD_INPUT = "-"
BLOCK_BYTES = 1 << 18
_SAMPLE_BYTES = 1 << 14
# The most text that may be held in memory at once, such as a training file or one sequence.
MAX_BYTES = 1_000_000_000
RAW = "raw"  # The name of the encoding that leaves bytes undecoded, as CRF++ does.
_BYTES = webencodings.Encoding("bytes", codecs.lookup("latin-1"))
# How the names of single-byte encodings start. These decode any bytes, so they hide mistakes.
_SINGLE_BYTE = ("windows-", "iso-8859-", "koi8-", "ibm866", "macintosh", "x-mac-")
GZIP = b"\x1f\x8b"


@dataclass(frozen=True)
class Slice:
    """A range of whole lines in a file, which readers accept in place of a path."""

    path: str
    name: str  # The path as the user gave it.
    start: int  # The offset in bytes, after unzipping.
    end: int
    line: int  # The number of its first line in the file.

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.name


def first_line(path: PathLike) -> int:
    return path.line if isinstance(path, Slice) else 1


def name_of(path: PathLike) -> str:
    """Return what messages call this input."""
    if isinstance(path, Slice):
        return path.name
    return "standard input" if path == STANDARD_INPUT else os.fspath(path)


def ending_of(path: PathLike) -> str:
    """Return a file name's extension in lower case, ignoring a final `.gz`."""
    return PurePath(os.fspath(path).lower().removesuffix(".gz")).suffix


def _open(path: PathLike) -> Any:
    """Open an input, and record it so that the command cannot also write to it."""
    note_input(path)
    if path == STANDARD_INPUT:
        # Not sys.stdin.buffer: a thread may still be blocked in this reader when Python exits.
        return open(sys.stdin.fileno(), "rb", closefd=False)
    try:
        return open(path, "rb")
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "no file can have this name"
        name = describe_path(name_of(path))
        raise InputError(f"{name}: {cause}; check the path") from None


def require_readable(path: PathLike) -> None:
    """Refuse a missing file or a folder now, without opening a pipe, which can be read once."""
    if (path != STANDARD_INPUT and not os.path.exists(path)) or os.path.isdir(path):
        _open(path)
    note_input(path)


def read_bytes(path: PathLike) -> Iterator[bytes]:
    """Yield a file's bytes in blocks, unzipped. From a pipe, a block is whatever has arrived."""
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(_open(path))
        if stream.peek(2)[:2] == GZIP:
            stream = stack.enter_context(gzip.open(stream))
        read = stream.read if os.path.isfile(path) else stream.read1
        try:
            left = sys.maxsize
            if isinstance(path, Slice):
                left = path.end - stream.seek(path.start)
            while block := read(min(left, BLOCK_BYTES)):
                left -= len(block)
                yield block
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(
                f"{name_of(path)}: the gzip file is damaged ({error}); copy it again"
            ) from None


def _refusing_utf8(blocks: Iterator[bytes], name: str, encoding: str) -> Iterator[bytes]:
    """Yield the same blocks, unless the first that is not ASCII is UTF-8 with no BOM."""
    for block in blocks:
        if not block.isascii():
            with contextlib.suppress(UnicodeDecodeError):
                text = codecs.getincrementaldecoder("utf-8")().decode(block)
                if not text.isascii() and not text.startswith("\ufeff"):
                    raise InputError(
                        f"{name}: this file is UTF-8, and --encoding {encoding} would garble it; "
                        "save the other files as UTF-8, or give them in a run of their own"
                    )
            yield block
            break
        yield block
    yield from blocks


def read_utf8(
    path: PathLike, encoding: str | None = None, untouched: bool = False
) -> Iterator[bytes]:
    """Yield a file's text in blocks of UTF-8. Line ends become LF, unless `untouched` is set.

    A byte order mark decides the encoding. Without one it is `encoding`, or else UTF-8.
    """
    try:
        decoder = webencodings.IncrementalDecoder(
            _BYTES if encoding == RAW else encoding or "utf-8", errors="strict"
        )
    except LookupError:
        raise InputError(
            f"the encoding {encoding!r} is unknown; try utf-8, gb18030, big5 or windows-1258"
        ) from None
    line_ends = io.IncrementalNewlineDecoder(None, translate=not untouched)
    line = first_line(path)
    blocks = read_bytes(path)
    if encoding and encoding != RAW and webencodings.lookup(encoding).name.startswith(_SINGLE_BYTE):
        blocks = _refusing_utf8(blocks, name_of(path), encoding)
    block = b"start"
    while block:
        block = next(blocks, b"")
        try:
            text = line_ends.decode(decoder.decode(block, final=not block), final=not block)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].count(b"\n")
            raise InputError(
                f"{name_of(path)}:{line}: these bytes are not {error.encoding}; save the file as "
                "UTF-8, or name its encoding with --encoding (such as windows-1252, windows-1258 "
                "or gb18030), which applies to every file"
            ) from None
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise InputError(
                f"{name_of(path)}:{line}: found a NUL, so this is not plain text; save it as "
                "UTF-8 text, or if it is UTF-16 with no BOM pass --encoding utf-16le"
            )
        line += text.count("\n")
        yield text.encode("latin-1" if decoder.encoding is _BYTES else "utf-8")


def first_lines(path: PathLike, encoding: str | None) -> list[str]:
    """Return the whole lines in the first few kilobytes of a file."""
    start = next(read_utf8(path, encoding))
    lines = start[:_SAMPLE_BYTES].decode(errors="ignore").split("\n")
    return lines[:-1] or lines if len(start) > _SAMPLE_BYTES else lines


def report_unread(name: str, kinds: Collection[str]) -> None:
    """Warn that a file has these kinds of content, such as comments, that were not read."""
    if kinds:
        log.warning(f"{name}: did not read its {', '.join(kinds)}")


def require_small(size: int, name: str) -> None:
    """Refuse to hold more than `MAX_BYTES` of the input called `name` in memory."""
    if size > MAX_BYTES:
        raise TooBigError(
            f"{name}: more than {describe_bytes(MAX_BYTES)} of text would be held at once; "
            "split it into several files, with an empty line after each sequence"
        )


def gather(blocks: Iterable[bytes], name: str) -> bytes:
    """Join blocks into one, within the limit of `MAX_BYTES`."""
    kept, size = [], 0
    for block in blocks:
        size += len(block)
        require_small(size, name)
        kept.append(block)
    return b"".join(kept)


def read_text(path: PathLike, encoding: str | None = None, untouched: bool = False) -> str:
    return decode(gather(read_utf8(path, encoding, untouched), name_of(path)))


def read_array(path: PathLike) -> U8:
    """Return a whole binary file. It is not memory-mapped, so the file can safely be replaced."""
    if os.path.isfile(path):
        with _open(path) as file:
            if file.peek(2)[:2] != GZIP:
                return np.fromfile(file, np.uint8)
    return as_array(gather(read_bytes(path), name_of(path)))
