"""Training a model with CRFsuite's features, objective and algorithms, for `Trainer`."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fewlabel.compat.crfsuite_features import crfsuite_tables
from fewlabel.compat.crfsuite_log import Message, holdout_scores, iteration_message
from fewlabel.crf import online, solve
from fewlabel.crf.devices import Device, open_device
from fewlabel.crf.foreign import to_crfsuite
from fewlabel.crf.likelihood import Dataset
from fewlabel.crf.parameters import Parameters
from fewlabel.features.template import TRANSITIONS_ONLY
from fewlabel.formats.models.crfsuite_model import CrfsuiteModel
from fewlabel.lattice.cpu.online import AROW, PASSIVE_AGGRESSIVE, PERCEPTRON, Rule
from fewlabel.lattice.layout import weight_count
from fewlabel.optimize.control import Control, Penalty, Progress
from fewlabel.runtime.arrays import F32
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.threads import thread_count
from fewlabel.text.tokens import Corpus
from fewlabel.training.features import blank_model, index_features
from fewlabel.training.labels import read_gold

_LEARNERS = {"ap": PERCEPTRON, "pa": PASSIVE_AGGRESSIVE, "arow": AROW}
# For each field of `Rule`, the name of its setting in CRFsuite.
_RULE_SETTINGS = {
    "c": "c",
    "pa_type": "type",
    "error_sensitive": "error_sensitive",
    "gamma": "gamma",
}


@dataclass(frozen=True)
class Job:
    """Everything about a training run except its data."""

    algorithm: str
    settings: Mapping[str, Any]
    seed: int
    device: str
    write_log: Callable[[str], None]
    log_is_watched: bool  # If so, it is worth an extra pass to give each iteration's exact loss.


class _Reporter:
    """A callback that logs each iteration, with its scores on the held-out data if any."""

    def __init__(
        self, model: Parameters, holdout: Corpus | None, write_log: Callable[[str], None]
    ) -> None:
        self._model, self._holdout, self._write_log = model, holdout, write_log
        self._last, self._number = time.perf_counter(), 0
        self._batch = holdout and model.batch(holdout.tokens)
        self.scores_holdout = holdout is not None

    def __call__(self, loss: float, weights: F32, gap: float = 0.0) -> None:
        self._number += 1
        values = {
            "num": self._number,
            "loss": loss,
            "feature_norm": float(np.sqrt(np.einsum("i,i", weights, weights))),
            "error_norm": gap,
            "active_features": int(np.count_nonzero(weights.view(np.int32) << 1)),
            "linesearch_trials": 1,
            "linesearch_step": 1.0,
            "scores": {},
        }
        if self._holdout and self._batch:
            model, labels = replace(self._model, weights=weights), self._holdout.labels
            predicted = model.lattice(self._batch).best_paths(None, 1).labels[0]
            numbers = np.array([model.label_numbers.get(label, -1) for label in labels.values])
            values |= holdout_scores(
                list(model.labels), numbers[labels.ids], predicted, self._batch.bounds
            )
        now = time.perf_counter()
        self._write_log(iteration_message(values | {"time": now - self._last}))
        self._last = now


def _minimise(data: Dataset, penalty: Penalty, job: Job, device: Device, report: _Reporter) -> F32:
    def watch(progress: Progress) -> None:
        report(progress.objective, device.fetch(progress.weights), progress.gap)

    settings = job.settings
    control = Control(
        settings["delta"], settings["max_iterations"], thread_count(None), watch, job.log_is_watched
    )
    return solve.solve(data, penalty, control, seed=job.seed, device=device).weights


def _learn_online(data: Dataset, job: Job, report: _Reporter) -> F32:
    settings, rng = job.settings, np.random.default_rng(job.seed)
    rule = Rule(
        _LEARNERS[job.algorithm],
        **{field: settings[name] for field, name in _RULE_SETTINGS.items() if name in settings},
    )
    averaged = settings.get("averaging", job.algorithm == "ap")
    learner = online.OnlineLearner(data, rule, averaged, settings.get("variance", 1))
    for _ in range(settings["max_iterations"]):
        loss = learner.run_pass(rng.permutation(learner.sequences)).loss
        report(loss, learner.weights() if report.scores_holdout else learner.current_weights)
        mean = loss / learner.sequences
        if mean < settings["epsilon"] or (job.algorithm == "arow" and mean == settings["epsilon"]):
            break
    return learner.weights()


def learn(corpus: Corpus, holdout: Corpus | None, job: Job) -> CrfsuiteModel:
    """Train a model on `corpus`, logging as CRFsuite does. `holdout` is only scored."""
    settings, is_online = job.settings, job.algorithm in _LEARNERS
    if is_online and job.device != "cpu":
        raise InputError(
            f"{job.algorithm} takes one sequence at a time and runs on the CPU; leave device out"
        )
    device, started = open_device(job.device), time.perf_counter()
    job.write_log(Message.of("start", "Feature generation\ntype: CRF1d\n"))
    gold = read_gold(corpus, order=list)
    indexed = index_features(corpus.tokens, TRANSITIONS_ONLY, 1, 1)
    penalty = Penalty(settings.get("c1", 0), 2 * settings.get("c2", 0))
    data, model = blank_model(
        indexed,
        gold,
        crfsuite_tables(indexed, gold, settings),
        online.bytes_needed
        if is_online
        else lambda each: solve.bytes_needed(each, penalty, "auto", device),
        "turn all_possible_states off, or raise min_freq",
    )
    count = weight_count(data.layout.nodes) + weight_count(data.layout.edges)
    seconds, started = time.perf_counter() - started, time.perf_counter()
    job.write_log(Message.of("featgen_progress", "", featgen_percent=100))
    text = f"Number of features: {count}\nSeconds required: {seconds:.3f}\n\n"
    job.write_log(
        Message.of("featgen_end", text, featgen_num_features=count, featgen_seconds=seconds)
    )
    settings_text = "".join(f"{name}: {value}\n" for name, value in settings.items())
    job.write_log(Message.of("prepared", f"Training with {job.algorithm}\n{settings_text}\n"))

    report = _Reporter(model, holdout, job.write_log)
    weights = (
        _learn_online(data, job, report)
        if is_online
        else _minimise(data, penalty, job, device, report)
    )
    seconds, started = time.perf_counter() - started, time.perf_counter()
    text = f"Total seconds required for training: {seconds:.3f}\n\n"
    job.write_log(Message.of("optimization_end", text, training_seconds=seconds))
    trained = to_crfsuite(replace(model, weights=weights), np.argsort(indexed.nodes.firsts))
    text = (
        "Storing the model\nNumber of active features: "
        f"{len(trained.states.cells) + len(trained.transitions.cells)} ({count})\nNumber of active "
        f"attributes: {trained.attributes.size} ({len(model.nodes)})\n"
    )
    job.write_log(Message.of("end", text, storing_seconds=time.perf_counter() - started))
    return trained
