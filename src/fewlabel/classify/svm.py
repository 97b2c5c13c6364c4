"""Trains one-against-all linear SVMs, for all classes in the same passes over the texts.

The method is LIBLINEAR's dual coordinate descent for the squared hinge loss (Hsieh et al., 2008),
with a feature's weights for all classes in one SIMD vector. A text's vector has an IDF-like scale
for each of its features, normalised to length 1, followed by its dense features.
docs/benchmarks.md compares it with scikit-learn's `LinearSVC`.
"""

from typing import NamedTuple

import numpy as np

from fewlabel.runtime.arrays import F32, I32, I64, LANES, aligned_zeros, padded
from fewlabel.runtime.jit import float32, inline, kernel
from fewlabel.runtime.simd import Vector, absolute, load, maximum, splat, store, total

_TOLERANCE = 0.02
_MAX_PASSES = 200


class Texts(NamedTuple):
    """Text s has the distinct features `rows[starts[s]:starts[s + 1]]`."""

    starts: I64
    rows: I32
    dense: F32  # [texts, 1 or more]: a constant for the bias, then any encoder's vector.


class Linear(NamedTuple):
    """A linear model over scaled features."""

    scales: F32  # Each feature's value before normalising; 0 leaves the feature out.
    weights: F32  # [features + dense, classes padded to the SIMD width]


@inline
def _inverse_norm(texts: Texts, scales: F32, s: int) -> float:
    square = float32(1e-12)
    for row in texts.rows[texts.starts[s] : texts.starts[s + 1]]:
        square += scales[row] * scales[row]
    return float32(1) / np.sqrt(square)


@inline
def _score(texts: Texts, model: Linear, s: int, norm: float, block: int) -> Vector:
    score = splat(0)
    for row in texts.rows[texts.starts[s] : texts.starts[s + 1]]:
        score += splat(model.scales[row]) * load(model.weights, row, block)
    score = score * splat(norm)
    for k in range(texts.dense.shape[1]):
        score += splat(texts.dense[s, k]) * load(model.weights, len(model.scales) + k, block)
    return score


@kernel
def _scores(texts: Texts, model: Linear, which: I64, out: F32) -> None:
    for k in range(len(which)):
        norm = _inverse_norm(texts, model.scales, which[k])
        for block in range(0, out.shape[1], LANES):
            store(out, k, block, _score(texts, model, which[k], norm, block))


@inline
def _add(weights: F32, row: int, block: int, step: Vector) -> None:
    store(weights, row, block, load(weights, row, block) + step)


@inline
def _add_text(texts: Texts, model: Linear, s: int, norm: float, block: int, step: Vector) -> None:
    """Add text s's vector, times `step`, to the weights of one block of classes."""
    for row in texts.rows[texts.starts[s] : texts.starts[s + 1]]:
        _add(model.weights, row, block, step * splat(norm * model.scales[row]))
    for d in range(texts.dense.shape[1]):
        _add(model.weights, len(model.scales) + d, block, step * splat(texts.dense[s, d]))


@kernel
def _add_texts(texts: Texts, model: Linear, which: I64, coefficients: F32) -> None:
    for k in range(len(which)):
        norm = _inverse_norm(texts, model.scales, which[k])
        for block in range(0, coefficients.shape[1], LANES):
            _add_text(texts, model, which[k], norm, block, load(coefficients, k, block))


@kernel
def _run_pass(
    texts: Texts, model: Linear, which: I64, order: I64, signs: F32, costs: F32, duals: F32
) -> float:
    """Update each text's dual variables once, in `order`, and return their total change."""
    moved = 0.0
    for k in order:
        s, slack = which[k], float32(0.5) / costs[k]
        norm, curvature = _inverse_norm(texts, model.scales, s), float32(1) + slack
        for value in texts.dense[s]:
            curvature += value * value
        for block in range(0, duals.shape[1], LANES):
            sign, old = load(signs, k, block), load(duals, k, block)
            slope = sign * (_score(texts, model, s, norm, block) - sign) + splat(slack) * old
            new = maximum(old - slope / splat(curvature), splat(0))
            change = total(absolute(new - old))
            if change > 0:
                store(duals, k, block, new)
                moved += change
                _add_text(texts, model, s, norm, block, (new - old) * sign)
    return moved


def train_svm(
    texts: Texts,
    scales: F32,
    which: I64,
    classes: I64,
    n_classes: int,
    costs: F32,
    seed: int,
    tolerance: float = _TOLERANCE,
    dual_coefficients: F32 | None = None,
) -> Linear:
    """Train on the texts numbered `which`. `classes` and `costs` give each one's class and C.

    For a warm start, pass `dual_coefficients` [which, padded classes]: the signed dual variables of
    an earlier fit, with zeros for new texts. They are overwritten with those of this fit.
    """
    width, rng = padded(n_classes), np.random.default_rng(seed)
    model = Linear(scales, aligned_zeros(len(scales) + texts.dense.shape[1], width))
    signs, duals = np.zeros((2, len(which), width), np.float32)
    signs[:, :n_classes] = -1
    signs[np.arange(len(which)), classes] = 1
    if dual_coefficients is not None:
        np.maximum(dual_coefficients * signs, 0, out=duals)  # A text's class may have changed.
        _add_texts(texts, model, which, duals * signs)
    for _ in range(_MAX_PASSES):
        if (
            _run_pass(texts, model, which, rng.permutation(len(which)), signs, costs, duals)
            <= tolerance * duals.sum()
        ):
            break
    if dual_coefficients is not None:
        dual_coefficients[:] = duals * signs
    return model


def scores_of(texts: Texts, model: Linear, which: I64) -> F32:
    """Return a row of class scores, padded to the SIMD width, for each of the texts `which`."""
    out = np.empty((len(which), model.weights.shape[1]), np.float32)
    _scores(texts, model, which, out)
    return out
