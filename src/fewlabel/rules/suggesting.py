"""Suggests rules from labelled data, from raw text, and from a model's uncertain words."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import entr
lazy from sklearn.decomposition import LatentDirichletAllocation

from fewlabel.runtime.arrays import F32, F64, I32, owners
from fewlabel.text.folding import fold_all
from fewlabel.text.schemes import Scheme, Tags, alternatives
from fewlabel.text.tokens import Column, Corpus, Tokens

UNDECIDED = "TYPE"
_MIN_COUNT = 3
_MIN_SHARE = 0.7
_GROUP_WORDS = 10


class Suggestion(NamedTuple):
    rule: str
    reason: str
    decided: bool = True  # False if a person must still choose or confirm the rule's type.


def _quoted(word: str) -> str:
    return word if word.isalnum() else '"' + word.replace('"', '""') + '"'


def _words(tokens: Tokens) -> Column:
    column = tokens.columns[0]
    forms = Column.of(list(map(str.lower, fold_all(column.values))))
    return Column(forms.ids[column.ids], forms.values)


def _candidates(tokens: Tokens) -> Iterator[tuple[str, Column, I32]]:
    """Yield each form of rule: a format string, the words that fill it, and the tokens labelled."""
    words, column = _words(tokens), tokens.columns[0]
    folded = Column(column.ids, fold_all(column.values))
    capital = np.array([text[:1].isupper() for text in folded.values])[column.ids]
    everywhere = np.arange(len(tokens), dtype=np.int32)
    follows = everywhere[~np.isin(everywhere, tokens.bounds)]
    yield "{}", words, everywhere
    yield "{}", folded.with_ids(folded.ids[capital]), everywhere[capital]
    yield (
        "{} [<Capital>+]",
        words.with_ids(words.ids[follows[capital[follows]] - 1]),
        follows[capital[follows]],
    )


def _sums(words: Column, by_type: F64) -> F64:
    """Sum the rows of `by_type`, one for each token, over the tokens of each word."""
    ones = np.ones(len(words.ids))
    return (
        sparse.csr_array((ones, (words.ids, np.arange(len(ones)))), (words.size, len(ones)))
        @ by_type
    )


def _entropy(counts: F64) -> F64:
    """Return the entropy of each row of counts, multiplied by the row's total."""
    totals = counts.sum(axis=-1, keepdims=True)
    return (entr(counts / np.maximum(totals, 1e-12)) * totals).sum(axis=-1)


def from_labels(corpus: Corpus, scheme: Scheme, count: int) -> list[Suggestion]:
    """Suggest for each type the precise patterns that have the most information gain."""
    tags, labels = scheme.tags(corpus.labels.values), corpus.labels
    names = ["not", *tags.type_names]
    known = np.array([alternatives(cell) == [cell] for cell in labels.values])
    by_type = (
        np.eye(len(names))[tags.types[labels.ids] + 1]
        * (known | (not scheme.has_spans))[labels.ids, None]
    )
    overall, ranked = by_type.sum(axis=0), []
    for pattern, words, places in _candidates(corpus.tokens):
        counts = _sums(words, by_type[places])
        gains = (_entropy(overall) - _entropy(counts) - _entropy(overall - counts)) / overall.sum()
        totals, shares = counts.sum(axis=1), (counts.max(axis=1) + 0.5) / (counts.sum(axis=1) + 1)
        for k in np.flatnonzero((totals >= _MIN_COUNT) & (shares >= _MIN_SHARE)).tolist():
            kind = int(counts[k].argmax())
            if kind or pattern == "{}":
                ranked.append(
                    (-gains[k], kind, pattern, words.values[k], shares[k], int(totals[k]))
                )
    suggestions: dict[int, dict[tuple[str, str], Suggestion]] = {
        kind: {} for kind in (*range(1, len(names)), 0)
    }
    for gain, kind, pattern, word, share, total in sorted(ranked):
        if len(suggestions[kind]) < count and word.strip():
            strength = "" if share >= 0.9 else f" {int(share * 20) * 5}%"
            rule = f"{names[kind]}{strength}: {pattern.format(_quoted(word))}"
            suggestions[kind].setdefault(
                (pattern, word.lower()), Suggestion(rule, f"{total:,} hits, gain {-gain:.4f}")
            )
    return [each for of_type in suggestions.values() for each in of_type.values()]


def from_doubts(marginals: F32, tags: Tags, tokens: Tokens, count: int) -> list[Suggestion]:
    """Suggest the words whose types the model is least certain of, over all their occurrences."""
    names = ["not", *tags.type_names]
    by_type = marginals[:, : len(tags.types)] @ np.eye(len(names))[tags.types + 1]
    words = _words(tokens)
    entropies = np.bincount(words.ids, entr(by_type).sum(axis=1), words.size)
    sums = _sums(words, by_type)
    # Weight by the mean entropy too, or the commonest words would always win.
    entropies *= np.sqrt(entropies / np.maximum(1, words.counts()))
    return [
        Suggestion(
            f"{names[sums[k].argmax()]}: {_quoted(words.values[k])}",
            f"{sums[k].sum():,.0f} hits; the model's guess, at {sums[k].max() / sums[k].sum():.0%}",
            False,
        )
        for k in np.argsort(-entropies, kind="stable")[:count].tolist()
        if entropies[k] > 0
    ]


def _group(words: list[str], reason: str) -> Suggestion:
    return Suggestion(
        f"{UNDECIDED}: {', '.join(map(_quoted, words[:_GROUP_WORDS]))}", reason, False
    )


def from_clusters(clusters: Sequence[str], count: int) -> list[Suggestion]:
    """Suggest groups of words from the same cluster, with groups of capitalised words first."""
    members: dict[str, list[str]] = {}
    for entry in clusters:
        word, _, numbers = entry.partition("\t")
        if word.isalpha():
            members.setdefault(numbers.split()[2], []).append(word)
    groups = [words[:_GROUP_WORDS] for words in members.values() if len(words) > 2]
    groups.sort(key=lambda words: -sum(word[0].isupper() for word in words))
    return [_group(words, "used alike") for words in groups[:count]]


def from_topics(tokens: Tokens, count: int, seed: int) -> list[Suggestion]:
    """Suggest the most distinctive words of each LDA topic. Each sequence is one document."""

    words = _words(tokens)
    kept = np.flatnonzero(
        (words.counts() >= _MIN_COUNT) & [word.isalpha() for word in words.values]
    )
    if len(kept) < 2 * _GROUP_WORDS:
        return []
    bags = sparse.csr_array(
        (np.ones(len(tokens)), (owners(tokens.bounds), words.ids)),
        (len(tokens.bounds) - 1, words.size),
    )[:, kept]
    topics = LatentDirichletAllocation(count, max_iter=5, random_state=seed).fit(bags).components_
    marked = topics * np.log(topics / topics.mean(axis=0))
    return [
        _group([words.values[k] for k in kept[np.argsort(-row)[:_GROUP_WORDS]]], "a topic")
        for row in marked
    ]
