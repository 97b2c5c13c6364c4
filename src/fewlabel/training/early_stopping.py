"""Stopping when the score on held-out data no longer rises."""

import numpy as np

from fewlabel.crf.parameters import Parameters
from fewlabel.optimize.control import Progress, Stopped
from fewlabel.text.scoring import score_labels
from fewlabel.text.tokens import Column, Corpus


class EarlyStopping:
    """Keeps the weights that did best: by F1 under a span scheme, and else by accuracy."""

    def __init__(
        self, model: Parameters, dev: Corpus, partial: bool, patience: int, threads: int
    ) -> None:
        self._model, self._dev, self._partial, self._patience = model, dev, partial, patience
        self._lattice = model.device.lattice(model.batch(dev.tokens), model.layout, threads)
        self.weights = np.zeros(model.layout.size, np.float32)
        self.score, self.passes = -1.0, 0

    def __call__(self, progress: Progress) -> Stopped | None:
        model, dev = self._model, self._dev
        self._lattice.load(progress.weights)
        predicted = Column(self._lattice.best_paths(None, 1).labels[0], model.labels)
        scores = score_labels(
            dev.labels, predicted, dev.tokens.bounds, model.scheme, partial=self._partial
        )
        score = scores.f1 if model.scheme.has_spans else scores.accuracy
        if score >= self.score:  # On a tie, the weights nearer the optimum.
            self.score, self.passes = score, progress.passes
            self.weights[:] = model.device.fetch(progress.weights)
        # A run that is slow to rise is given longer.
        waited = progress.passes - self.passes >= max(self._patience, self.passes // 2)
        return Stopped.DEV if waited else None
