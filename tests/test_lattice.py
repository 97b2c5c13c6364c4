"""Dynamic programs are checked against enumeration, and gradients against finite differences."""

import numpy as np
import pytest
from device_fixtures import is_interpreted, on_each_device
from naive import all_paths, log_sum, probabilities, random_masks, random_problem

from fewlabel.lattice.layout import dense_table, make_layout
from fewlabel.lattice.types import NO_VALUES, Batch, Direction, Features, Windows
from fewlabel.runtime.arrays import offsets

device = on_each_device()

# At the last two scales, exp(score) overflows float32.
SCALES = [1, 8, 60, 3000]


def seeds(device, scale):
    """Return the seeds to test. The slow interpreter gets only two for each label count."""
    if not is_interpreted(device):
        return range(42)
    first = 14 * [*SCALES, 1e10, 1e37].index(scale)
    return range(first, first + 14)


def loaded(device, problem, **options):
    lattice = device.lattice(problem.batch, problem.layout, **options)
    lattice.load(device.place(problem.weights))
    return lattice


def cases(device, scale):
    for seed in seeds(device, scale):
        problem = random_problem(seed, scale)
        for masks in (None, problem.masks):
            yield problem, masks


@pytest.mark.parametrize("scale", SCALES)
def test_marginals_and_partition(device, scale):
    for problem, masks in cases(device, scale):
        marginals, log_z = loaded(device, problem).marginals(masks)
        for s, (first, last) in enumerate(problem.sequences):
            paths = all_paths(problem, first, last, masks)
            assert log_z[s] == pytest.approx(log_sum(paths.values()), abs=1e-5 * scale)
            expected = np.zeros((last - first, problem.layout.n_labels))
            for path, probability in probabilities(paths).items():
                expected[np.arange(len(path)), list(path)] += probability
            if paths:
                np.testing.assert_allclose(
                    marginals[first:last, : expected.shape[1]], expected, atol=2e-6 * scale
                )


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("count", [1, 2, 40])
def test_best_paths(device, scale, count):
    for problem, masks in cases(device, scale):
        best = loaded(device, problem).best_paths(masks, count)
        for s, (first, last) in enumerate(problem.sequences):
            paths = all_paths(problem, first, last, masks)
            expected = sorted(paths.values(), reverse=True)[:count]
            listed = [tuple(labels[first:last]) for labels in best.labels[: len(expected)]]
            assert len(set(listed)) == len(expected)
            np.testing.assert_allclose([paths[p] for p in listed], expected, atol=1e-5 * scale)
            missing = [-np.inf] * (count - len(expected))
            np.testing.assert_allclose(best.scores[:, s], expected + missing, atol=1e-5 * scale)


def test_ties_go_to_the_lowest_label(device):
    problem = random_problem(6, scale=0, forbid=False)
    assert not loaded(device, problem).best_paths(None, 1).labels.any()


@pytest.mark.parametrize("scale", SCALES)
def test_window_probabilities(device, scale):
    rng = np.random.default_rng(0)
    for problem, masks in cases(device, scale):
        stretches = [
            (first, last, start, int(rng.integers(start, last)) + 1)
            for first, last in problem.sequences
            for start in range(first, last)
        ]
        bounds = offsets([end - start for *_, start, end in stretches])
        window_masks = random_masks(rng, bounds[-1], problem.layout.n_labels)
        windows = Windows(np.array([start for *_, start, _ in stretches]), bounds, window_masks)
        actual = loaded(device, problem).window_probabilities(masks, windows)
        for w, (first, last, start, end) in enumerate(stretches):
            sets = window_masks.sets[window_masks.ids[bounds[w] : bounds[w + 1]]]
            expected = sum(
                probability
                for path, probability in probabilities(
                    all_paths(problem, first, last, masks)
                ).items()
                if all(sets[k, j] == 0 for k, j in enumerate(path[start - first : end - first]))
            )
            assert actual[w] == pytest.approx(expected, abs=2e-6 * scale)


@pytest.mark.parametrize("scale", [1, 60])
def test_gradient_of_log_partition(device, scale):
    rng = np.random.default_rng(0)
    checked = 0
    for problem, masks in cases(device, scale):
        lattice = loaded(device, problem, learns=True)
        if not np.isfinite(lattice.expect(masks, -2.0)).all():
            continue
        gradient = device.place(np.zeros_like(problem.weights))
        lattice.gradient(gradient)
        gradient = device.fetch(gradient)
        assert not gradient[problem.weights == 0].any()  # Absent weights stay absent.

        direction = rng.normal(size=len(gradient)) * (problem.weights != 0)
        above, below = (
            sum(
                log_sum(
                    all_paths(problem, *ends, masks, problem.weights + step * direction).values()
                )
                for ends in problem.sequences
            )
            for step in (1e-5, -1e-5)
        )
        assert gradient @ direction == pytest.approx(-2 * (above - below) / 2e-5, abs=1e-4 * scale)
        checked += 1
    assert checked > len(seeds(device, scale))


