"""Running the optimiser for each stage of a training method, and recording how it went."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fewlabel.crf import solve
from fewlabel.crf.devices import CPU, Device
from fewlabel.crf.likelihood import Dataset
from fewlabel.crf.parameters import Parameters
from fewlabel.lattice.layout import dense_table
from fewlabel.lattice.types import Table
from fewlabel.optimize.control import Control, Penalty, Progress, Stopped
from fewlabel.optimize.lbfgs import Loss
from fewlabel.runtime.arrays import F32, aligned_zeros
from fewlabel.runtime.errors import TooBigError
from fewlabel.runtime.memory import describe_bytes, fits
from fewlabel.runtime.threads import thread_count
from fewlabel.text.scoring import score_labels
from fewlabel.text.tokens import Column, Corpus
from fewlabel.training.options import TrainOptions

ROUGH_TOLERANCE = 0.03


class EarlyStopping:
    """Keeps the weights that scored best on a dev set: by F1 for spans, and else by accuracy."""

    def __init__(self, model: Parameters, dev: Corpus, options: TrainOptions) -> None:
        self._model, self._dev, self._options = model, dev, options
        batch, threads = model.batch(dev.tokens), thread_count(options.threads)
        self._lattice = model.device.lattice(batch, model.layout, threads)
        self.weights = np.zeros(model.layout.size, np.float32)
        self.score, self.passes = -1.0, 0

    def __call__(self, progress: Progress) -> Stopped | None:
        model, dev = self._model, self._dev
        self._lattice.load(progress.weights)
        predicted = Column(self._lattice.best_paths(None, 1).labels[0], model.labels)
        scores = score_labels(
            dev.labels, predicted, dev.tokens.bounds, model.scheme, partial=self._options.partial
        )
        score = scores.f1 if model.scheme.has_spans else scores.accuracy
        if score >= self.score:  # On a tie, prefer the weights nearer the optimum.
            self.score, self.passes = score, progress.passes
            self.weights[:] = model.device.fetch(progress.weights)
        # A run whose score is slow to rise gets more time.
        patience = max(1, self._options.patience, self.passes // 2)
        return Stopped.DEV if progress.passes - self.passes >= patience else None


@dataclass
class Fitter:
    """Fits weights under the user's options. `report` adds up all the stages that it has run."""

    options: TrainOptions
    c: float
    device: Device = CPU
    dev: Corpus | None = None
    report: dict[str, Any] = field(default_factory=lambda: {"passes": 0})
    interrupted: bool = False

    @property
    def threads(self) -> int:
        return thread_count(self.options.threads)

    def bytes_needed(self, data: Dataset) -> int:
        penalty = Penalty(self.options.l1, 1 / self.c)
        return solve.bytes_needed(data, penalty, self.options.optimiser, self.device)

    def fit(
        self,
        model: Parameters,
        data: Dataset,
        start: F32 | None = None,
        losses: Sequence[Loss] = (),
        *,
        c: float | None = None,
        tolerance: float | None = None,
        max_passes: int | None = None,
    ) -> F32:
        """Fit a model that may be the result, with the user's L1 penalty and dev set."""
        options = self.options
        penalty = Penalty(options.l1, 1 / (c or self.c))
        stopper = EarlyStopping(model, self.dev, options) if self.dev else None
        tolerance = options.tolerance if tolerance is None else tolerance
        passes = min(max_passes or options.max_passes, options.max_passes)
        return self._run(data, losses, start, penalty, tolerance, passes, stopper)

    def fit_roughly(self, data: Dataset, c: float, losses: Sequence[Loss] = ()) -> F32:
        """Fit a model whose only use is to teach another, or to be compared with one."""
        tolerance = max(self.options.tolerance, ROUGH_TOLERANCE)
        return self._run(data, losses, None, Penalty(0, 1 / c), tolerance, self.options.max_passes)

    def _run(
        self,
        data: Dataset,
        losses: Sequence[Loss],
        start: F32 | None,
        penalty: Penalty,
        tolerance: float,
        max_passes: int,
        stopper: EarlyStopping | None = None,
    ) -> F32:
        options, watch = self.options, self.options.watch

        # After an interruption each later stage still gets one pass, to leave a model to save.
        def after_pass(progress: Progress) -> Stopped | None:
            reason = stopper(progress) if stopper else None
            self.interrupted |= bool(watch and watch(progress))
            return Stopped.INTERRUPTED if self.interrupted else reason

        if losses and not fits(size := solve.bytes_needed(data, penalty, "lbfgs", self.device)):
            raise TooBigError(
                f"this method would need {describe_bytes(size)} of memory; give a lower "
                "--raw-limit, or a higher --min-count"
            )
        control = Control(tolerance, max_passes, self.threads, after_pass)
        outcome = solve.solve(
            data, penalty, control, start, options.seed, options.optimiser, self.device, losses
        )
        weights, objective = outcome.weights, outcome.objective
        if stopper and stopper.passes > 0:
            self.report |= {"dev_score": stopper.score, "dev_pass": stopper.passes}
            if stopper.passes < outcome.passes:
                weights = stopper.weights
                objective = solve.objective_at(
                    data, penalty, weights, self.threads, self.device, losses
                )
        stopped = Stopped.INTERRUPTED if self.interrupted else outcome.stopped
        passes = self.report["passes"] + outcome.passes
        self.report |= {"objective": objective, "stopped": str(stopped), "passes": passes}
        return weights


class UsedRowsFitter(Fitter):
    """A fitter for a few labels among much text, whose time follows the labels.

    It solves for just the features that the labelled tokens have. Under an L2 penalty alone, the
    optimum for every other feature is its prior.
    """

    def bytes_needed(self, data: Dataset) -> int:
        return 3 * 4 * data.layout.size  # The prior, the last weights and the new ones.

    def fit(
        self,
        model: Parameters,
        data: Dataset,
        start: F32 | None = None,
        losses: Sequence[Loss] = (),
        **settings: Any,
    ) -> F32:
        assert not (losses or self.dev or self.options.l1)
        whole, features = data.layout, data.batch.nodes
        is_used = np.zeros(whole.nodes.n_rows, np.bool_)
        is_used[features.rows] = True
        used, edges = np.flatnonzero(is_used), slice(whole.nodes.offset)
        nodes = dense_table(len(used), whole.n_labels)._replace(offset=whole.nodes.offset)
        layout = whole._replace(nodes=nodes)

        def rows(weights: F32, table: Table) -> F32:
            return weights[table.offset : table.end].reshape(-1, table.n_labels)

        def narrowed(weights: F32 | None) -> F32 | None:
            if weights is None:
                return None
            own = aligned_zeros(layout.size)
            own[edges], rows(own, nodes)[:] = weights[edges], rows(weights, whole.nodes)[used]
            return own

        numbers = np.cumsum(is_used, dtype=np.int32) - 1
        batch = data.batch._replace(nodes=features._replace(rows=numbers[features.rows]))
        narrow = data._replace(batch=batch, layout=layout, prior=narrowed(data.prior))
        found = super().fit(model, narrow, narrowed(start), **settings)
        weights = aligned_zeros(whole.size)
        if data.prior is not None:
            weights[:] = data.prior
        weights[edges], rows(weights, whole.nodes)[used] = found[edges], rows(found, nodes)
        return weights
