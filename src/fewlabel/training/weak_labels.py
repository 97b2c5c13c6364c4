"""Weak labels for an unlabelled corpus, from the rules that claim to be at least 90% right.

Matched tokens get the rule's label. Tokens with no capital and no link to a match get O, and the
rest stay unknown.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewlabel.crf.constraints import masks_of_sets
from fewlabel.crf.parameters import Parameters
from fewlabel.features.clusters import capital_shares, inner_counts
from fewlabel.lattice.layout import put_cells
from fewlabel.lattice.types import Masks
from fewlabel.rules.hits import AFTER, hits_after, position_sets, token_hits
from fewlabel.rules.matching import Matches
from fewlabel.rules.syntax import NOTHING, Rule
from fewlabel.runtime.arrays import F32, F64, Flags, aligned_zeros
from fewlabel.text.folding import fold_all
from fewlabel.text.schemes import BEGIN, SINGLE
from fewlabel.text.tokens import Column, Tokens

_RUN_ON = 3  # How many tokens an entity may extend beyond a match that gives no bounds.
_JOINING, _FIELD_JOINING = 2.0, 5.0


def _within(flags: Flags, before: int, after: int) -> Flags:
    near = flags.copy()
    for step in range(1, after + 1):
        near[step:] |= flags[:-step]
    for step in range(1, before + 1):
        near[:-step] |= flags[step:]
    return near


class WordStats(NamedTuple):
    """How a text uses each of its distinct words."""

    is_lowercase: Flags  # Whether it nearly always is, when it does not open a sentence.
    is_often_inside: Flags  # Whether it is often inside an entity that a rule matches.


def word_counts(tokens: Tokens, matches: Matches, rules: Sequence[Rule]) -> F64:
    """Return each word's uses inside a sentence, inside a match, and in all, as [words, 3].

    The counts of the parts of a text add up to those of the whole.
    """
    column, hits, inside = tokens.columns[0], token_hits(matches), np.zeros(len(tokens), np.bool_)
    inside[hits.tokens] = np.array([rule.label != NOTHING for rule in rules])[hits.rules]
    inner = inner_counts(column.ids, tokens.bounds, column.size)
    return np.stack((inner, np.bincount(column.ids, inside, column.size), column.counts()), axis=1)


def word_stats(words: Sequence[str], counts: F64) -> WordStats:
    inner, inside, total = counts.T
    return WordStats(capital_shares(fold_all(words), inner) < 0.1, inside > 0.3 * total)


def presumed_outside(
    tokens: Tokens, matches: Matches, rules: Sequence[Rule], stats: WordStats | None = None
) -> Flags:
    """Return the tokens that no rule matches, and that show no sign of being in an entity.

    The signs are a capital that the sentence's start does not explain, being a word that rules
    often find in entities, and standing just after such a token or beside a match with no bounds.
    """
    column, bounds = tokens.columns[0], tokens.bounds
    texts, hits = fold_all(column.values), token_hits(matches)
    is_entity = np.array([rule.label != NOTHING for rule in rules])
    stats = stats or word_stats(column.values, word_counts(tokens, matches, rules))
    matched, unbounded = np.zeros((2, len(tokens)), np.bool_)
    matched[hits.tokens] = True
    unbounded[hits.tokens] = is_entity[hits.rules] & np.repeat(
        ~matches.exact, matches.ends - matches.firsts
    )
    capital = np.array([text[:1].isupper() for text in texts])[column.ids]
    opening = bounds[:-1][np.diff(bounds) > 0]
    explained = stats.is_lowercase[column.ids[opening]] & ~np.append(capital, False)[opening + 1]
    capital[opening[explained]] = False
    doubtful = (capital | stats.is_often_inside[column.ids]) & ~matched
    return ~(
        matched
        | doubtful
        | _within(capital & ~matched, 0, 1)
        | _within(unbounded, _RUN_ON, _RUN_ON)
    )


def firm_matches(matches: Matches, rules: Sequence[Rule]) -> Matches:
    return matches.where(np.array([rule.is_firm for rule in rules], np.bool_)[matches.rules])


def weak_masks(
    model: Parameters,
    tokens: Tokens,
    matches: Matches,
    rules: Sequence[Rule],
    stats: WordStats | None = None,
) -> Masks:
    """Return masks that give matched tokens their labels, and ordinary tokens the label O.

    `matches` must be those of the firm rules, which never overlap.
    """
    kinds = Column.of([NOTHING, *(rule.label for rule in rules)])
    tables = np.concatenate(
        [position_sets(model.scheme, model.labels, kind) for kind in kinds.values]
    )
    ids = np.full(len(tokens), AFTER, np.int32)  # This set allows every label.

    def apply(hits: tuple[np.ndarray, ...]) -> None:
        ids[hits[1]] = kinds.ids[1:][hits[0]] * (AFTER + 1) + hits[2]

    apply(hits_after(matches, tokens.bounds))
    if tables[0].any():
        ids[presumed_outside(tokens, matches, rules, stats)] = 0
    apply(token_hits(matches))
    everything = frozenset(range(len(model.labels)))
    sets = [frozenset(np.flatnonzero(flags).tolist()) or everything for flags in tables]
    return masks_of_sets(Column(ids, sets), sets, len(model.labels))


def span_prior(model: Parameters) -> F32:
    """Return weights that prefer one span to two adjacent ones, if nothing else tells B from I."""
    weights = aligned_zeros(model.layout.size)
    roles, types, _ = model.scheme.tags(model.labels)
    same = (types[:, None] == types) & (types >= 0)
    if model.scheme.has_spans:
        # With no O, any type can start a span, and together they would outweigh continuing one.
        costs = _JOINING * same if (types < 0).any() else np.full(same.shape, _FIELD_JOINING)
        put_cells(
            model.layout.edges,
            weights,
            np.arange(same.size),
            (-costs * np.isin(roles, (BEGIN, SINGLE))).ravel().astype(np.float32),
        )
    return weights