def expected_direction(problem, direction, weights):
    """Compute the direction's expected value under `weights` by enumeration.

    The path scores inside the direction always use the problem's own weights.
    """
    total = 0.0
    for first, last in problem.sequences:
        path_scores = all_paths(problem, first, last)
        for path, p in probabilities(all_paths(problem, first, last, None, weights)).items():
            value = (
                direction.score_weight * path_scores[path]
                + direction.nodes[range(first, last), list(path)].sum()
            )
            steps = zip(direction.pair_ids[first + 1 : last], path, path[1:], strict=False)
            total += p * (value + sum(direction.pairs[step] for step in steps))
    return total


@pytest.mark.parametrize("scale", [1, 60])
def test_covariance_is_the_gradient_of_an_expectation(device, scale):
    rng, checked = np.random.default_rng(0), 0
    for seed in seeds(device, scale):
        problem = random_problem(seed, scale)
        n_tokens, width = problem.batch.bounds[-1], problem.layout.moves.shape[1]
        nodes, pairs = (
            rng.normal(size=size).astype(np.float32)
            for size in ((n_tokens, width), (2, width, width))
        )
        direction = Direction(
            nodes, rng.integers(0, 2, n_tokens, np.int32), pairs, seed % 2 / scale
        )
        lattice = loaded(device, problem, learns=True)
        log_z, means = lattice.covary(direction).T
        if not np.isfinite(log_z).all():
            continue
        assert means.sum() == pytest.approx(
            expected_direction(problem, direction, problem.weights), abs=1e-4 * scale
        )
        gradient = device.place(np.zeros_like(problem.weights))
        lattice.gradient(gradient)
        along = rng.normal(size=len(problem.weights)) * (problem.weights != 0)
        above, below = (
            expected_direction(problem, direction, problem.weights + step * along)
            for step in (1e-5, -1e-5)
        )
        assert device.fetch(gradient) @ along == pytest.approx(
            (above - below) / 2e-5, abs=2e-4 * scale
        )
        checked += 1
    assert checked > len(seeds(device, scale)) / 2


def two_label_chain(device, length, stay, emission):
    """Return a chain where label 0 scores `emission`, and repeating a label scores `stay`."""
    nodes = Features(np.arange(length + 1), np.zeros(length, np.int32), NO_VALUES)
    layout = make_layout(dense_table(2, 2), dense_table(1, 2))
    weights = np.zeros(layout.size, np.float32)
    weights[[0, 3]] = stay
    weights[layout.nodes.offset] = emission
    lattice = device.lattice(Batch(np.array([0, length]), nodes), layout)
    lattice.load(device.place(weights))
    return lattice


@pytest.mark.parametrize("stay", [1.5, 200.0])
def test_a_million_tokens_match_the_transfer_matrix(device, stay):
    if is_interpreted(device):
        pytest.skip("it would take the interpreter hours")
    length, emission = 1_000_000, 0.25
    lattice = two_label_chain(device, length, stay, emission)
    marginals, log_z = lattice.marginals(None)
    half = np.exp([emission / 2, 0])
    values, vectors = np.linalg.eigh(np.exp(stay * (np.eye(2) - 1)) * np.outer(half, half))
    expected = (length - 1) * (np.log(values[-1]) + stay) + 2 * np.log(abs(half @ vectors[:, -1]))
    assert log_z[0] == pytest.approx(expected, rel=1e-7)
    np.testing.assert_allclose(marginals[length // 2, :2], vectors[:, -1] ** 2, atol=1e-6)
    np.testing.assert_allclose(marginals.sum(axis=1), 1, atol=1e-6)
    best = lattice.best_paths(None, 2)
    assert not best.labels[0].any()
    assert best.scores[0, 0] == pytest.approx((length - 1) * stay + length * emission)
    assert best.scores[0, 0] - best.scores[1, 0] == pytest.approx(stay + emission)


@pytest.mark.parametrize("scale", [1e10, 1e37])
def test_absurd_weights_stay_finite(device, scale):
    for seed in seeds(device, scale):
        problem = random_problem(seed, scale, forbid=False)
        lattice = loaded(device, problem)
        marginals, log_z = lattice.marginals(None)
        assert np.isfinite(log_z).all()
        np.testing.assert_allclose(marginals.sum(axis=1), 1, atol=1e-5)
        assert np.isfinite(lattice.best_paths(None, 1).scores).all()
