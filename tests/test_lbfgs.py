"""L-BFGS and OWL-QN are checked on each device against known optima and against SciPy."""

import numpy as np
import pytest
import scipy.optimize
import scipy.special
from device_fixtures import on_each_device

from fewlabel.optimize import lbfgs
from fewlabel.optimize.control import Control, Penalty, Stopped
from fewlabel.optimize.vectors import Metric

device = on_each_device()


def minimise(device, function, size, penalty, start=None, metric=None, **options):
    """Run L-BFGS on `function`, which returns a value and a gradient in float64 on the host."""

    def loss(point, gradient):
        value, slopes = function(device.fetch(point).astype(float))
        gradient[:] = device.place(slopes.astype(np.float32))
        return value

    metric = metric or Metric(np.ones(1, np.float32), np.array([size]))
    vectors = device.vectors(start, metric, penalty, lbfgs.PAIRS, 1)
    control = Control(**{"tolerance": 1e-9, "max_passes": 400, "threads": 1} | options)
    outcome = lbfgs.minimise(loss, vectors, penalty, control)
    return outcome._replace(weights=device.fetch(outcome.weights))


def quadratic(curvatures, centre):
    return lambda w: (curvatures @ (w - centre) ** 2 / 2, curvatures * (w - centre))


def logistic(size):
    rng = np.random.default_rng(0)
    signed = rng.normal(size=(200, size)) + 0.3 * rng.normal(size=(200, 1)) + 0.1
    return lambda w: (
        np.logaddexp(0, -signed @ w).sum(),
        -signed.T @ scipy.special.expit(-signed @ w),
    )


@pytest.mark.parametrize("penalty", [Penalty(0, 0), Penalty(0, 2), Penalty(1, 0), Penalty(1, 2)])
def test_a_quadratic_reaches_its_known_optimum(device, penalty):
    size = 2064  # Two of the GPU's blocks, and part of a third.
    rng = np.random.default_rng(0)
    curvatures, centre = rng.uniform(0.5, 4, size), rng.normal(size=size)
    pull = curvatures * centre
    best = np.sign(pull) * np.maximum(abs(pull) - penalty.l1, 0) / (curvatures + penalty.l2)
    outcome = minimise(device, quadratic(curvatures, centre), size, penalty)
    np.testing.assert_allclose(outcome.weights, best, atol=5e-3)
    assert not outcome.weights[abs(pull) < 0.99 * penalty.l1].any()


@pytest.mark.parametrize("penalty", [Penalty(0, 0.1), Penalty(3, 0), Penalty(3, 1)])
def test_logistic_regression_agrees_with_scipy(device, penalty):
    size = 48
    function = logistic(size)

    def split(halves):
        """Write w as plus - minus, with both nonnegative, which makes the L1 penalty smooth."""
        w = halves[:size] - halves[size:]
        value, slopes = function(w)
        slopes = slopes + penalty.l2 * w
        return value + penalty.value(halves.sum(), w @ w), np.r_[slopes, -slopes] + penalty.l1

    reference = scipy.optimize.minimize(
        split, np.zeros(2 * size), jac=True, bounds=[(0, None)] * 2 * size, tol=1e-14
    )
    best = reference.x[:size] - reference.x[size:]
    outcome = minimise(device, function, size, penalty)
    assert outcome.objective == pytest.approx(reference.fun, rel=1e-6)
    np.testing.assert_allclose(outcome.weights, best, atol=5e-3)
    np.testing.assert_array_equal(outcome.weights == 0, best == 0)


def test_rosenbrock_reaches_its_optimum(device):
    start = np.resize(np.float32([-1.2, 1]), 16)
    outcome = minimise(
        device,
        lambda w: (scipy.optimize.rosen(w), scipy.optimize.rosen_der(w)),
        16,
        Penalty(0, 0),
        start,
    )
    np.testing.assert_allclose(outcome.weights, 1, atol=1e-3)
    assert start[0] == np.float32(-1.2)


def test_the_exact_preconditioner_converges_in_three_passes(device):
    levels, lengths = np.array([1e-2, 1, 1e3]), np.array([10, 20, 2])
    function = quadratic(levels.repeat(lengths), np.ones(32))
    metric = Metric((1 / levels).astype(np.float32), lengths)
    outcome = minimise(device, function, 32, Penalty(0, 0), metric=metric, max_passes=3)
    np.testing.assert_allclose(outcome.weights, 1, atol=1e-4)


def test_progress_is_reported_and_the_callback_can_stop_the_run(device):
    function, penalty, seen = logistic(16), Penalty(0, 1), []

    def watch(progress):
        w = device.fetch(progress.weights).astype(float)
        assert progress.objective == pytest.approx(function(w)[0] + w @ w / 2, rel=1e-6)
        seen.append(progress.objective)
        return Stopped.INTERRUPTED if len(seen) == 4 else None

    outcome = minimise(device, function, 16, penalty, watch=watch)
    assert (outcome.stopped, outcome.objective) == (Stopped.INTERRUPTED, seen[3])
    assert seen == sorted(seen, reverse=True)
    limited = minimise(device, function, 16, penalty, max_passes=3)
    assert (limited.stopped, limited.passes) == (Stopped.MAX_PASSES, 3)
