"""Learns word clusters from raw text: words that occur in similar contexts share a cluster."""

from collections.abc import Sequence

import numpy as np
lazy from scipy import sparse
lazy from sklearn.cluster import KMeans
lazy from sklearn.utils.extmath import randomized_svd
lazy from threadpoolctl import threadpool_limits

from fewlabel.features.transforms import PLAIN_TRANSFORMS
from fewlabel.runtime.arrays import F32, F64, I32, I64, owners
from fewlabel.text.tokens import Column

SIZES = (16, 64, 256)
_DIMENSIONS = 64
_CONTEXTS = 3000
_MAX_WORDS = 100_000
WORD_FORM = "fold|digits"  # The transforms that give a word as the clusters list it.


def _vectors(ids: I32, sequence: I32, size: int, seed: int) -> F32:
    """Return word vectors: an SVD of positive PMI with the common words up to two places away."""

    contexts, blocks = min(size, _CONTEXTS), []
    for step in (1, 2):
        together = sequence[:-step] == sequence[step:]
        for words, near in ((ids[:-step], ids[step:]), (ids[step:], ids[:-step])):
            kept = together & (words < size) & (near < contexts)
            ones = np.ones(kept.sum(), np.float32)
            blocks.append(sparse.csr_array((ones, (words[kept], near[kept])), (size, contexts)))
    counts = sparse.hstack(blocks).tocoo()
    smoothed = counts.sum(axis=0) ** 0.75
    expected = counts.sum(axis=1)[counts.row] * smoothed[counts.col] / max(1, smoothed.sum())
    counts.data = np.maximum(np.log(counts.data / expected), 0).astype(np.float32)
    left, values, _ = randomized_svd(
        counts.tocsr(), min(_DIMENSIONS, size), n_iter=3, random_state=seed
    )
    vectors = left * np.sqrt(values)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


def inner_counts(ids: I32, bounds: I64, size: int) -> I64:
    """Count each word's occurrences, except at the start of a sequence."""
    inner = np.ones(len(ids) + 1, np.bool_)
    inner[bounds] = False
    return np.bincount(ids[inner[:-1]], minlength=size)


def capital_shares(texts: Sequence[str], counts: I64 | F64) -> F64:
    """Return the share of each word's `counts`, over all its letter cases, that is capitalised.

    The share is NaN for a word with no count.
    """
    lowered = Column.of([text.lower() for text in texts])
    capitals = counts * np.array([text[:1].isupper() for text in texts])
    with np.errstate(invalid="ignore"):
        return (np.bincount(lowered.ids, capitals) / np.bincount(lowered.ids, counts))[lowered.ids]


def learn_clusters(words: Column, bounds: I64, seed: int) -> list[str]:
    """Cluster the words that occur more than once, and return a line for each.

    A line has the word, a tab, its cluster at each of `SIZES`, and a bin for how often it is
    capitalised.
    """

    forms = Column.of(PLAIN_TRANSFORMS["digits"](PLAIN_TRANSFORMS["fold"](words.values)))
    ids = forms.ids[words.ids]
    counts = np.bincount(ids, minlength=forms.size)
    order = np.argsort(-counts, kind="stable")
    size = min(int((counts > 1).sum()), _MAX_WORDS)
    if size < 2 * SIZES[0]:
        return []
    columns = []
    with threadpool_limits(1):  # Threads would change the sums' order, and so the clusters.
        vectors = _vectors(np.argsort(order).astype(np.int32)[ids], owners(bounds), size, seed)
        distinct = len(np.unique(vectors.round(3), axis=0))
        for clusters in SIZES:
            means = KMeans(
                max(1, min(clusters, distinct // 3)), n_init=1, max_iter=25, random_state=seed
            )
            columns.append(means.fit_predict(vectors, sample_weight=np.log(counts[order[:size]])))
    shares = capital_shares(forms.values, inner_counts(ids, bounds, forms.size))[order[:size]]
    columns.append(np.where(np.isnan(shares), 9, np.digitize(shares, (0.02, 0.1, 0.3, 0.6, 0.9))))
    rows = np.transpose(columns).tolist()
    return [
        f"{forms.values[k]}\t{' '.join(map(str, row))}"
        for k, row in zip(order.tolist(), rows, strict=False)
    ]


def template_lines(name: str) -> list[str]:
    """Return the template lines that make features of the clusters in the word list `name`."""

    def at(row: int, field: int) -> str:
        return f"%x[{row},0|{WORD_FORM}|map:{name}|word:{field}]"

    lines = [f"Uk{field}{row:+}:{at(row, field)}" for field in (1, 2, 3) for row in (-1, 0, 1)]
    lines += [f"Uk2{row:+}:{at(row, 2)}" for row in (-2, 2)]
    lines += [f"Ukk-1:{at(-1, 1)}/{at(0, 1)}", f"Ukk+1:{at(0, 1)}/{at(1, 1)}"]
    return [*lines, f"Ucapitals:{at(0, 4)}/%x[0,0|fold|shape]/%x[-1,0|fold|shape]"]
