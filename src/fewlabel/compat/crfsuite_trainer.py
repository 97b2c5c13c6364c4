"""python-crfsuite's `Trainer`, which collects labelled sequences and writes a CRFsuite model."""

from collections.abc import Iterable, Mapping
from typing import Any

from fewlabel.compat import crfsuite_settings
from fewlabel.compat.crfsuite_items import ItemSequence, item_tokens
from fewlabel.compat.crfsuite_learning import Job, learn
from fewlabel.compat.crfsuite_log import TrainLogParser
from fewlabel.formats.models import crfsuite_model
from fewlabel.formats.models.crfsuite_model import CrfsuiteModel
from fewlabel.runtime.errors import InputError, count, quote
from fewlabel.runtime.files import PathLike, require_writable, write_atomically
from fewlabel.text.tokens import Corpus, labels_from_lists


class BaseTrainer:
    """A trainer with python-crfsuite's methods. Its log goes to `message`, which prints it."""

    def __init__(
        self,
        algorithm: str | None = None,
        params: Mapping[str, Any] | None = None,
        verbose: bool = True,
        *,
        random_state: int = 0,
        device: str = "cpu",
    ) -> None:
        self.verbose, self.random_state, self.device = verbose, random_state, device
        self.select(algorithm or "lbfgs")
        self.set_params(params or {})
        self.clear()

    def select(self, algorithm: str, type: str = "crf1d") -> None:
        if type != "crf1d":
            raise InputError(f"the type is {type!r}; the only one is crf1d")
        self._algorithm = crfsuite_settings.algorithm_named(algorithm)
        self._settings = {
            name: each.default for name, each in crfsuite_settings.SETTINGS[self._algorithm].items()
        }

    def params(self) -> list[str]:
        return list(self._settings)

    def help(self, name: str) -> str:
        return crfsuite_settings.setting_named(self._algorithm, name).help

    def get(self, name: str) -> Any:
        crfsuite_settings.setting_named(self._algorithm, name)
        return self._settings[name]

    def set(self, name: str, value: Any) -> None:
        self._settings[name] = crfsuite_settings.checked_value(self._algorithm, name, value)

    def get_params(self) -> dict[str, Any]:
        return dict(self._settings)

    def set_params(self, params: Mapping[str, Any]) -> None:
        for name, value in params.items():
            self.set(name, value)

    def clear(self) -> None:
        self._data: list[tuple[ItemSequence, list[str], int]] = []

    def append(self, xseq: Iterable[Any], yseq: Iterable[str], group: int = 0) -> None:
        items, labels, number = ItemSequence(xseq), list(yseq), len(self._data)
        if isinstance(yseq, str):
            raise InputError(
                f"expected a list of sequences of labels, but item {number} is {quote(yseq)}"
            )
        if not set(map(type, labels)) <= {str}:
            labels = [label.decode() if isinstance(label, bytes) else label for label in labels]
            if not_strings := [label for label in labels if not isinstance(label, str)]:
                raise TypeError(
                    f"sequence {number} has the label {not_strings[0]!r}; give labels as strings"
                )
        if len(items) != len(labels):
            raise InputError(
                f"sequence {number} has {count(len(items), 'token')} but "
                f"{count(len(labels), 'label')}; give one for each token"
            )
        self._data.append((items, labels, group))

    def _corpus(self, held_out: bool, holdout: int) -> Corpus | None:
        """Return the sequences in the group `holdout`, or all the others, if they have tokens."""
        chosen = [(x, y) for x, y, group in self._data if (group == holdout) == held_out]
        tokens = item_tokens([items for items, _ in chosen])
        if not len(tokens):
            return None
        return Corpus(tokens, labels_from_lists([labels for _, labels in chosen], tokens.bounds))

    def fit(self, holdout: int = -1) -> CrfsuiteModel:
        """Train as `train` does, but return the model instead of writing it."""
        if (corpus := self._corpus(False, holdout)) is None:
            raise InputError("found no tokens; give at least one sequence that is not empty")
        has_custom_log = type(self).message not in (BaseTrainer.message, Trainer.message)
        watched = bool(self.verbose) or has_custom_log
        job = Job(
            self._algorithm, self._settings, self.random_state, self.device, self.message, watched
        )
        return learn(corpus, self._corpus(True, holdout), job)

    def train(self, model: PathLike, holdout: int = -1) -> None:
        """Train and write the model. Sequences of the group `holdout` are only scored."""
        require_writable(model)
        trained = self.fit(holdout)
        with write_atomically(model) as file:
            file.write(crfsuite_model.to_bytes(trained))

    def message(self, message: str) -> None:
        if self.verbose:
            print(message, end="")


class Trainer(BaseTrainer):
    """A trainer that keeps its log in `logparser`, and if verbose calls `on_*` for each event."""

    logparser: TrainLogParser | None = None

    def fit(self, holdout: int = -1) -> CrfsuiteModel:
        self.logparser = TrainLogParser()
        return super().fit(holdout)

    def message(self, message: str) -> None:
        parser = self.logparser
        event = parser and parser.feed(message)
        if parser and event and self.verbose:
            extra: dict[str, list[Any]] = {
                "iteration": [parser.last_iteration],
                "featgen_progress": [parser.featgen_percent],
            }
            getattr(self, f"on_{event}")(parser.last_log, *extra.get(event, []))

    def on_start(self, log: str) -> None:
        print(log, end="")

    on_featgen_end = on_prepared = on_prepare_error = on_optimization_end = on_end = on_start

    def on_featgen_progress(self, log: str, percent: int) -> None:
        print(log, end="")

    def on_iteration(self, log: str, info: dict[str, Any]) -> None:
        print(log, end="")
