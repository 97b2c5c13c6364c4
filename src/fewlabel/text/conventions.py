"""Infers tokeniser settings from tokenised training data, to split raw text the same way."""

import re
import unicodedata
from collections import Counter

import numpy as np

from fewlabel.text.tokeniser import Tokeniser
from fewlabel.text.tokens import Column

_INNER_MARK = re.compile(r"(?<=(\w))([^\w\s])(?=(\w))")
_LONGEST_WORD = 40
_MIN_EXAMPLES = 3


def _context(before: str, mark: str, after: str) -> str:
    """Describe a mark and its neighbours as in `Tokeniser.glue`, such as `0,0` or `a-a`."""
    return f"{'0' if before.isdigit() else 'a'}{mark}{'0' if after.isdigit() else 'a'}"


def _infer_glue(words: Column, texts: list[str]) -> list[str]:
    """Return the punctuation contexts that often occur inside tokens rather than between them."""
    inside: Counter[str] = Counter()
    for text in texts:
        if not text.isalnum():
            inside.update({_context(*match) for match in _INNER_MARK.findall(text)})
    common = {context for context, count in inside.items() if count >= _MIN_EXAMPLES}
    is_mark = np.array([any(text == context[1] for context in common) for text in texts], np.bool_)
    ids, between = words.ids, Counter[str]()
    for t in (np.flatnonzero(is_mark[ids[1:-1]]) + 1).tolist():
        before, after = texts[ids[t - 1]][-1:], texts[ids[t + 1]][:1]
        if before.isalnum() and after.isalnum():
            between[_context(before, texts[ids[t]], after)] += 1
    return sorted(context for context in common if 5 * inside[context] >= between[context])


def tokeniser_of_columns(words: Column) -> Tokeniser:
    """Return a tokeniser that would split raw text into the tokens of this column."""
    texts, counts = [str(word) for word in words.values], words.counts()
    composed = [unicodedata.normalize("NFC", text) for text in texts]
    changed = sum(a != b for a, b in zip(texts, composed, strict=True))
    composes = 2 * changed <= sum(not text.isascii() for text in texts)
    single = np.array([len(text) == 1 for text in composed])
    if counts[single].sum() > 0.995 * counts.sum() and any(
        c.isascii() and c.isalnum() for c in texts
    ):
        return Tokeniser("characters", composes=composes)
    tokeniser = Tokeniser(glue=_infer_glue(words, composed), composes=composes)
    pieces = np.diff(tokeniser.segment([text.replace("_", " ") for text in texts]).documents)
    joined = [
        texts[k]
        for k in np.argsort(-counts, kind="stable").tolist()
        if pieces[k] > 1 and len(texts[k]) <= _LONGEST_WORD
    ]
    return Tokeniser(glue=tokeniser.glue, words=joined, composes=composes)
