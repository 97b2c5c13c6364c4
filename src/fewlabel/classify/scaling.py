"""Weights a classifier's features by their kind, their rarity, and how well they predict."""

import numpy as np

from fewlabel.classify import keys as kinds
from fewlabel.classify.svm import Texts
from fewlabel.runtime.arrays import F32, I64
from fewlabel.runtime.jit import float32, kernel

WEIGHTS = {
    kinds.WORD: 0.8,
    kinds.STEM: 0.8,
    kinds.HEAD: 0.8,
    kinds.PAIR: 0.7,
    kinds.EDGE: 0.7,
    kinds.SHAPED: 0.6,
    kinds.FRAME: 0.7,
    kinds.HAN_1: 1.2,
    kinds.HAN_2: 0.8,
    kinds.HAN_3: 0.4,
    kinds.HAN_GAP: 0.7,
    kinds.LETTERS: 0.45,
    kinds.RULE: 1.0,
}
# Three views of a text, each with the rules: its words, its phrasing and its characters.
VIEWS = (
    (kinds.WORD, kinds.STEM, kinds.HEAD, kinds.RULE),
    (kinds.PAIR, kinds.EDGE, kinds.SHAPED, kinds.FRAME, kinds.RULE),
    (kinds.HAN_1, kinds.HAN_2, kinds.HAN_3, kinds.HAN_GAP, kinds.LETTERS, kinds.RULE),
)
_SMOOTHING, _FLOOR = 1.0, 0.1


def plain_scales(texts: Texts, feature_kinds: I64) -> F32:
    """Return each feature's scale before any label is seen: its kind's weight times its IDF."""
    counts = np.maximum(1, np.bincount(texts.rows, minlength=len(feature_kinds)))
    weights = np.array([WEIGHTS[kind] for kind in sorted(WEIGHTS)])[feature_kinds]
    return (weights * np.log1p((len(texts.starts) - 1) / counts)).astype(np.float32)


@kernel
def _divergences(
    texts: Texts, which: I64, beliefs: F32, shares: F32, counts: F32, out: F32
) -> None:
    for k in range(len(which)):
        for row in texts.rows[texts.starts[which[k]] : texts.starts[which[k] + 1]]:
            for j in range(len(shares)):
                counts[row, j] += beliefs[k, j]
    for row in range(len(out)):
        mass = divergence = float32(0)
        for j in range(len(shares)):
            mass += counts[row, j]
        for j in range(len(shares) if mass > 0 else 0):
            share = (counts[row, j] + float32(_SMOOTHING) * shares[j]) / (
                mass + float32(_SMOOTHING)
            )
            divergence += share * np.log(share / shares[j])
        out[row] = divergence


def uninformed_scales(scales: F32) -> F32:
    """Return the scales that `informed_scales` gives to features that none of its texts has."""
    return scales * np.sqrt(np.float32(_FLOOR))


def informed_scales(texts: Texts, scales: F32, which: I64, beliefs: F32) -> F32:
    """Return the scales, raised for the features that tell most about the class.

    The factor is sqrt(0.1 + KL), where KL is the divergence of the classes of the texts that have
    the feature from those of all texts. `beliefs` has class probabilities for the texts `which`.
    """
    shares = (beliefs.mean(axis=0) + 1e-6).astype(np.float32)
    counts, divergences = np.zeros((len(scales), len(shares)), np.float32), np.empty_like(scales)
    _divergences(
        texts, which, np.ascontiguousarray(beliefs, np.float32), shares, counts, divergences
    )
    return scales * np.sqrt(np.float32(_FLOOR) + np.maximum(divergences, 0))
