"""The strategy `auto`: ask about uncertain tokens that are typical, and unlike each other.

A token's doubt is 1 less the margin between its two likeliest labels. Its worth is its doubt times
the sum, over its features f, of D_f / (1 + n_f)^2. D_f is the doubt of all the candidates with that
feature, and n_f the number of known or chosen tokens with it. That is how far its label would cut
the variance of the scores in doubt, were the weights independent. Choosing a token raises n_f, so
each choice passes over those like the earlier ones.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from fewlabel.active.questions import STRETCH, WORD, WORD_USES, LoopState, Question, has_two_labels
from fewlabel.lattice.types import Features
from fewlabel.runtime.arrays import F32, F64, I64, cut_evenly
from fewlabel.runtime.jit import float32, kernel
from fewlabel.runtime.threads import run_shards

_CHUNK_TOKENS = 1 << 15
_MOST_CHUNKS = 40  # In a larger pool, each round looks at a sample of the chunks.
_CANDIDATES, _LEAST_CANDIDATES = 20, 3000  # For each token to be chosen, and in all.
_APART = 2  # Tokens this near a chosen one are left out, since its answer says much about them.
_WORD_DOUBT = 8.0  # The total doubt over its uses from which a word is asked about as a word.
_STRETCHES_A_WORD = 40


@kernel
def _doubt_of(marginals: F32, out: F32) -> None:
    """Write each token's doubt: 1 less the margin between its two likeliest labels."""
    for t in range(len(out)):
        best = second = float32(0)
        for j in range(marginals.shape[1]):
            best, second = max(best, marginals[t, j]), max(second, min(best, marginals[t, j]))
        out[t] = max(float32(1) - best + second, float32(1e-7))


@kernel
def _add_to_features(features: Features, tokens: I64, amounts: F32, out: F32) -> None:
    for k in range(len(tokens)):
        for at in range(features.starts[tokens[k]], features.starts[tokens[k] + 1]):
            value = features.values[at] if len(features.values) else float32(1)
            out[features.rows[at]] += amounts[k] * value * value


@kernel
def _worth(features: Features, tokens: I64, doubt: F32, masses: F32, counts: F32, out: F64) -> None:
    for k in range(len(tokens)):
        total = 0.0
        for at in range(features.starts[tokens[k]], features.starts[tokens[k] + 1]):
            row = features.rows[at]
            value = features.values[at] if len(features.values) else float32(1)
            total += masses[row] * (value / (1 + counts[row])) ** 2
        out[k] = doubt[tokens[k]] * total


def _name_likeness(state: LoopState) -> F32:
    """Stand in for doubt until an entity is known, by preferring capitals inside a sentence."""
    words = state.pool.tokens.columns[0]
    likeness = [
        1 if text[:1].isupper() else 0.1 if text[:1].isalnum() else 0.001 for text in words.values
    ]
    doubt, openings = np.array(likeness, np.float32)[words.ids], state.pool.batch.bounds[:-1]
    doubt[openings] = np.minimum(doubt[openings], 0.1)
    return doubt * state.rng.uniform(0.5, 1, len(doubt)).astype(np.float32)


def _doubts(state: LoopState) -> F32:
    batch, ids = state.pool.batch, state.masks.ids
    if not state.pool.has_rules and not has_two_labels(ids, len(state.model.labels)):
        return _name_likeness(state)
    doubt = np.zeros(len(state.pool), np.float32)
    cuts = cut_evenly(batch.bounds, len(doubt) // _CHUNK_TOKENS)
    chunks = state.rng.permutation(len(cuts) - 1)[:_MOST_CHUNKS]

    def measure(k: int) -> None:
        low, high = cuts[chunks[k] : chunks[k] + 2]
        first, last = batch.bounds[low], batch.bounds[high]
        marginals, _ = state.model.lattice(batch.part(low, high)).marginals(
            state.masks.part(first, last)
        )
        _doubt_of(marginals, doubt[first:last])

    run_shards(measure, len(chunks), state.threads)
    return doubt


def _word_questions(state: LoopState, doubt: F32, most: int) -> Iterator[Question]:
    """Ask about the words whose uses hold the most doubt, if no answer has covered one yet."""
    words = state.pool.tokens.columns[0]
    masses = np.bincount(words.ids, doubt, words.size)
    masses[words.ids[state.known]] = masses[list(state.asked_words)] = 0
    for word in np.argsort(-masses)[:most].tolist():
        uses = np.flatnonzero((words.ids == word) & (doubt > 0))
        is_word = len(words.values[word]) > 1 and words.values[word].isalpha()
        if is_word and masses[word] >= max(_WORD_DOUBT, len(uses) / 10):
            shown = np.sort(state.rng.choice(uses, WORD_USES, replace=False)).tolist()
            yield Question(WORD, tuple(state.around(use, use + 1) for use in shown))


def doubtful_stretches(state: LoopState, budget: int) -> Iterator[Question]:
    features, doubt = state.pool.batch.nodes, _doubts(state)
    doubt[state.closed] = 0
    known = np.flatnonzero(state.known)
    has_words = state.model.scheme.has_spans or len(state.pool.tokens.bounds) <= len(doubt)
    if has_words:  # In a class project, each token is a whole text.
        due = (len(known) + budget) // _STRETCHES_A_WORD - len(state.asked_words)
        if due > 0 and len(known) >= _STRETCHES_A_WORD:
            yield from _word_questions(state, doubt, due)

    size = min(len(doubt), max(_CANDIDATES * budget, _LEAST_CANDIDATES))
    candidates = state.rng.permutation(np.argpartition(-doubt, size - 1)[:size])
    candidates = candidates[doubt[candidates] > 0]
    masses, counts = np.zeros((2, len(state.model.nodes)), np.float32)
    worths, one = np.empty(len(candidates)), np.ones(1, np.float32)
    _add_to_features(features, candidates, doubt[candidates], masses)
    _add_to_features(features, known, np.ones(len(known), np.float32), counts)
    _worth(features, candidates, doubt, masses, counts, worths)
    # Worth only falls, so a token that still leads once its own is brought up to date is the best.
    heap = sorted(zip((-worths).tolist(), range(len(candidates)), strict=True))
    taken, sequence_of = set[int](), state.pool.sequence_of
    while heap:
        _, k = heapq.heappop(heap)
        own, token = candidates[k : k + 1], int(candidates[k])
        if token in taken:
            continue
        _worth(features, own, doubt, masses, counts, worths)
        if heap and worths[0] < -heap[0][0]:
            heapq.heappush(heap, (-float(worths[0]), k))
            continue
        _add_to_features(features, own, one, counts)
        near = range(max(0, token - _APART), min(len(doubt), token + _APART + 1))
        taken.update(t for t in near if sequence_of[t] == sequence_of[token])
        yield Question(STRETCH, (state.around(token, token + 1),))
