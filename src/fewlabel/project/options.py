"""The options of `fewlabel annotate` that apply to one run and are not saved in the project."""

from typing import NamedTuple

from fewlabel.runtime.files import PathLike
from fewlabel.training.options import CONTEXT, TrainOptions


class SessionOptions(NamedTuple):
    strategy: str = "auto"  # How questions are chosen.
    context: int = CONTEXT
    encoder: PathLike | None = None
    checks: bool = True  # Whether to hold out random sentences to score the model on.
    threads: int | None = None
    seed: int = 0

    @property
    def training(self) -> TrainOptions:
        return TrainOptions(encoder=self.encoder, threads=self.threads, seed=self.seed)
