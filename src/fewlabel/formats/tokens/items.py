"""Converting CRFsuite's items to arrays. An item is one token's feature dict or list of names.

Walking millions of dict entries in Python would take longer than all the rest of tagging. So
msgspec writes them as MessagePack, at the speed of C, and a kernel reads that.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from msgspec import msgpack

from fewlabel.runtime.arrays import F32, I64, U8, Flags
from fewlabel.runtime.errors import InputError, quote
from fewlabel.runtime.jit import NO, YES, helper, inline, int64, kernel, unsigned
from fewlabel.text import strings
from fewlabel.text.strings import Strings, copy_bytes
from fewlabel.text.tokens import MAX_VALUE, Attributes, Column

MAX_DEPTH = 32
_COLON, _ZERO = b":0"
_TEXT, _NUMBER, _LIST, _DICT, _VECTOR, _OTHER = range(6)
_VECTOR_CODE = 1

_DONE, _BUFFER_FULL, _BAD_ITEM, _BAD_NAME, _BAD_VALUE, _BAD_NUMBER, _TOO_DEEP = range(7)
_PROBLEMS = {
    _BAD_ITEM: "give each token as a dict, or as a list of strings",
    _BAD_NAME: "a key or a list's element is not a string; give numbers as a NumPy array",
    _BAD_VALUE: "give a string, number, bool, dict, list of strings or NumPy array as a value",
    _BAD_NUMBER: f"give finite numbers within ±{MAX_VALUE:g}",
    _TOO_DEEP: f"dicts may be nested at most {MAX_DEPTH} deep",
}


class Parsed(NamedTuple):
    """The buffers that `parse` fills with attributes. `names` lists every occurrence of each."""

    starts: I64  # Token t has the attributes from `starts[t]` to `starts[t + 1]`.
    names: Strings
    values: F32
    dense: Flags  # Whether each attribute came from a NumPy array.
    stack: I64  # [depth, 3]: entries left, the length of their prefix, and whether it is a dict.
    prefix: U8  # The keys of the enclosing dicts, each followed by a colon.


def make_room(tokens: int, attributes: int, name_bytes: int) -> Parsed:
    """Allocate the buffers for this many tokens, attributes and bytes of names."""
    return Parsed(
        np.empty(tokens + 1, np.int64),
        Strings(np.empty(name_bytes, np.uint8), np.empty(attributes + 1, np.int64)),
        np.empty(attributes, np.float32),
        np.empty(attributes, np.bool_),
        np.empty((MAX_DEPTH + 1, 3), np.int64),
        np.empty(name_bytes, np.uint8),
    )


def _encodable(value: Any) -> Any:
    """Convert a value that msgspec cannot encode. None makes the parser report it."""
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "biuf":
        return msgpack.Ext(_VECTOR_CODE, value.astype(">f8").tobytes())
    if isinstance(value, str):
        return str.__str__(value[:])
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable):
        return list(value)
    return float(value) if hasattr(value, "__float__") else None


_encode = msgpack.Encoder(enc_hook=_encodable).encode


def encode_items(items: Iterable[Any]) -> bytes:
    """Encode the items of one sequence. Several encodings can be joined and parsed together."""
    if isinstance(items, str | bytes | dict):
        raise InputError(
            f"expected a list of sequences of tokens, but found {quote(str(items))} where a "
            "sequence should be; put each sequence in a list of its own"
        )
    try:
        return _encode(items if type(items) is list else list(items))
    except (OverflowError, RecursionError, UnicodeError, TypeError) as error:
        raise InputError(
            f"cannot read these features ({error}); give dicts of plain values"
        ) from None


@inline
def _big_endian(data: U8, at: int, size: int) -> int:
    number = unsigned(0)
    for k in range(size):
        number = number << unsigned(8) | unsigned(data[unsigned(at + k)])
    return number


@inline
def _double(data: U8, at: int) -> float:
    return float(np.uint64(_big_endian(data, at, 8)).view(np.float64))


@inline
def _read_head(data: U8, at: int) -> tuple[int, int, float, int]:
    """Return a MessagePack object's kind, length, numeric value and the start of its content."""
    code = int64(data[unsigned(at)])
    at += 1
    if 0xA0 <= code <= 0xBF:
        return _TEXT, code - 0xA0, 0.0, at
    if code < 0x80 or code >= 0xE0:
        return _NUMBER, 0, float(code if code < 0x80 else code - 256), at
    if code < 0xA0:
        return _DICT if code < 0x90 else _LIST, code & 15, 0.0, at
    if code == 0xC2 or code == 0xC3:
        return _NUMBER, 0, float(code - 0xC2), at
    if code == 0xCB:
        return _NUMBER, 0, _double(data, at), at + 8
    if 0xCC <= code <= 0xD3:
        size = 1 << (code & 3)
        number, spare = _big_endian(data, at, size), 64 - 8 * size
        signed = float(int64(number << unsigned(spare)) >> spare)
        return _NUMBER, 0, float(number) if code < 0xD0 else signed, at + size
    if 0xD4 <= code <= 0xD8:
        return _VECTOR if data[at] == _VECTOR_CODE else _OTHER, 1 << (code - 0xD4), 0.0, at + 1
    if code >= 0xDC:
        kind, size = _LIST if code < 0xDE else _DICT, 2 << (code & 1)
    elif code >= 0xD9 or 0xC4 <= code <= 0xC6:
        kind, size = _TEXT, 1 << (code - (0xD9 if code >= 0xD9 else 0xC4))
    elif 0xC7 <= code <= 0xC9:
        size = 1 << (code - 0xC7)
        kind = _VECTOR if data[at + size] == _VECTOR_CODE else _OTHER
        return kind, int64(_big_endian(data, at, size)), 0.0, at + size + 1
    else:
        kind, size = _OTHER, 0
    return kind, int64(_big_endian(data, at, size)), 0.0, at + size


