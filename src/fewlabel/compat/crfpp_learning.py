"""Training a model as CRF++'s crf_learn does, with the same features, objective, log and files."""

import argparse
import contextlib
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fewlabel.compat.crfpp_tagging import READING
from fewlabel.crf import online, solve
from fewlabel.crf.devices import Device, open_device
from fewlabel.crf.foreign import to_crfpp
from fewlabel.crf.likelihood import Dataset
from fewlabel.crf.loading import reporting_damage
from fewlabel.features.template import Template, make_template, parse_line
from fewlabel.formats.models import crfpp_model, double_array
from fewlabel.formats.models.container import require
from fewlabel.formats.models.crfpp_model import CrfppModel
from fewlabel.formats.source import RAW, name_of, read_array, read_text
from fewlabel.formats.tokens.columns import read_corpus
from fewlabel.lattice.cpu.online import MIRA, Rule
from fewlabel.lattice.layout import weight_count
from fewlabel.optimize.control import Control, Penalty, Progress, Stopped
from fewlabel.runtime.arrays import F32, I64
from fewlabel.runtime.errors import InputError, log, quote
from fewlabel.runtime.files import write_atomically
from fewlabel.runtime.threads import thread_count
from fewlabel.text import strings
from fewlabel.training.features import Indexed, blank_model, index_features
from fewlabel.training.labels import read_gold
from fewlabel.training.weights import dense_tables

_MAX_ROW_OFFSET = 8  # A CRF++ template can read this many rows on each side of a token.
type WriteLog = Callable[[str], None]


def _read_template(path: str) -> Template:
    lines = []
    for number, text in enumerate(read_text(path, RAW).split("\n"), 1):
        place = f"{name_of(path)}:{number}"
        if text.startswith(("U", "B")):
            lines.append(parse_line(text, place))
            if any(
                macro.transforms or abs(macro.row) > _MAX_ROW_OFFSET for macro in lines[-1].macros
            ):
                raise InputError(
                    f"{place}: CRF++'s model file cannot hold {quote(text)}; keep to "
                    f"%x[row,column] with rows within ±{_MAX_ROW_OFFSET}, or use `fewlabel train`"
                )
        elif text.strip() and not text.lstrip().startswith("#"):
            log.warning(f"{place}: {quote(text)} is passed over, as it does not start with U or B")
    return make_template(lines, name_of(path), {})


def _id_order(indexed: Indexed, by_name: bool) -> I64:
    """Return the features in CRF++'s order: as they first appear, or after a cut-off by name."""
    bounds, nodes, edges = indexed.batch.bounds, indexed.nodes, indexed.edges
    line = indexed.template.plain_transitions
    if by_name:
        plain_names = strings.pack([line.text] if line else [])
        names = strings.concatenate([nodes.vocabulary.names, plain_names, edges.vocabulary.names])
        return double_array.build(names, np.zeros(names.size, np.int64))[1]
    # A sentence gives all its U features and then all its B features, each by token and line.
    b_lines = [each for each in indexed.template.lines if each.text.startswith("B")]
    ranks = np.array([k for k, each in enumerate(b_lines) if each is not line], np.int64)
    node_tokens, node_lines = np.divmod(nodes.firsts, max(1, len(nodes.lines)))
    edge_tokens, edge_lines = np.divmod(edges.firsts, max(1, len(edges.lines)))
    edge_lines = ranks[edge_lines]
    if line:
        edge_tokens = np.append(bounds[np.argmax(np.diff(bounds) > 1)] + 1, edge_tokens)
        edge_lines = np.append(b_lines.index(line), edge_lines)
    tokens, lines = np.append(node_tokens, edge_tokens), np.append(node_lines, edge_lines)
    ends = np.searchsorted(bounds, tokens, side="right")
    is_edge = np.arange(len(tokens)) >= len(node_tokens)
    visit_order = tokens + np.where(is_edge, bounds[ends], bounds[ends - 1])
    return np.argsort(visit_order * len(indexed.template.lines) + lines)


def _learn_crf(
    data: Dataset,
    penalty: Penalty,
    options: argparse.Namespace,
    device: Device,
    write_log: WriteLog,
    interrupted: Callable[[], bool],
) -> F32:
    threads, bounds = thread_count(options.thread), data.batch.bounds
    lattice, objectives = device.lattice(data.batch, data.layout, threads), list[float]()
    n_weights = weight_count(data.layout.nodes) + weight_count(data.layout.edges)

    def report(progress: Progress) -> Stopped | None:
        lattice.load(progress.weights)
        wrong = lattice.best_paths(None, 1).labels[0] != data.gold.ids
        active = np.count_nonzero(device.fetch(progress.weights)) if penalty.l1 else n_weights
        change = (
            abs(objectives[-1] - progress.objective) / max(objectives[-1], 1e-30)
            if objectives
            else 1
        )
        write_log(
            f"iter={len(objectives)} terr={wrong.mean():.5f} "
            f"serr={np.logical_or.reduceat(wrong, bounds[:-1]).mean():.5f} act={active} "
            f"obj={progress.objective:.5f} diff={change:.5f}\n"
        )
        objectives.append(progress.objective)
        return Stopped.INTERRUPTED if interrupted() else None

    control = Control(options.eta, options.maxiter, threads, report, exact=True)
    return solve.solve(data, penalty, control, device=device).weights


