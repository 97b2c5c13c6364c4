"""The GPU's lattice is checked against the CPU's, at sizes too large to enumerate."""

import collections
import importlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from device_fixtures import cuda_fixture, is_interpreted, needs_extra
from naive import random_problem

from fewlabel.crf.devices import CPU
from fewlabel.crf.likelihood import loss_and_gradient
from fewlabel.lattice.layout import MAX_LABELS, dense_table, make_layout, make_masks
from fewlabel.lattice.types import NO_FEATURES, NO_VALUES, Batch, Features
from fewlabel.runtime.arrays import offsets

pytestmark = [pytest.mark.gpu, needs_extra]
cuda = cuda_fixture()


def gpu_module(name):
    return importlib.import_module(f"fewlabel.lattice.gpu.{name}")


def results(device, problem, gold):
    lattice = device.lattice(problem.batch, problem.layout, learns=True)
    # The gradient's earlier contents must all be overwritten.
    stale = np.zeros_like(problem.weights)
    stale[: problem.layout.edges.end] = 7
    stale[problem.layout.nodes.offset : problem.layout.nodes.end] = 7
    gradient = device.place(stale)
    value = loss_and_gradient(lattice, gold, device.place(problem.weights), gradient)
    best = lattice.best_paths(None, 1)
    return value, device.fetch(gradient), *lattice.marginals(None), best.labels, best.scores


def assert_agreement(cuda, problem, gold=None):
    gold = gold or problem.masks
    actual, expected = results(cuda, problem, gold), results(CPU, problem, gold)
    assert np.isfinite(expected[0])
    for one, other in zip(actual, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-5, atol=5e-5)


def full_labels(problem):
    n_labels = problem.layout.n_labels
    ids = np.random.default_rng(0).integers(0, n_labels, problem.batch.bounds[-1], np.int32)
    return make_masks(ids, n_labels)


@pytest.fixture
def launches(cuda, monkeypatch):
    """Count the launches of each kernel."""
    kernel, counts = gpu_module("launch").Kernel, collections.Counter()
    launch = kernel.__call__

    def count(self, *arguments, **options):
        counts[self.jitted.__name__] += 1
        launch(self, *arguments, **options)

    monkeypatch.setattr(kernel, "__call__", count)
    return counts


@pytest.mark.parametrize(
    ("n_labels", "edged", "varied"),
    [(64, False, False), (70, False, True), (70, True, True), (300, False, False)],
)
def test_many_labels(cuda, n_labels, edged, varied):
    problem = random_problem(1, 1, False, (n_labels, 3), edged, varied)
    assert_agreement(cuda, problem, None if varied else full_labels(problem))


@pytest.mark.parametrize("edged", [False, True])
def test_the_most_labels(cuda, edged):
    if is_interpreted(cuda):
        pytest.skip("it would take the interpreter minutes")
    assert_agreement(cuda, random_problem(1, 1, False, (MAX_LABELS, 2), edged, edged, sequences=1))


def test_a_long_sequence_among_short_and_empty_ones(cuda, launches):
    problem = random_problem(2, 1, False, (5, 290), False, True, sequences=1)
    problem.batch = problem.batch._replace(bounds=offsets([*[0, 1, 2] * 6, 269, 3, 0]))
    assert_agreement(cuda, problem, full_labels(problem))
    assert not launches["_walk"]


@pytest.mark.parametrize("edged", [False, True])
@pytest.mark.parametrize("sorts_on_card", [False, True])
def test_sums_of_many_levels(cuda, monkeypatch, launches, edged, sorts_on_card):
    monkeypatch.setattr(gpu_module("gradient"), "RUN", 2)
    if not sorts_on_card:
        monkeypatch.setattr(gpu_module("gradient"), "MAX_SORT_LENGTH", 0)
    assert_agreement(cuda, random_problem(3, 1, False, (3, 20), edged, True, sequences=2))
    assert launches["_sum_rows"] >= 3


