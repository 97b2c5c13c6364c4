"""Training stops near the true optimum, whatever a feature's scale and whatever the penalty."""

import itertools

import numpy as np
import pytest
from device_fixtures import cuda_fixture, needs_extra
from float64_crf import Objective

import fewlabel
from fewlabel.crf import solve
from fewlabel.crf.devices import CPU
from fewlabel.crf.likelihood import Dataset, with_margin
from fewlabel.lattice.layout import dense_table, make_layout, make_masks, sparse_table
from fewlabel.lattice.types import Batch, Features
from fewlabel.optimize.control import Control, Penalty, Stopped
from fewlabel.runtime.arrays import aligned_zeros, offsets
from fewlabel.training.options import TrainOptions
from fewlabel.training.weights import cells_at

cuda = cuda_fixture()

LABELS, WORDS = 4, 30
SCALES = [1e-6, 1e-2, 10, 1e3, 1e5, 1e9]
COSTS = [1e-3, 1, 100, 1e4]
KINDS = ["plain", "observed", "l1", "l1 and l2", "partial", "margin", "prior", "warm"]


def make_data(seed, scale, kind="plain", sequences=40):
    """Each token has a bias, its word, the word before, and perhaps a number of about `scale`."""
    rng = np.random.default_rng(seed)
    bounds = offsets(rng.integers(2, 7, sequences))
    n, n_rows = bounds[-1], 2 * WORDS + 2
    moves, vocabulary = rng.dirichlet([1] * LABELS, LABELS), rng.dirichlet([0.1] * WORDS, LABELS)
    labels = np.zeros(n, np.int32)
    for t in range(1, n):
        labels[t] = rng.choice(LABELS, p=moves[labels[t - 1]])
    words = np.array([rng.choice(WORDS, p=vocabulary[label]) for label in labels])
    numbers = [
        rng.uniform(size=n) * (words % 3 == 0),  # Noise on some words.
        rng.normal(size=n) + labels / 2,  # Correlated with the label.
        rng.lognormal(0, 2, n) * (labels < 2),  # Amounts, which some labels never have.
        1 + 0.01 * rng.normal(size=n),  # Nearly constant, like dates.
    ][rng.integers(4)]
    rows = np.c_[np.zeros(n), 1 + words, 1 + WORDS + np.roll(words, 1), np.full(n, n_rows - 1)]
    values = np.c_[np.ones((n, 3)), scale * numbers].astype(np.float32)
    kept = values != 0
    nodes = Features(offsets(kept.sum(1)), rows[kept].astype(np.int32), values[kept])
    table = dense_table(n_rows, LABELS)
    if kind == "observed":
        cells = np.unique(cells_at(nodes, np.arange(n), labels, LABELS))
        table = sparse_table(n_rows, LABELS, cells, n_rows if seed % 2 else LABELS)
    if kind == "partial":
        labels[rng.random(n) < 0.4] = LABELS
    layout = make_layout(dense_table(LABELS, LABELS), table)
    data = Dataset(Batch(bounds, nodes), make_masks(labels, LABELS), layout)
    if kind == "prior":
        data = data._replace(prior=aligned_zeros(layout.size))
        data.prior[: layout.nodes.end - LABELS] = rng.normal(size=layout.nodes.end - LABELS)
    return with_margin(data, 2 if kind == "margin" else 0)


def assert_near_optimum(data, penalty, outcome, tolerance):
    """Start SciPy from the result, because partial labels have other local optima."""
    objective = Objective(data, penalty)
    assert objective(outcome.weights) <= (1 + tolerance) * objective.optimum(outcome.weights, 300)


@pytest.mark.parametrize(
    ("seed", "case"), list(enumerate(itertools.product(SCALES, COSTS))), ids=str
)
@pytest.mark.parametrize("optimiser", solve.OPTIMISERS)
def test_converged_means_within_the_tolerance(seed, case, optimiser):
    (scale, c), seed = case, seed + 100 * (optimiser == "auto")
    kind = KINDS[(seed + seed // 8) % len(KINDS)]
    data = make_data(seed, scale, kind)
    penalty = Penalty(1 / c if "l1" in kind else 0, 0 if kind == "l1" else 1 / c)
    control, start = Control(TrainOptions.tolerance, TrainOptions.max_passes, 1), None
    if kind == "warm":
        start = solve.solve(data, Penalty(0, 10 / c), Control(0.03, 100, 1)).weights
    outcome = solve.solve(data, penalty, control, start, optimiser=optimiser)
    assert outcome.stopped.startswith("converged") or c == max(COSTS)
    # Nearly constant numbers under almost no penalty can take more passes than the default.
    if outcome.stopped != Stopped.MAX_PASSES:
        assert_near_optimum(data, penalty, outcome, TrainOptions.tolerance)


@pytest.mark.gpu
@needs_extra
@pytest.mark.parametrize("penalty", [Penalty(0, 1), Penalty(0.3, 1)])
def test_the_gpu_takes_the_same_steps_with_a_large_feature(cuda, penalty):
    data, control = make_data(2, 1e5, sequences=4), Control(0, 4, 1)
    on_cpu, on_gpu = (solve.solve(data, penalty, control, device=each) for each in (CPU, cuda))
    assert on_gpu.objective == pytest.approx(on_cpu.objective, rel=1e-4)
    assert on_gpu.objective == pytest.approx(Objective(data, penalty)(on_gpu.weights), rel=1e-4)


def test_a_tolerance_that_rounding_hides_is_not_called_converged():
    data, penalty = make_data(0, 1), Penalty(0, 1e-3)
    outcome = solve.solve(data, penalty, Control(0, 10**6, 1), optimiser="lbfgs")
    assert outcome.stopped == Stopped.PRECISION and not outcome.stopped.startswith("converged")
    assert_near_optimum(data, penalty, outcome, 1e-5)


@pytest.mark.parametrize("scale", [1e3, 1e5, 1e9])
def test_a_useless_number_never_raises_the_estimators_loss(scale):
    """The feature's weights could stay at 0, so adding it cannot raise the optimum."""
    rng = np.random.default_rng(0)
    words = rng.integers(0, 40, (60, 8))
    labels = (words % 6 + (rng.random(words.shape) < 0.3)).astype(str).tolist()

    def loss(scale):
        items = [
            [{"w": str(w)} | ({"n": rng.uniform(0, scale)} if w % 6 < 2 else {}) for w in each]
            for each in words
        ]
        return fewlabel.CRF(c2=0.5).fit(items, labels).training_log_.last_iteration["loss"]

    assert loss(scale) <= loss(0)
