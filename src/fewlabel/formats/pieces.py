"""Re-cuts the chunks read from a file at line or sequence ends, so that each can be parsed alone.

In a file of token columns, an empty line ends each sequence.
"""

import io
import re
from collections.abc import Callable, Iterable, Iterator

from fewlabel.formats.source import require_small

_SEQUENCE_END = re.compile(rb"(?s:.*)\n[ \t]*\n")


def last_sequence_end(text: bytes) -> int:
    """Return the offset just after the last empty line, or 0 if there is none."""
    match = _SEQUENCE_END.match(text)
    return match.end() if match else 0


def _cut_at(
    blocks: Iterable[bytes], last_end: Callable[[bytes], int], name: str
) -> Iterator[bytes]:
    """Yield the same bytes in pieces. `last_end` gives the last offset at which one may end."""
    held: list[bytes] = []
    size, overlap = 0, b""
    for block in blocks:
        end = last_end(overlap + block) - len(overlap)
        overlap = (overlap + block)[-256:]  # An empty line may lie across two blocks.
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
    """Yield pieces of text that hold whole sequences, each with the number of its first line."""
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
