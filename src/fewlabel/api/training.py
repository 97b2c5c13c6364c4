"""`fewlabel.train`, which trains a tagger on this computer or on a Dask cluster."""

from fewlabel.crf.model import Model
from fewlabel.runtime.options import takes_fields_of
from fewlabel.training import train as training
from fewlabel.training.data import LocalBackend
from fewlabel.training.inputs import gather_inputs
from fewlabel.training.options import TrainOptions
lazy from fewlabel.distributed.backend import open_backend


@takes_fields_of(TrainOptions)
def train(options: TrainOptions) -> Model:
    """Train a tagger. The options are those of `fewlabel train`, with underscores.

    `data` is one or more files or folders; or documents, as objects or dicts; or sequences of rows
    such as `("Huế", "B-LOC")`; or sequences of tokens with `labels` beside them. `template` and
    `rules` are paths or, if they have a line break, the text itself.

    `watch` is called after each pass, and ends training by returning True.
    """
    inputs = gather_inputs(options)
    if options.scheduler is None:
        return training.train(inputs, LocalBackend())
    with open_backend(options.scheduler) as backend:
        return training.train(inputs, backend)
