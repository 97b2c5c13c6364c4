"""Running the optimiser for each stage of a method, and keeping the account."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from fewlabel.crf import solve
from fewlabel.crf.devices import Device
from fewlabel.crf.likelihood import Dataset
from fewlabel.crf.parameters import Parameters
from fewlabel.optimize.control import Control, Penalty, Progress, Stopped
from fewlabel.optimize.lbfgs import Loss
from fewlabel.runtime.arrays import F32
from fewlabel.runtime.errors import TooBigError
from fewlabel.runtime.memory import describe_bytes, fits
from fewlabel.text.tokens import Corpus
from fewlabel.training.early_stopping import EarlyStopping

_ROUGH_TOLERANCE = 0.03


@dataclass
class Fitter:
    penalty: Penalty
    tolerance: float
    max_passes: int
    optimiser: str
    device: Device
    threads: int
    seed: int
    watch: Callable[[Progress], bool | None] | None
    dev: Corpus | None
    patience: int
    partial: bool
    report: dict[str, Any] = field(default_factory=lambda: {"passes": 0})
    interrupted: bool = False

    def bytes_needed(self, data: Dataset) -> int:
        return solve.bytes_needed(data, self.penalty, self.optimiser, self.device)

    def _run(
        self,
        data: Dataset,
        penalty: Penalty,
        tolerance: float,
        start: F32 | None,
        terms: Sequence[Loss],
        stopper: EarlyStopping | None,
        most: int | None,
    ) -> F32:
        """After an interruption, each later stage gets one pass, to leave a model to save."""

        def after_pass(progress: Progress) -> Stopped | None:
            reason = stopper(progress) if stopper else None
            self.interrupted |= bool(self.watch and self.watch(progress))
            return Stopped.INTERRUPTED if self.interrupted else reason

        if terms and not fits(size := solve.bytes_needed(data, penalty, "lbfgs", self.device)):
            raise TooBigError(
                f"this method would need {describe_bytes(size)} of memory; give a lower "
                "--raw-limit, or a higher --min-count"
            )
        control = Control(
            tolerance, min(most or self.max_passes, self.max_passes), self.threads, after_pass
        )
        outcome = solve.solve(
            data, penalty, control, start, self.seed, self.optimiser, self.device, terms
        )
        weights, objective = outcome.weights, outcome.objective
        if stopper and stopper.passes > 0:
            self.report |= {"dev_score": stopper.score, "dev_pass": stopper.passes}
            if stopper.passes < outcome.passes:
                weights = stopper.weights
                objective = solve.objective_at(
                    data, penalty, weights, self.threads, self.device, terms
                )
        stopped = Stopped.INTERRUPTED if self.interrupted else outcome.stopped
        passes = self.report["passes"] + outcome.passes
        self.report |= {"objective": objective, "stopped": str(stopped), "passes": passes}
        return weights

    def fit(
        self,
        model: Parameters,
        data: Dataset,
        start: F32 | None = None,
        terms: Sequence[Loss] = (),
        most: int | None = None,
    ) -> F32:
        """With the user's penalty, tolerance and dev set."""
        stopper = None
        if self.dev:
            stopper = EarlyStopping(model, self.dev, self.partial, self.patience, self.threads)
        return self._run(data, self.penalty, self.tolerance, start, terms, stopper, most)

    def fit_roughly(self, data: Dataset, c: float, terms: Sequence[Loss] = ()) -> F32:
        """For a model whose only use is to teach another, or to be compared."""
        return self._run(
            data, Penalty(0, 1 / c), max(self.tolerance, _ROUGH_TOLERANCE), None, terms, None, None
        )
