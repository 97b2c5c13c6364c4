"""sklearn-crfsuite's `CRF`, a scikit-learn estimator that is trained on feature dicts."""

import itertools
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from fewlabel.compat.crfsuite_items import ItemSequence
from fewlabel.compat.crfsuite_log import TrainLogParser, iteration_line
from fewlabel.compat.crfsuite_tagger import Tagger, decode_items
from fewlabel.compat.crfsuite_trainer import Trainer
from fewlabel.compat.sklearn_crfsuite.metrics import flat_accuracy_score
from fewlabel.compat.sklearn_crfsuite.model_file import ModelFile
from fewlabel.crf.decoding import Decoding
from fewlabel.crf.devices import open_device
from fewlabel.formats.arguments import require_list
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.files import require_writable, write_atomically
from fewlabel.runtime.threads import stream_map, thread_count
from fewlabel.text.tokens import split

type Items = Iterable[Any]

_NOT_FOR_THE_TRAINER = [
    "algorithm",
    "verbose",
    "model_filename",
    "keep_tempfiles",
    "trainer_cls",
    "random_state",
    "device",
]
_TRAINER_NAMES = {
    "min_freq": "feature.minfreq",
    "all_possible_states": "feature.possible_states",
    "all_possible_transitions": "feature.possible_transitions",
    "pa_type": "type",
}
_CHUNK_TOKENS = 1 << 13


class _LinePerIteration(Trainer):
    def on_iteration(self, log: str, info: dict[str, Any]) -> None:
        print(iteration_line(info))


def _chunks(sequences: Iterable[Items]) -> Iterator[tuple[list[ItemSequence], int]]:
    """Yield the sequences in chunks, each with the number of its first sequence."""
    chunk: list[ItemSequence] = []
    first = size = 0
    for number, items in enumerate(map(ItemSequence, sequences), 1):
        chunk.append(items)
        size += len(items)
        if size >= _CHUNK_TOKENS:
            yield chunk, first
            chunk, first, size = [], number, 0
    yield chunk, first


def _append_all(trainer: Any, X: Iterable[Items], y: Iterable[Sequence[str]], group: int) -> None:
    require_list(X, "sequences of tokens")
    require_list(y, "sequences of labels")
    for number, (items, labels) in enumerate(itertools.zip_longest(X, y)):
        if items is None or labels is None:
            lacking = "X" if items is None else "y"
            raise InputError(f"{lacking} has no sequence {number}; give X and y of one length")
        trainer.append(items, labels, group)


