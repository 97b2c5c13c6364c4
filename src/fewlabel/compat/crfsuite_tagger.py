"""python-crfsuite's `Tagger`, which opens a CRFsuite model and labels one sequence at a time."""

import functools
import math
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fewlabel.compat.crfsuite_items import ItemSequence, item_tokens
from fewlabel.crf.decoding import Decoding
from fewlabel.crf.foreign import from_crfsuite
from fewlabel.crf.loading import reporting_damage
from fewlabel.crf.parameters import Parameters
from fewlabel.crf.quick import quick_tagger
from fewlabel.formats.models import crfsuite_model
from fewlabel.formats.models.crfsuite_model import Cells, CrfsuiteModel
from fewlabel.formats.source import read_array
from fewlabel.lattice.layout import free_masks
from fewlabel.runtime.arrays import U8
from fewlabel.runtime.errors import InputError, count
from fewlabel.runtime.files import PathLike, require_distinct, write_atomically
from fewlabel.text.strings import as_array, encode

_HEADER = ("magic", "size", "type", "version", "num_features", "num_labels", "num_attrs")
_OFFSETS = ("features", "labels", "attrs", "labelrefs", "attrrefs")


@dataclass
class ParsedDump:
    """The contents of a model, as `Tagger.info` returns them."""

    header: dict[str, str]
    labels: dict[str, str]
    attributes: dict[str, str]
    transitions: dict[tuple[str, str], float]
    state_features: dict[tuple[str, str], float]


def decode_items(model: Parameters, sequences: Sequence[ItemSequence], first: int = 0) -> Decoding:
    tokens = item_tokens(sequences, first)
    return Decoding(model, model.batch(tokens), tokens.place)


class _CurrentSequence(threading.local):
    """The sequence that was last set, kept for each thread so that threads can share a tagger."""

    quick: Callable[[bytes], list[str] | None] | None = None
    items: ItemSequence | None = None
    decoding: Decoding | None = None


class Tagger:
    """A tagger for a CRFsuite model, with python-crfsuite's methods."""

    def __init__(self) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {"stored": self._stored}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.close()
        if state["stored"]:
            self.adopt(state["stored"])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stored: CrfsuiteModel | None = None
        self._model: Parameters | None = None
        self._current = _CurrentSequence()
        self._path: str | None = None
        vars(self).pop("_info", None)

    def adopt(self, stored: CrfsuiteModel) -> Self:
        """Open a model that is already parsed, such as one from `Trainer.fit`."""
        self.close()
        self._stored, self._model = stored, from_crfsuite(stored)
        return self

    def _open(self, data: U8, name: str) -> Self:
        if not crfsuite_model.is_model(data):
            raise InputError(
                f"{name}: this is not a CRFsuite model; give a file that Trainer wrote"
            )
        with reporting_damage(name):
            return self.adopt(crfsuite_model.read(data))

    def open(self, name: PathLike) -> Self:
        with open(name, "rb"):  # A missing file raises OSError, as programs expect.
            self._open(read_array(name), str(name))
        self._path = os.path.abspath(name)
        return self

    def open_inmemory(self, value: bytes) -> Self:
        return self._open(as_array(value), "the model in memory")

    def _require_open(self) -> tuple[CrfsuiteModel, Parameters]:
        if self._stored is None or self._model is None:
            raise InputError("the tagger is not open; call open() first")
        return self._stored, self._model

    @property
    def parameters(self) -> Parameters:
        return self._require_open()[1]

    def to_bytes(self) -> bytes:
        """Return the model as the bytes of a .crfsuite file."""
        return crfsuite_model.to_bytes(self._require_open()[0])

    def labels(self) -> list[str]:
        return list(self.parameters.labels)

    def set(self, xseq: Iterable[Any]) -> None:
        self._require_open()
        current = self._current
        current.items, current.decoding = ItemSequence(xseq), None

    def _decoding(self) -> Decoding:
        current = self._current
        if current.decoding is None:
            current.decoding = decode_items(self.parameters, [current.items or ItemSequence([])])
        return current.decoding

    def tag(self, xseq: Iterable[Any] | None = None) -> list[str]:
        current = self._current
        if xseq is not None:
            current.items, current.decoding = ItemSequence(xseq), None
        if current.quick is None:
            current.quick = quick_tagger(self.parameters)
        if (
            current.items is not None
            and (labels := current.quick(current.items.encoded)) is not None
        ):
            return labels
        return [self.parameters.labels[j] for j in self._decoding().best_paths().labels[0].tolist()]

    def _label_number(self, label: str) -> int:
        if label not in self.parameters.label_numbers:
            raise RuntimeError(f"{label!r} is not among the model's labels")
        return self.parameters.label_numbers[label]

    def probability(self, yseq: Iterable[str]) -> float:
        decoding = self._decoding()
        ids = np.array([self._label_number(label) for label in yseq], np.int32)
        if len(ids) != decoding.bounds[-1]:
            raise InputError(
                f"found {count(len(ids), 'label')} for {count(decoding.bounds[-1], 'token')}; give "
                "one for each"
            )
        masks = free_masks(len(self.parameters.labels))._replace(ids=ids)
        return math.exp(decoding.log_probability_of(masks)[0])

    def marginal(self, y: str, pos: int) -> float:
        marginals = self._decoding().marginals()
        if not 0 <= pos < len(marginals):
            raise InputError(
                f"the position is {pos}; keep it within the {count(len(marginals), 'token')}"
            )
        return marginals.item(pos, self._label_number(y))

    @functools.cached_property
    def _info(self) -> ParsedDump:
        head = crfsuite_model.HEAD.unpack_from(self.to_bytes())
        stored, _ = self._require_open()
        labels, attributes = self.labels(), stored.attributes.to_list()

        def weights(table: Cells, sources: list[str]) -> dict[tuple[str, str], float]:
            rows, columns = (each.tolist() for each in np.divmod(table.cells, len(labels)))
            pairs = zip(
                map(sources.__getitem__, rows), map(labels.__getitem__, columns), strict=True
            )
            return dict(zip(pairs, table.weights.astype(float).round(6).tolist(), strict=True))

        values = (each.decode() if isinstance(each, bytes) else str(each) for each in head)
        header = dict(zip(_HEADER, values, strict=False))
        header |= {f"off_{name}": f"0x{at:X}" for name, at in zip(_OFFSETS, head[7:], strict=True)}
        return ParsedDump(
            header,
            {label: str(k) for k, label in enumerate(labels)},
            {name: str(k) for k, name in enumerate(attributes)},
            weights(stored.transitions, labels),
            weights(stored.states, attributes),
        )

    def info(self) -> ParsedDump:
        return self._info

    def dump(self, filename: PathLike | None = None) -> None:
        """Write the model as text, to a file or to standard output."""
        info = self.info()
        sections = {
            "FILEHEADER": [f"  {key}: {value}" for key, value in info.header.items()],
            "LABELS": [f"  {k:>5}: {label}" for label, k in info.labels.items()],
            "ATTRIBUTES": [f"  {k:>5}: {name}" for name, k in info.attributes.items()],
            "TRANSITIONS": [f"  (1) {i} --> {j}: {w:f}" for (i, j), w in info.transitions.items()],
            "STATE_FEATURES": [
                f"  (0) {a} --> {j}: {w:f}" for (a, j), w in info.state_features.items()
            ],
        }
        text = "".join(
            "\n".join([f"{name} = {{", *lines, "}\n\n"]) for name, lines in sections.items()
        )
        if filename is None:
            print(text, end="")
            return
        require_distinct(filename, self._path)
        with write_atomically(filename) as file:
            file.write(encode(text))
