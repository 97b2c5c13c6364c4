"""`fewlabel.load`, which opens a model file of any kind: a tagger or a classifier."""

from typing import Any

from fewlabel.crf.loading import reporting_damage
from fewlabel.crf.model import model_of
from fewlabel.formats.models import container
from fewlabel.formats.source import name_of, read_array
from fewlabel.runtime.arrays import U8
from fewlabel.runtime.files import PathLike
lazy from fewlabel.classify.classifier import classifier_of


def load(path: PathLike, device: str = "cpu", encoding: str | None = None) -> Any:
    """Open a saved `Model` or `Classifier`, or a model that CRF++ or CRFsuite trained.

    `encoding` is the text encoding of a CRF++ model, if it is not UTF-8. A classifier always runs
    on the CPU, whatever `device` is.
    """
    return any_model_of(read_array(path), name_of(path), device, encoding)


def any_model_of(data: U8, name: str, device: str, encoding: str | None) -> Any:
    """Return the tagger or classifier in a file's bytes. `name` is the file's, for messages."""
    with reporting_damage(name):
        is_tagger = not container.is_container(data) or container.kind_of(data) == "tagger"
    if is_tagger:
        return model_of(data, name, device, encoding)
    return classifier_of(data, name)