class CRF(BaseEstimator):  # type: ignore[misc]
    """A linear-chain CRF on feature dicts, with sklearn-crfsuite's parameters and defaults.

    It adds `random_state`, which is 0 unless given, and `device`. A feature's value may be a NumPy
    array.
    """

    def __init__(
        self,
        algorithm: str | None = None,
        min_freq: float | None = None,
        all_possible_states: bool | None = None,
        all_possible_transitions: bool | None = None,
        c1: float | None = None,
        c2: float | None = None,
        max_iterations: int | None = None,
        num_memories: int | None = None,
        epsilon: float | None = None,
        period: int | None = None,
        delta: float | None = None,
        linesearch: str | None = None,
        max_linesearch: int | None = None,
        calibration_eta: float | None = None,
        calibration_rate: float | None = None,
        calibration_samples: int | None = None,
        calibration_candidates: int | None = None,
        calibration_max_trials: int | None = None,
        pa_type: int | None = None,
        c: float | None = None,
        error_sensitive: bool | None = None,
        averaging: bool | None = None,
        variance: float | None = None,
        gamma: float | None = None,
        verbose: bool = False,
        model_filename: str | None = None,
        keep_tempfiles: bool = False,
        trainer_cls: type | None = None,
        random_state: int | np.random.RandomState | None = None,
        device: str = "cpu",
    ) -> None:
        given = locals()
        for name in self._get_param_names():
            setattr(self, name, given[name])
        self.training_log_: TrainLogParser | None = None
        self._tagger: Tagger | None = None
        self._file: ModelFile | None = None

    def __sklearn_is_fitted__(self) -> bool:
        return self.tagger_ is not None

    def _trainer(self) -> Any:
        params = {
            _TRAINER_NAMES.get(name, name.replace("calibration_", "calibration.")): value
            for name, value in self.get_params(deep=False).items()
            if value is not None and name not in _NOT_FOR_THE_TRAINER
        }
        trainer = (self.trainer_cls or _LinePerIteration)(
            algorithm=self.algorithm, params=params, verbose=self.verbose
        )
        seed = self.random_state or 0
        trainer.random_state = (
            seed if isinstance(seed, int) else check_random_state(seed).randint(2**31)
        )
        trainer.device = self.device
        return trainer

    def fit(
        self,
        X: Iterable[Items],
        y: Iterable[Sequence[str]],
        X_dev: Iterable[Items] | None = None,
        y_dev: Iterable[Sequence[str]] | None = None,
    ) -> Self:
        """Train the model. A dev set is scored in `training_log_`, and never stops training."""
        if (X_dev is None) != (y_dev is None):
            raise InputError("found only one of X_dev and y_dev; give both or neither")
        if self.model_filename:
            require_writable(self.model_filename)
        trainer = self._trainer()
        _append_all(trainer, X, y, group=0)
        holdout = -1
        if X_dev is not None and y_dev is not None:
            holdout = 1
            _append_all(trainer, X_dev, y_dev, holdout)
        if self.trainer_cls is None:
            tagger = Tagger().adopt(trainer.fit(holdout))
        else:
            with tempfile.TemporaryDirectory() as folder:
                trainer.train(path := os.path.join(folder, "model"), holdout=holdout)
                tagger = Tagger().open(path)
        if self.model_filename:
            with write_atomically(self.model_filename) as file:
                file.write(tagger.to_bytes())
        self._tagger, self._file = tagger, None
        self.training_log_ = getattr(trainer, "logparser", None)
        return self

    @property
    def tagger_(self) -> Tagger | None:
        if self._tagger is None and self.model_filename and os.path.exists(self.model_filename):
            self._tagger = Tagger().open(self.model_filename)
        return self._tagger

    @property
    def modelfile(self) -> ModelFile:
        self._file = self._file or ModelFile(self.tagger_, self.model_filename, self.keep_tempfiles)
        return self._file

    def _fitted(self) -> Tagger:
        if (tagger := self.tagger_) is None:
            cause = (
                f"{self.model_filename} does not exist"
                if self.model_filename
                else "this CRF is not fitted"
            )
            raise NotFittedError(f"{cause}; call fit first")
        return tagger

    def _decode(
        self, X: Iterable[Items], per_token: Callable[[Decoding], list[Any]]
    ) -> list[list[Any]]:
        """Return, for each sequence, the values that `per_token` computes for its tokens."""
        require_list(X, "sequences of tokens")
        model = self._fitted().parameters
        if self.device != "cpu":
            model = replace(model, device=open_device(self.device))

        def run(chunk: tuple[list[ItemSequence], int]) -> list[list[Any]]:
            decoding = decode_items(model, *chunk)
            return split(per_token(decoding), decoding.bounds)

        chunks = _chunks(X)
        first = list(itertools.islice(chunks, 2))
        if len(first) == 1:
            return run(first[0])
        results = stream_map(run, itertools.chain(first, chunks), thread_count(None))
        return list(itertools.chain.from_iterable(results))

    def _best_labels(self, decoding: Decoding) -> list[str]:
        return list(
            map(self._fitted().labels().__getitem__, decoding.best_paths().labels[0].tolist())
        )

    def _marginals(self, decoding: Decoding) -> list[dict[str, float]]:
        labels = self._fitted().labels()
        rows = decoding.marginals()[:, : len(labels)].tolist()
        return list(map(dict, map(zip, itertools.repeat(labels), rows)))

    def predict(self, X: Iterable[Items]) -> np.ndarray:
        return np.array(self._decode(X, self._best_labels), dtype=object)

    def predict_single(self, xseq: Items) -> list[str]:
        return self._fitted().tag(xseq)

    def predict_marginals(self, X: Iterable[Items]) -> np.ndarray:
        return np.array(self._decode(X, self._marginals), dtype=object)

    def predict_marginals_single(self, xseq: Items) -> list[dict[str, float]]:
        return self._decode([xseq], self._marginals)[0]

    def score(self, X: Iterable[Items], y: Iterable[Sequence[str]]) -> float:
        """Return the share of tokens that are labelled correctly."""
        return flat_accuracy_score(y, self.predict(X))

    @property
    def classes_(self) -> list[str] | None:
        return self.tagger_.labels() if self.tagger_ else None

    @property
    def size_(self) -> int | None:
        return len(self.tagger_.to_bytes()) if self.tagger_ else None

    @property
    def attributes_(self) -> list[str] | None:
        return self.tagger_.parameters.nodes.names.to_list() if self.tagger_ else None

    @property
    def num_attributes_(self) -> int | None:
        return len(self.tagger_.parameters.nodes) if self.tagger_ else None

    @property
    def state_features_(self) -> dict[tuple[str, str], float] | None:
        return self.tagger_.info().state_features if self.tagger_ else None

    @property
    def transition_features_(self) -> dict[tuple[str, str], float] | None:
        return self.tagger_.info().transitions if self.tagger_ else None
