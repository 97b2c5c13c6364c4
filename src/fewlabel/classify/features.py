"""Turns texts into a classifier's features: words, characters, rule matches and encoder vectors."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewlabel.classify import keys as kinds
from fewlabel.classify.svm import Texts
from fewlabel.classify.words import Words, cut_words
from fewlabel.features.encoder import TextEncoder
from fewlabel.rules.matching import Matcher
from fewlabel.rules.syntax import Rule, parse_rules
from fewlabel.runtime.arrays import F32, I32, I64, U64, owners
from fewlabel.runtime.errors import quote
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.jit import kernel
from fewlabel.text.hash_table import find_rows, hash_table, number_keys
from fewlabel.text.tokeniser import Tokeniser
from fewlabel.text.tokens import Column, Tokens

_COMMON_SHARE, _LEAST_COMMON = 0.03, 3
_BIAS = 0.5


@kernel
def _keep_distinct(starts: I64, rows: I32, last_seen: I32) -> int:
    """Drop each text's repeated and negative rows in place, and return how many are left."""
    kept = low = 0
    for s in range(len(starts) - 1):
        high = starts[s + 1]
        for k in range(low, high):
            row = rows[k]
            if row >= 0 and last_seen[row] != s + 1:
                rows[kept], last_seen[row] = row, s + 1
                kept += 1
        low, starts[s + 1] = high, kept
    return kept


def _common_words(words: Words) -> U64:
    """Return the keys of the words that occur in many of the texts."""
    keys, numbers = np.unique(kinds.word_keys(words), return_inverse=True)
    pairs = np.unique(owners(words.bounds).astype(np.int64) * len(keys) + numbers[words.ids])
    counts = np.bincount(pairs % max(1, len(keys)), minlength=len(keys))
    return keys[counts > max(_COMMON_SHARE * (len(words.bounds) - 1), _LEAST_COMMON)]


def as_tokens(texts: Sequence[str]) -> Tokens:
    """Return the texts as sequences of one token each."""
    return Tokens(np.arange(len(texts) + 1), [Column.of(texts)], lambda k: f"text {k}")


def rule_hits(matcher: Matcher, texts: Sequence[str]) -> tuple[I64, I64]:
    """Return the text number and the rule number of each distinct match, sorted by text."""
    segments = Tokeniser(split="documents").segment(texts)
    if not len(segments):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    matches = matcher.find(segments.column(), segments.bounds)
    text_numbers = segments.documents.searchsorted(matches.firsts, side="right") - 1
    return np.divmod(
        np.unique(text_numbers * len(matcher.rules) + matches.rules), len(matcher.rules)
    )


@dataclass(frozen=True)
class Featuriser:
    """The features that a classifier knows. Calling it returns the features of new texts."""

    keys: U64  # The hash of each feature, in the order of the weights' rows.
    common: U64  # The hashes of the common words.
    rule_lines: Sequence[str] = ()
    encoder: TextEncoder | None = None

    @functools.cached_property
    def rules(self) -> list[Rule]:
        return parse_rules((quote(line), line) for line in self.rule_lines)

    @functools.cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.rules)

    @functools.cached_property
    def rule_keys(self) -> U64:
        return np.arange(len(self.rules), dtype=np.uint64) << np.uint64(4) | np.uint64(kinds.RULE)

    @functools.cached_property
    def slots(self) -> U64:
        return hash_table(self.keys, len(self.keys))

    @property
    def kinds(self) -> I64:
        return (self.keys & kinds.KIND_BITS).astype(np.int64)

    def _keys(self, texts: Sequence[str], words: Words) -> tuple[I64, U64]:
        starts, keys = kinds.text_keys(words, self.common)
        if not self.rules:
            return starts, keys
        hit_texts, rules = rule_hits(self.matcher, texts)
        return starts + hit_texts.searchsorted(np.arange(len(starts))), np.insert(
            keys, starts[hit_texts], self.rule_keys[rules]
        )

    def _texts(self, starts: I64, rows: I32, vectors: F32 | None) -> Texts:
        kept = _keep_distinct(starts, rows, np.zeros(len(self.keys), np.int32))
        bias = np.full((len(starts) - 1, 1), _BIAS, np.float32)
        return Texts(starts, rows[:kept], bias if vectors is None else np.hstack((bias, vectors)))

    @classmethod
    def learn(
        cls, texts: Sequence[str], rule_lines: Sequence[str] = (), encoder: PathLike | None = None
    ) -> tuple[Featuriser, Texts]:
        """Return a featuriser with all features of these texts, and the texts' features."""
        words = cut_words(texts)
        fitted, vectors = (
            TextEncoder.fit(str(encoder), as_tokens(texts)) if encoder else (None, None)
        )
        blank = cls(np.empty(0, np.uint64), _common_words(words), rule_lines, fitted)
        starts, keys = blank._keys(texts, words)
        distinct, rows = number_keys(np.concatenate((blank.rule_keys, keys)))
        learned = replace(blank, keys=distinct)
        return learned, learned._texts(starts, rows[len(blank.rules) :], vectors)

    def __call__(self, texts: Sequence[str]) -> Texts:
        starts, keys = self._keys(texts, cut_words(texts))
        rows = np.empty(len(keys), np.int32)
        find_rows(self.slots, keys, rows)
        return self._texts(
            starts, rows, self.encoder.features(as_tokens(texts)) if self.encoder else None
        )
