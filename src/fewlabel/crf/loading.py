"""Loads a model file in any supported format: fewlabel's, CRF++'s or CRFsuite's."""

import contextlib
from collections.abc import Iterator
from typing import Any

from fewlabel.crf import foreign, model_file
from fewlabel.crf.parameters import Parameters
from fewlabel.formats.models import container, crfpp_model, crfsuite_model
from fewlabel.formats.source import RAW
from fewlabel.runtime.arrays import U8
from fewlabel.runtime.errors import InputError, quote


@contextlib.contextmanager
def reporting_damage(name: str) -> Iterator[None]:
    """Turn the errors that parsing a damaged model can raise into one `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (
        container.Damaged,
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        cause = error if isinstance(error, container.Damaged) else "a part of it is unreadable"
        raise InputError(
            f"{name}: this model is damaged ({cause}); copy or train it again"
        ) from None


def read_parameters(
    data: U8, name: str, encoding: str | None = None
) -> tuple[Parameters, dict[str, Any]]:
    """Return a model and its training report, which is empty for CRF++ and CRFsuite.

    `encoding` is that of a CRF++ model's strings, or RAW to leave them undecoded.
    """
    with reporting_damage(name):
        if container.is_container(data):
            return model_file.from_bytes(data, name)
        if crfsuite_model.is_model(data):
            return foreign.from_crfsuite(crfsuite_model.read(data)), {}
        if crfpp_model.is_binary(data) or crfpp_model.is_text(data):
            read = crfpp_model.read_text if crfpp_model.is_text(data) else crfpp_model.read_binary
            model = (
                read(data) if encoding == RAW else foreign.in_unicode(read(data), encoding, name)
            )
            return foreign.from_crfpp(model, name), {}
    start = quote(data[:24].tobytes().decode("ascii", "replace")) if len(data) else "nothing"
    raise InputError(
        f"{name}: this is not a model (it starts with {start}); give a file that fewlabel, CRF++ "
        "or CRFsuite trained"
    )
