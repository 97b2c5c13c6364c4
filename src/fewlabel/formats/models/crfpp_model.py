"""Reading and writing CRF++'s model files, both binary and text."""

import io
import re
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fewlabel.formats.models import double_array
from fewlabel.formats.models.container import require
from fewlabel.formats.tokens.tagged import put_digits
from fewlabel.runtime.arrays import F32, I64, U8
from fewlabel.runtime.errors import TooBigError
from fewlabel.runtime.jit import int64, kernel
from fewlabel.text.strings import Strings, decode, encode, pack

_HEAD = struct.Struct("<IidIIII")
_VERSION = 100
_TEXT_START = re.compile(rb"(?:\xef\xbb\xbf)?version:\s*1\d\d\r?\n")
_MINUS, _DOT, _NEWLINE = b"-.\n"
_WEIGHT_BYTES = 40


class CrfppModel(NamedTuple):
    """The contents of a CRF++ model file.

    A feature's weights start at its id. A unigram feature, whose name starts with U, has one for
    each label. A bigram feature, whose name starts with B, has one for each pair of labels.
    """

    labels: Sequence[str]
    templates: Sequence[str]
    columns: int
    names: Strings
    ids: I64
    weights: F32

    def is_edge(self) -> np.ndarray:
        return self.names.data[self.names.starts[:-1]] == ord("B")


def is_binary(data: U8) -> bool:
    return len(data) >= 8 and _VERSION <= data[0] < 2 * _VERSION and not data[1:8].any()


def is_text(data: U8) -> bool:
    return bool(_TEXT_START.match(data[:32].tobytes()))


def _checked(model: CrfppModel) -> CrfppModel:
    require(model.labels and len(set(model.labels)) == len(model.labels), "its labels are wrong")
    sizes = np.where(model.is_edge(), len(model.labels) ** 2, len(model.labels))
    require(sizes.sum() == len(model.weights), "its features and weights differ in number")
    inside = (model.ids >= 0) & (model.ids <= len(model.weights) - sizes)
    require(inside.all(), "a feature has no weights")
    return model


def read_binary(data: U8) -> CrfppModel:
    require(len(data) > _HEAD.size, "it is cut short")
    *_, n_weights, columns, trie_bytes, label_bytes = _HEAD.unpack(data[: _HEAD.size].tobytes())
    at = _HEAD.size + label_bytes
    template_bytes = int.from_bytes(data[at : at + 4].tobytes(), "little")
    trie_at = at + 4 + template_bytes
    require(trie_at + trie_bytes + 4 * n_weights == len(data), "its length is not what it states")
    require(trie_bytes % 8 == 0, "its index of features is broken")
    cells = np.require(data[trie_at : trie_at + trie_bytes].view("<i4"), requirements="A")
    weights = np.require(data[trie_at + trie_bytes :].view("<f4"), requirements="A")
    labels, templates = (
        [text for text in decode(block).split("\0") if text]
        for block in (data[_HEAD.size : at], data[at + 4 : trie_at])
    )
    names, ids = double_array.read_keys(cells.reshape(-1, 2))
    return _checked(CrfppModel(labels, templates, columns, names, ids, weights))


def read_text(data: U8) -> CrfppModel:
    text = data.tobytes()
    if b"\r\n" in text[:32]:
        text = text.replace(b"\r\n", b"\n")
    sections = text.split(b"\n\n", 4)
    require(len(sections) == 5 and text.endswith(b"\n"), "it is cut short")
    head, labels, templates, features = (decode(section).split("\n") for section in sections[:4])
    settings = {key: value for key, _, value in (line.partition(":") for line in head)}
    pairs = [line.partition(" ") for line in features]
    require(sections[4].strip(), "it has no weights")
    weights = np.loadtxt(io.BytesIO(sections[4]), np.float32, ndmin=1)
    require(weights.shape == (int(settings["maxid"]),), "maxid is not the number of weights")
    ids = np.array([int(pair[0]) for pair in pairs], np.int64)
    names = pack([pair[2] for pair in pairs])
    return _checked(CrfppModel(labels, templates, int(settings["xsize"]), names, ids, weights))


def require_storable(n_weights: int) -> None:
    if n_weights >= 2**31:
        raise TooBigError(
            f"the model would have {n_weights:,} weights, and CRF++'s file holds 2^31; drop rare "
            "features with -f 2, or use `fewlabel train --weights observed`"
        )


def _lines(texts: Sequence[str], end: str) -> bytes:
    return encode("".join(text + end for text in texts))


def binary_parts(model: CrfppModel) -> Iterator[Any]:
    """Yield the buffers that make up the binary file."""
    cells, _ = double_array.build(model.names, model.ids)
    labels, templates = _lines(model.labels, "\0"), _lines(model.templates, "\0")
    templates += b"\0" * (-(len(labels) + len(templates)) % 4)
    yield _HEAD.pack(_VERSION, 0, 1.0, len(model.weights), model.columns, cells.nbytes, len(labels))
    yield from (labels, struct.pack("<I", len(templates)), templates, cells, model.weights)


@kernel
def _print_weights(weights: F32, out: U8) -> int:
    """Write each weight, capped at 1e18, as "%.16f\\n" would. Return the number of bytes."""
    at = 0
    for weight in weights:
        out[at] = _MINUS
        at += weight < 0
        size = min(abs(np.float64(weight)), 1e18)
        whole, digits = int64(size), 1
        while whole >= 10**digits and digits < 18:
            digits += 1
        at = put_digits(whole, digits, out, at)
        out[at] = _DOT
        at = put_digits(int64((size - whole) * 1e16 + 0.5), 16, out, at + 1)
        out[at] = _NEWLINE
        at += 1
    return at


def text_parts(model: CrfppModel) -> Iterator[Any]:
    """Yield the buffers that make up the text file."""
    head = [f"version: {_VERSION}", "cost-factor: 1", f"maxid: {len(model.weights)}"]
    _, order = double_array.build(model.names, model.ids)
    names = zip(model.ids[order].tolist(), model.names.take(order).to_list(), strict=True)
    features = [f"{number} {name}" for number, name in names]
    for section in ([*head, f"xsize: {model.columns}"], model.labels, model.templates, features):
        yield _lines([*section, ""], "\n")
    for first in range(0, len(model.weights), 1 << 16):
        weights = model.weights[first : first + (1 << 16)]
        out = np.empty(len(weights) * _WEIGHT_BYTES, np.uint8)
        yield out[: _print_weights(weights, out)]
