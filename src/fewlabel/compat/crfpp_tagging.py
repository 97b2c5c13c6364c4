"""Loading a model and tagging with it as CRF++'s crf_test does, for that command and `CRFPP`."""

from dataclasses import replace

import numpy as np

from fewlabel.crf.model import load_tagger
from fewlabel.crf.parameters import Parameters
from fewlabel.crf.tagging import GridTagger
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import RAW
from fewlabel.formats.tokens.tagged import Style

READING = Reading(format="crfpp", encoding=RAW)


def open_model(path: str, device: str) -> Parameters:
    return load_tagger(path, device, RAW).parameters


def scaled(model: Parameters, factor: float) -> Parameters:
    """Return the model with every weight multiplied by `factor`, which is crf_test's -c."""
    return model if factor == 1 else replace(model, weights=model.weights * np.float32(factor))


def grid_tagger(model: Parameters, verbose: int, nbest: int) -> GridTagger:
    """Return a tagger that prints what crf_test prints for these values of -v and -n."""
    return GridTagger(model, Style(min(verbose, 2), nbest > 0, verbatim=False), max(1, nbest))
