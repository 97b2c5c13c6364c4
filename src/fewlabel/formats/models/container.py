"""Reading and writing fewlabel's model file: safetensors arrays, a description and a checksum."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from safetensors.numpy import save

from fewlabel.runtime.arrays import U8
from fewlabel.runtime.errors import InputError

VERSION = 2
_KEY = "fewlabel"
_MAX_HEADER = 100_000_000  # The safetensors format's own limit.
_TYPES = {"F32": "<f4", "I64": "<i8", "U64": "<u8", "U16": "<u2", "U8": "u1"}
_CHECKSUM, _DIGITS, _BLOCK = rb"\"checksum\": \"", 8, 4096
_CHECKSUM_WEIGHTS = np.full(_BLOCK // 8, 0x9E3779B97F4A7C15, np.uint64).cumprod()

type Arrays = Mapping[str, NDArray[Any]]


class Damaged(Exception):
    """A model file is damaged. The message says how, as a clause such as "it is cut short"."""


def require(condition: object, what: str) -> None:
    """Raise `Damaged(what)` unless the condition holds."""
    if not condition:
        raise Damaged(what)


def _checksum(data: U8, start: int) -> bytes:
    """Return the checksum of a whole file, except for the digits at `start` that hold it.

    A CRC of a large model would take as long as reading it. So each block of 4 KB is first reduced
    to a weighted sum of its words. The weights are odd, so any change to one word shows.
    """
    n_blocks = max(0, len(data) // _BLOCK - 1)
    end = _BLOCK * (n_blocks + 1)
    sums = (
        data[_BLOCK:end].view("<u8").reshape(n_blocks, len(_CHECKSUM_WEIGHTS)) @ _CHECKSUM_WEIGHTS
    )
    parts = data[:start], data[start + _DIGITS : _BLOCK], sums.astype("<u8"), data[end:]
    return b"%08x" % zlib.crc32(b"".join(part.tobytes() for part in parts))


def _checksum_start(data: U8) -> int | None:
    at = data[:128].tobytes().find(_CHECKSUM)
    return None if at < 0 else at + len(_CHECKSUM)


def to_bytes(description: Mapping[str, Any], arrays: Arrays) -> bytes:
    # All metadata goes under one key, because several would be written in a random order.
    metadata = {"version": VERSION, "checksum": "0" * _DIGITS, **description}
    data = np.frombuffer(save(dict(arrays), {_KEY: json.dumps(metadata)}), np.uint8)
    start = _checksum_start(data)
    assert start
    return b"".join([data[:start].data, _checksum(data, start), data[start + _DIGITS :].data])


def is_container(data: U8) -> bool:
    return f'"{_KEY}"'.encode() in data[8:64].tobytes() and data[8] == ord("{")


def _read_header(data: U8) -> tuple[dict[str, Any], dict[str, Any], int]:
    """Return the description, the list of arrays, and where the arrays start."""
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    require(start <= min(len(data), _MAX_HEADER), "it is cut short")
    header = json.loads(data[8:start].tobytes())
    return json.loads(header.pop("__metadata__")[_KEY]), header, start


def kind_of(data: U8) -> Any:
    """Return the kind of model that a file claims to hold. `from_bytes` checks the claim."""
    return _read_header(data)[0]["kind"]


def from_bytes(data: U8, name: str) -> tuple[dict[str, Any], Arrays]:
    """Check a model file, and return its description and its flat arrays.

    The arrays are views of `data`. The safetensors library's own reader would copy them.
    """
    description, header, start = _read_header(data)
    if description["version"] not in range(1, VERSION + 1):
        raise InputError(
            f"{name}: this model has format version {description['version']}, and this fewlabel "
            f"reads up to {VERSION}; upgrade fewlabel, or if it is the latest the file is damaged"
        )
    size = max((entry["data_offsets"][1] for entry in header.values()), default=0)
    require(start + size <= len(data), "it is cut short")
    require(start + size == len(data), "it has bytes past its end")
    if at := _checksum_start(data):
        require(data[at : at + _DIGITS].tobytes() == _checksum(data, at), "its checksum is wrong")
    # Version 1 has no checksum, and nothing between these two keys, where later versions keep it.
    is_version_1 = description["version"] == 1 and list(description)[:2] == ["version", "kind"]
    require(at or is_version_1, "its checksum is missing")
    description.pop("checksum", None)
    arrays, end = {}, 0
    for key, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        require(entry["data_offsets"][0] == end <= entry["data_offsets"][1], "its arrays overlap")
        first, end = entry["data_offsets"]
        array = data[start + first : start + end].view(_TYPES[entry["dtype"]])
        arrays[key] = np.require(array, requirements="A")
    return description, arrays
