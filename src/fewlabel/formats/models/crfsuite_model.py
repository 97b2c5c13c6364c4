"""Reading and writing CRFsuite's binary model file."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewlabel.formats.models import cqdb
from fewlabel.formats.models.container import require
from fewlabel.runtime.arrays import F32, I64, U8, offsets
from fewlabel.runtime.errors import TooBigError
from fewlabel.text.strings import Strings, pack

HEAD = struct.Struct("<4sI4s9I")
_CHUNK = struct.Struct("<4sII")
_FEATURE = np.dtype([("kind", "<u4"), ("source", "<u4"), ("label", "<u4"), ("weight", "<f8")])


class Cells(NamedTuple):
    """Sparse weights, whose `cells` are `source * n_labels + label` in rising order.

    The source is an attribute for a state feature, and the previous label for a transition.
    """

    cells: I64
    weights: F32


class CrfsuiteModel(NamedTuple):
    labels: Sequence[str]
    attributes: Strings
    states: Cells
    transitions: Cells


def is_model(data: U8) -> bool:
    return data[:4].tobytes() == b"lCRF"


def _cells(features: np.ndarray, n_sources: int, n_labels: int) -> Cells:
    known = (features["source"] < n_sources) & (features["label"] < n_labels)
    require(known.all(), "a feature has no name")
    require((np.abs(features["weight"]) < 3e38).all(), "a weight is not a number")
    cells = features["source"].astype(np.int64) * n_labels + features["label"]
    require((np.diff(cells) > 0).all(), "its features are out of order")
    return Cells(cells, features["weight"].astype(np.float32))


def read(data: U8) -> CrfsuiteModel:
    require(len(data) >= HEAD.size + _CHUNK.size, "it is cut short")
    _, size, kind, _, _, n_labels, n_attributes, *positions = HEAD.unpack(
        data[: HEAD.size].tobytes()
    )
    require(kind == b"FOMC", "it is not a linear-chain model")
    require(size <= len(data) and max(positions) + _CHUNK.size <= size, "it is cut short")
    first = positions[0] + _CHUNK.size
    tag, _, count = _CHUNK.unpack(data[positions[0] : first].tobytes())
    require(tag == b"FEAT" and first + count * _FEATURE.itemsize <= size, "its features are cut")
    features = data[first : first + count * _FEATURE.itemsize].view(_FEATURE)
    labels = cqdb.read_strings(data[positions[1] :]).to_list()
    attributes = cqdb.read_strings(data[positions[2] :])
    require(0 < len(set(labels)) == len(labels) == n_labels, "its labels are wrong")
    require(attributes.size == n_attributes, "its attributes are wrong")
    is_state = features["kind"] == 0
    states = _cells(features[is_state], n_attributes, n_labels)
    return CrfsuiteModel(
        labels, attributes, states, _cells(features[~is_state], n_labels, n_labels)
    )


def _index_chunk(
    tag: bytes, at: int, sources: I64, n_sources: int, first_id: int, spare: int
) -> bytes:
    """Return the chunk, to be stored at offset `at`, that lists the features of each source.

    It has the offset of each source's list, then `spare` unused offsets, and then the lists.
    """
    counts = np.bincount(sources, minlength=n_sources)
    starts = offsets(counts + 1)
    lists = np.empty(starts[-1], "<u4")
    lists[starts[:-1]] = counts
    lists[np.arange(len(sources)) + sources + 1] = first_id + np.arange(len(sources))
    positions = np.zeros(n_sources + spare, "<u4")
    positions[:n_sources] = at + _CHUNK.size + positions.nbytes + 4 * starts[:-1]
    size = _CHUNK.size + positions.nbytes + lists.nbytes
    return _CHUNK.pack(tag, size, len(positions)) + positions.tobytes() + lists.tobytes()


def to_bytes(model: CrfsuiteModel) -> bytes:
    n_labels, n_states = len(model.labels), len(model.states.cells)
    features = np.zeros(n_states + len(model.transitions.cells), _FEATURE)
    if (
        24 * len(features) + len(model.attributes.data) + 36 * model.attributes.size
        >= 2**32 - 2**20
    ):
        raise TooBigError("a .crfsuite file holds at most 4 GB; use fewer features, or c1 above 0")
    sources, labels = np.divmod(np.append(model.states.cells, model.transitions.cells), n_labels)
    features["kind"][n_states:], features["source"], features["label"] = 1, sources, labels
    features["weight"] = np.append(model.states.weights, model.transitions.weights)
    parts = [
        _CHUNK.pack(b"FEAT", _CHUNK.size + features.nbytes, len(features)) + features.tobytes(),
        cqdb.write_strings(pack(model.labels)),
        cqdb.write_strings(model.attributes),
    ]
    parts[-1] += b"\0" * (-sum(map(len, parts)) % 4)
    at = HEAD.size + sum(map(len, parts))
    parts.append(_index_chunk(b"LFRF", at, sources[n_states:], n_labels, n_states, 2))
    parts.append(
        _index_chunk(b"AFRF", at + len(parts[-1]), sources[:n_states], model.attributes.size, 0, 0)
    )
    *positions, size = (HEAD.size + offsets([len(part) for part in parts])).tolist()
    head = HEAD.pack(b"lCRF", size, b"FOMC", 100, 0, n_labels, model.attributes.size, *positions)
    return b"".join([head, *parts])
