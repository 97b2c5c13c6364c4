"""Cutting a stream of text where lines or sequences end."""

import io
import re
from collections.abc import Callable, Iterable, Iterator

from fewlabel.formats.source import require_small

_SEQUENCE_END = re.compile(rb"(?s:.*)\n[ \t]*\n")


def last_sequence_end(text: bytes) -> int:
    match = _SEQUENCE_END.match(text)
    return match.end() if match else 0


def _cut_at(
    blocks: Iterable[bytes], last_end: Callable[[bytes], int], name: str
) -> Iterator[bytes]:
    """The same bytes in pieces that end where `last_end` says that they may."""
    held: list[bytes] = []
    size, seam = 0, b""
    for block in blocks:
        end = last_end(seam + block) - len(seam)
        seam = (seam + block)[-256:]  # An empty line may lie across two blocks.
        if end > 0:
            yield b"".join([*held, block[:end]])
            held, size, block = [], 0, block[end:]
        held.append(block)
        size += len(block)
        require_small(size, name)
    if size:
        yield b"".join(held)


def whole_sequences(
    blocks: Iterable[bytes], name: str, line: int = 1
) -> Iterator[tuple[bytes, int]]:
    """Pieces of text that hold whole sequences, each with the number of its first line."""
    for piece in _cut_at(blocks, last_sequence_end, name):
        yield piece, line
        line += piece.count(b"\n")


def byte_lines(blocks: Iterable[bytes], name: str) -> Iterator[bytes]:
    for piece in _cut_at(blocks, lambda text: text.rfind(b"\n") + 1, name):
        yield from piece.splitlines(keepends=True) if b"\r" in piece else io.BytesIO(piece)


def whole_lines(blocks: Iterable[bytes], name: str) -> Iterator[str]:
    return map(bytes.decode, byte_lines(blocks, name))


def first_sequence(text: bytes) -> bytes:
    return re.split(rb"\n[ \t]*\n", text.lstrip(b" \t\n"), maxsplit=1)[0]
