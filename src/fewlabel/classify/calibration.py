"""Turns a classifier's scores into probabilities, by a softmax with a fitted temperature."""

import numpy as np

from fewlabel.runtime.arrays import F32, F64, I64

USUAL_SHARPNESS = 3.5  # The default factor on scores before the softmax: an inverse temperature.
_BALANCING_STEPS = 40


def softmax(scores: F32 | F64) -> F32:
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return (powers / powers.sum(axis=1, keepdims=True)).astype(np.float32)


def best_sharpness(scores: F32, classes: I64) -> float:
    """Return the factor on held-out scores that best predicts their true classes.

    A prior keeps the factor near the default when there are few scores.
    """

    def loss(sharpness: float) -> float:
        right = softmax(sharpness * scores)[np.arange(len(classes)), classes]
        return float(-np.log(right + 1e-6).sum() + 4 * np.log(sharpness / USUAL_SHARPNESS) ** 2)

    return min(np.geomspace(0.3, 12, 30).tolist(), key=loss)


def balanced(scores: F32, shares: F64, sharpness: float) -> F32:
    """Return probabilities, with each class's score shifted until the classes have `shares`."""
    powers, factors = softmax(sharpness * scores) + np.float32(1e-12), np.ones(len(shares))
    for _ in range(_BALANCING_STEPS):
        factors = shares / ((1 / (powers @ factors)) @ powers / len(powers))
        factors /= factors.max()
    return softmax(np.log(powers * factors + 1e-30))