@inline
def _emit(
    out: Parsed, k: int, prefix: int, data: U8, at: int, length: int, value: float, dense: bool
) -> bool:
    """Store attribute k, named by the prefix and `length` bytes of `data`. Return success."""
    names = out.names
    end = names.starts[k]
    if k >= len(out.values) or end + prefix + length >= len(names.data):
        return False
    end = copy_bytes(out.prefix, 0, prefix, names.data, end)
    end = copy_bytes(data, at, at + length, names.data, end)
    names.data[unsigned(end)] = 0
    names.starts[k + 1], out.values[k], out.dense[k] = end + 1, value, dense
    return True


@helper
def _emit_vector(out: Parsed, k: int, prefix: int, data: U8, at: int, size: int) -> int:
    for index in range(size):
        digits, rest = 1, index // 10
        while rest:
            digits, rest = digits + 1, rest // 10
        rest = index
        for place in range(digits - 1, -1, -1):
            out.prefix[prefix + place], rest = _ZERO + rest % 10, rest // 10
        value = _double(data, at + 8 * index)
        if not abs(value) <= MAX_VALUE:
            return _BAD_NUMBER
        if not _emit(out, k + index, prefix + digits, data, at, int64(0), value, YES):
            return _BUFFER_FULL
    return _DONE


@inline
def _parse_item(data: U8, at: int, k: int, out: Parsed) -> tuple[int, int, int]:
    """Parse one item. Return a status, where the item ends, and the next attribute's number."""
    kind, left, value, at = _read_head(data, at)
    if kind == _TEXT:  # As in CRFsuite, a bare string is a list of its characters.
        end = at + left
        while at < end:
            length = int64(1)
            while at + length < end and data[at + length] >> 6 == 2:
                length += 1
            if not _emit(out, k, int64(0), data, at, length, 1.0, NO):
                return _BUFFER_FULL, at, k
            at, k = at + length, k + 1
        return _DONE, at, k
    if kind != _DICT and kind != _LIST:
        return _BAD_ITEM, at, k
    depth, prefix, keyed = int64(0), int64(0), int64(kind == _DICT)
    while left or depth:
        if not left:
            depth -= 1
            left, prefix, keyed = out.stack[depth, 0], out.stack[depth, 1], out.stack[depth, 2]
            continue
        left -= 1
        kind, length, value, name = _read_head(data, at)
        if kind != _TEXT:
            return _BAD_NAME, at, k
        at, size, value, kind, inner = name + length, int64(0), 1.0, _NUMBER, prefix
        if keyed:
            kind, size, value, at = _read_head(data, at)
        if kind != _NUMBER:
            if prefix + length + 24 > len(out.prefix):
                return _BUFFER_FULL, at, k
            inner = copy_bytes(data, name, name + length, out.prefix, prefix) + 1
            out.prefix[inner - 1] = _COLON
        if kind == _TEXT:
            name, length, value, at = at, size, 1.0, at + size
        if kind <= _NUMBER:
            if not abs(value) <= MAX_VALUE:
                return _BAD_NUMBER, at, k
            if not _emit(out, k, inner, data, name, length, value, NO):
                return _BUFFER_FULL, at, k
            k += 1
        elif kind == _VECTOR:
            status = _emit_vector(out, k, inner, data, at, size >> 3)
            if status != _DONE:
                return status, at, k
            at, k = at + size, k + (size >> 3)
        elif kind == _OTHER or depth == MAX_DEPTH:
            return _BAD_VALUE if kind == _OTHER else _TOO_DEEP, at, k
        else:
            out.stack[depth, 0], out.stack[depth, 1], out.stack[depth, 2] = left, prefix, keyed
            depth, left, prefix, keyed = depth + 1, size, inner, int64(kind == _DICT)
    return _DONE, at, k


@kernel
def parse(data: U8, out: Parsed) -> tuple[int, int]:
    """Parse encoded sequences into `out`. Return a status, and the number of tokens finished."""
    at = tokens = k = out.starts[0] = out.names.starts[0] = int64(0)
    while at < len(data):
        _, length, _, at = _read_head(data, at)
        if tokens + length >= len(out.starts):
            return _BUFFER_FULL, tokens
        for _token in range(length):
            status, at, k = _parse_item(data, at, k, out)
            if status:
                return status, tokens
            tokens += 1
            out.starts[tokens] = k
    return _DONE, tokens


def parse_items(encoded: bytes, place: Callable[[int], str]) -> Parsed:
    """Return the attributes of encoded sequences. `place` names a token in error messages."""
    size = len(encoded) + 64
    name_bytes = 2 * size  # Memory that is never written to costs nothing.
    while True:
        out = make_room(size, size, name_bytes)
        status, tokens = parse(encoded, out)  # type: ignore[arg-type]
        if status != _BUFFER_FULL:
            break
        name_bytes *= 4
    if status:
        raise InputError(f"{place(tokens)}: {_PROBLEMS[status]}")
    count = out.starts[tokens]
    names = Strings(out.names.data[: out.names.starts[count]], out.names.starts[: count + 1])
    return out._replace(
        starts=out.starts[: tokens + 1],
        names=names,
        values=out.values[:count],
        dense=out.dense[:count],
    )


def read_items(encoded: bytes, place: Callable[[int], str]) -> Attributes:
    """Return the attributes of encoded sequences, with each distinct name stored once."""
    parsed = parse_items(encoded, place)
    names = parsed.names
    column = Column(*strings.intern(names.data, names.starts[:-1], names.starts[1:] - 1))
    return Attributes(parsed.starts.copy(), column, parsed.values.copy(), parsed.dense.copy())
