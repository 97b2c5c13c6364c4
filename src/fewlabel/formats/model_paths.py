"""Refusing to save a model over the data that it was trained on.

In Python, training and saving are separate calls, so the check made for one command misses this.
"""

import os

from fewlabel.formats.models import container, crfpp_model, crfsuite_model
from fewlabel.formats.source import read_bytes
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.inputs import overwrite_error, untracked_reads, was_read
from fewlabel.text.strings import as_array

_RECOGNISERS = (
    container.is_container,
    crfsuite_model.is_model,
    crfpp_model.is_binary,
    crfpp_model.is_text,
)


def is_model_file(path: PathLike) -> bool:
    """Return whether a file starts like a model. False for a pipe, which cannot be read twice."""
    start = as_array(next(read_bytes(path), b"") if os.path.isfile(path) else b"")
    return any(is_kind(start) for is_kind in _RECOGNISERS)


def require_model_path(path: PathLike) -> None:
    """Refuse a file that this process has read, unless it is a model."""
    with untracked_reads():
        if was_read(path) and os.path.getsize(path) and not is_model_file(path):
            raise overwrite_error(path)