def test_only_imprecise_sequences_fall_back_to_log_space(cuda, monkeypatch):
    """A change of label costs 100, which matters only where the emissions force a change."""
    problem = random_problem(0, 1, False, (2, 6), False, False, sequences=1)
    rows = np.int32([2, 3, 0, 1, 4, 5])
    problem.batch = Batch(offsets([2, 2, 2]), Features(np.arange(7), rows, NO_VALUES))
    problem.weights[[1, 2]] = -100
    problem.weights[problem.layout.nodes.offset + np.array([0, 3])] = 101
    exact, walked = gpu_module("exact"), set()
    walk = exact.add_marginals

    def note(chain, edges, sizes, sequences, *others):
        walked.update(sequences.tolist())
        return walk(chain, edges, sizes, sequences, *others)

    monkeypatch.setattr(exact, "add_marginals", note)
    assert_agreement(cuda, problem, full_labels(problem))
    assert walked == {1}


@pytest.mark.parametrize("lengths", [[], [0, 0], [2, 1]])
def test_no_sequences_tokens_or_features(cuda, lengths):
    problem = random_problem(0, 1, False, (3, 3), False, False)
    problem.batch = Batch(offsets(lengths), NO_FEATURES._replace(starts=np.zeros(4, np.int64)))
    assert_agreement(cuda, problem, full_labels(problem))


def test_weights_past_two_to_the_31(cuda):
    """The vector is 8.6 GB, of which only a few pages are ever touched."""
    torch, card = importlib.import_module("torch"), gpu_module("card")
    tables, gradient = gpu_module("tables"), gpu_module("gradient")
    n_labels, last = 16, 2**27 + 5
    layout = make_layout(dense_table(n_labels, n_labels), dense_table(last + 1, n_labels))
    if card.free_bytes() < 5 * layout.size:
        pytest.skip("needs 11 GB of free memory")
    weights = torch.from_numpy(np.empty(layout.size, np.float32)).to(card.PLACE)
    row = weights[layout.nodes.end - n_labels : layout.nodes.end]
    weights[: layout.nodes.offset], row[:] = 0, torch.arange(n_labels) / 4
    nodes = Features(np.arange(3), np.int32([last, last]), NO_VALUES)
    lattice = cuda.lattice(Batch(offsets([2]), nodes), layout)
    lattice.load(weights)
    marginals, odds = lattice.marginals(None)[0], np.exp(np.arange(n_labels) / 4)
    np.testing.assert_allclose(marginals, [odds / odds.sum()] * 2, atol=1e-6)

    sizes, table = tables.sizes_for(n_labels), tables.place_table(layout.nodes)
    plan = gradient.plan_sums(nodes, tables.place_features(nodes), 0, 1, sizes)
    gradient.finish_sums(plan, card.upload(marginals), table, sizes, weights)
    np.testing.assert_allclose(cuda.fetch(row), marginals.sum(axis=0), atol=1e-6)


def test_a_pass_takes_few_launches_and_waits(cuda, launches, monkeypatch):
    problem = random_problem(0, 1, False, (22, 8), False, False)
    lattice = cuda.lattice(problem.batch, problem.layout, learns=True)
    arguments = full_labels(problem), cuda.place(problem.weights), cuda.place(problem.weights)
    first = loss_and_gradient(lattice, *arguments)
    launches.clear()
    card, waits = gpu_module("card"), []
    download = card.download
    monkeypatch.setattr(card, "download", lambda tensor: waits.append(1) or download(tensor))
    monkeypatch.setattr(card, "upload", lambda _array: pytest.fail("a pass uploads nothing"))
    assert loss_and_gradient(lattice, *arguments) == first
    assert (launches.total(), len(waits)) == (7, 2)


def test_threads_may_each_use_a_lattice(cuda):
    problems = [random_problem(seed, forbid=False) for seed in range(1, 5)]

    def marginals(problem):
        lattice = cuda.lattice(problem.batch, problem.layout)
        lattice.load(cuda.place(problem.weights))
        return lattice.marginals(problem.masks)[0]

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(marginals, problems))
    for problem, actual in zip(problems, together, strict=True):
        np.testing.assert_array_equal(actual, marginals(problem))
