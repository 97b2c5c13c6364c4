"""The model file's container: safetensors, with a versioned description in its metadata."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from safetensors.numpy import save

from fewlabel.runtime.arrays import U8
from fewlabel.runtime.errors import InputError

VERSION = 1
_KEY = "fewlabel"
_MAX_HEADER = 100_000_000  # The safetensors format's own limit.
_TYPES = {"F32": "<f4", "I64": "<i8", "U64": "<u8", "U16": "<u2", "U8": "u1"}

type Arrays = Mapping[str, NDArray[Any]]


class Damaged(Exception):
    """A model file's parts do not fit together."""


def require(condition: object, what: str) -> None:
    if not condition:
        raise Damaged(what)


def to_bytes(description: Mapping[str, Any], arrays: Arrays) -> bytes:
    # One key, for several would be written in an order that changes from run to run.
    return save(dict(arrays), {_KEY: json.dumps({"version": VERSION, **description})})


def is_container(data: U8) -> bool:
    return f'"{_KEY}"'.encode() in data[8:64].tobytes() and data[8] == ord("{")


def from_bytes(data: U8, name: str) -> tuple[dict[str, Any], Arrays]:
    """The description, and flat arrays that are views of `data`: safetensors' reader would copy."""
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    require(start <= min(len(data), _MAX_HEADER), "it is cut short")
    header = json.loads(data[8:start].tobytes())
    description = json.loads(header.pop("__metadata__")[_KEY])
    if description["version"] != VERSION:
        raise InputError(
            f"{name}: this model has format version {description['version']}, and this fewlabel "
            f"reads {VERSION}; upgrade fewlabel"
        )
    arrays, end = {}, 0
    for key, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        require(entry["data_offsets"][0] == end <= entry["data_offsets"][1], "its arrays overlap")
        first, end = entry["data_offsets"]
        require(start + end <= len(data), "it is cut short")
        array = data[start + first : start + end].view(_TYPES[entry["dtype"]])
        arrays[key] = np.require(array, requirements="A")
    require(start + end == len(data), "it has bytes past its end")
    return description, arrays