def _learn_mira(
    data: Dataset, options: argparse.Namespace, write_log: WriteLog, interrupted: Callable[[], bool]
) -> F32:
    learner = online.OnlineLearner(data, Rule(MIRA, options.cost, patience=options.shrinking_size))
    order, clean_passes = np.arange(learner.sequences), 0
    for number in range(options.maxiter):
        totals, weights = learner.run_pass(order), learner.weights()
        write_log(
            f"iter={number} terr={totals.wrong_tokens / len(data.gold.ids):.5f} "
            f"serr={totals.wrong_sequences / len(order):.5f} act={totals.visited:.0f} "
            f"uact={totals.capped:.0f} obj={np.square(weights).sum(dtype=float):.5f} "
            f"kkt={totals.violation:.5f}\n"
        )
        clean_passes = 0 if totals.violation > 0 else clean_passes + 1
        if clean_passes == 2 or interrupted():
            break
        if clean_passes:
            learner.recheck_all()
    return learner.weights()


def _write(model: CrfppModel, path: str, as_text_too: bool) -> None:
    with contextlib.ExitStack() as files:
        binary = files.enter_context(write_atomically(path))
        binary.writelines(crfpp_model.binary_parts(model))
        binary.flush()  # If the disk is full, neither file is replaced.
        if as_text_too:
            files.enter_context(write_atomically(path + ".txt")).writelines(
                crfpp_model.text_parts(model)
            )


def learn(
    options: argparse.Namespace, write_log: WriteLog, interrupted: Callable[[], bool]
) -> None:
    """Train with crf_learn's options and write the model. `write_log` is given the log's text."""
    template_path, data_path, model_path = options.files
    started, is_mira = time.perf_counter(), options.algorithm == "MIRA"
    if is_mira and options.device != "cpu":
        raise InputError(
            "MIRA takes one sentence at a time and runs on the CPU; leave --device out"
        )
    device, threads = open_device(options.device), 1 if is_mira else thread_count(options.thread)
    template, corpus = _read_template(template_path), read_corpus(data_path, READING)
    gold = read_gold(corpus, order=lambda labels: sorted(labels, key=strings.encode))
    indexed = index_features(corpus.tokens, template, options.freq, threads)
    penalty = (
        Penalty(1 / options.cost, 0)
        if options.algorithm == "CRF-L1"
        else Penalty(0, 1 / options.cost)
    )
    data, model = blank_model(
        indexed,
        gold,
        dense_tables(indexed.shape(len(gold.labels))),
        online.bytes_needed
        if is_mira
        else lambda each: solve.bytes_needed(each, penalty, "auto", device),
        "drop rare features with -f 2, or use `fewlabel train --weights observed`",
    )
    n_weights = weight_count(data.layout.nodes) + weight_count(data.layout.edges)
    sentences = len(data.batch.bounds) - 1
    if not n_weights:
        raise InputError(f"{data_path}: no feature occurs {options.freq} times; give a lower -f")
    crfpp_model.require_storable(n_weights)
    write_log(
        f"reading training data: {''.join(f'{k}.. ' for k in range(100, sentences + 1, 100))}\n"
        f"Done!{time.perf_counter() - started:.2f} s\n\n"
        f"Number of sentences: {sentences}\n"
        f"Number of features:  {n_weights}\n"
        f"Number of thread(s): {threads}\n"
        f"Freq:                {options.freq}\n"
        f"eta:                 {options.eta:.5f}\n"
        f"C:                   {options.cost:.5f}\n"
        f"shrinking size:      {options.shrinking_size}\n"
    )
    started = time.perf_counter()
    weights = (
        _learn_mira(data, options, write_log, interrupted)
        if is_mira
        else _learn_crf(data, penalty, options, device, write_log, interrupted)
    )
    trained = to_crfpp(replace(model, weights=weights), _id_order(indexed, options.freq > 1))
    _write(trained, model_path, options.textmodel)
    write_log(f"\nDone!{time.perf_counter() - started:.2f} s\n\n")


def convert(text_path: str, binary_path: str) -> None:
    """Convert a text model to a binary one, as `crf_learn -C` does."""
    data = read_array(text_path)
    with reporting_damage(name_of(text_path)):
        require(crfpp_model.is_text(data), "it is not a text model, which starts with `version:`")
        model = crfpp_model.read_text(data)
    _write(model, binary_path, as_text_too=False)
