"""Computes the 64-bit keys (hashes) of a text's word and character features.

Model files hold these keys, so the way that they are made is part of the file format. The last four
bits of a key give the feature's kind. No kind depends on the language: a word is "common" if many
texts have it, and the first and last uncommon words often say what a text is about.
"""

from typing import NamedTuple

import numpy as np

from fewlabel.classify.words import HAN, Words
from fewlabel.features.transforms import PLAIN_TRANSFORMS
from fewlabel.runtime.arrays import I32, I64, U64, Flags, offsets
from fewlabel.runtime.jit import inline, int64, kernel
from fewlabel.text.strings import fingerprints, pack

WORD, STEM, HEAD, PAIR, EDGE, SHAPED, FRAME, HAN_1, HAN_2, HAN_3, HAN_GAP, LETTERS, RULE = range(13)
KIND_BITS = np.uint64(15)
_FORM, _STEM, _ENDING, _SHAPE = range(4)
_OPENING, _CLOSING = np.uint64(1), np.uint64(2)
_SPACE, _FIRST_HAN = 32, 0x2E80
_KEYS_PER_WORD, _KEYS_PER_TEXT = 13, 32  # Upper bounds, not counting character features.


class Forms(NamedTuple):
    """The forms of each distinct word: lower case, stem, ending, shape and code points."""

    keys: U64  # [words, 4]
    is_common: Flags
    starts: I64
    codes: I32


def _keys_of(texts: list[str]) -> U64:
    return fingerprints(pack(texts))[:, 0]


def word_keys(words: Words) -> U64:
    return _keys_of(PLAIN_TRANSFORMS["lower"](words.values))


def _forms(words: Words, common: U64) -> Forms:
    lowered = PLAIN_TRANSFORMS["lower"](words.values)
    endings = [word[-1:] if HAN.match(word[-1:]) else word[-3:] for word in lowered]
    shapes = [
        "XX" if len(word) > 1 and word.isupper() else shape[:1]
        for word, shape in zip(words.values, PLAIN_TRANSFORMS["shape"](words.values), strict=True)
    ]
    keys = np.stack(
        list(map(_keys_of, (lowered, [word[:4] for word in lowered], endings, shapes))), axis=1
    )
    codes = np.frombuffer(bytearray("".join(lowered).encode("utf-32-le", "replace")), np.int32)
    return Forms(keys, np.isin(keys[:, _FORM], common), offsets(list(map(len, lowered))), codes)


@inline
def make_key(kind: int, variant: int, a: np.uint64, b: np.uint64) -> np.uint64:
    key = (a + np.uint64(16 * variant + kind + 1)) * np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ key >> np.uint64(31) ^ b) * np.uint64(0xD6E8FEB86659FD93)
    return (key ^ key >> np.uint64(29)) & ~KIND_BITS | np.uint64(kind)


@inline
def _put(out: U64, at: int, kind: int, variant: int, a: np.uint64, b: np.uint64) -> int:
    """Write one key at `out[at]`, and return the next position."""
    out[at] = make_key(kind, variant, a, b)
    return at + 1


@inline
def _word_features(ids: I32, forms: Forms, out: U64, at: int) -> int:
    keys, size = forms.keys, len(ids)
    before = shape_before = _OPENING
    for t in range(size):
        word = keys[ids[t]]
        at = _put(out, at, int64(WORD), int64(0), word[_FORM], _OPENING)
        at = _put(out, at, int64(STEM), int64(0), word[_STEM], _OPENING)
        at = _put(out, at, int64(STEM), int64(1), word[_ENDING], _OPENING)
        at = _put(out, at, int64(PAIR), int64(0), before, word[_FORM])
        at = _put(out, at, int64(SHAPED), int64(0), before, word[_SHAPE])
        at = _put(out, at, int64(SHAPED), int64(1), shape_before, word[_FORM])
        for near in range(max(0, t - 2), min(size, t + 3) if forms.is_common[ids[t]] else 0):
            if near != t:
                at = _put(
                    out, at, int64(FRAME), int64(near > t), word[_FORM], keys[ids[near], _ENDING]
                )
        before, shape_before = word[_FORM], word[_SHAPE]
    for t in range(min(3, size)):
        at = _put(out, at, int64(EDGE), t, keys[ids[t], _FORM], _OPENING)
        at = _put(out, at, int64(EDGE), t, keys[ids[size - 1 - t], _FORM], _CLOSING)
    if size > 1:
        at = _put(out, at, int64(EDGE), int64(3), keys[ids[0], _FORM], keys[ids[1], _FORM])
        at = _put(out, at, int64(EDGE), int64(4), keys[ids[size - 2], _FORM], before)
    return _put(out, at, int64(PAIR), int64(0), before, _CLOSING)


@inline
def _head_features(ids: I32, forms: Forms, out: U64, at: int) -> int:
    """Write features of the first and last uncommon words, and of the end of the first's run."""
    first, last, opening = 0, len(ids) - 1, _OPENING
    while first <= last and forms.is_common[ids[first]]:
        opening = make_key(int64(HEAD), int64(0), opening, forms.keys[ids[first], _FORM])
        first += 1
    if first > last:
        return at
    run_end = first
    while forms.is_common[ids[last]]:
        last -= 1
    while run_end < last and not forms.is_common[ids[run_end + 1]]:
        run_end += 1
    for rank in range(3):
        word = forms.keys[ids[first if rank == 0 else run_end if rank == 1 else last]]
        for form in range(_SHAPE):
            at = _put(out, at, int64(HEAD), form, word[form], _OPENING)
        at = _put(out, at, int64(HEAD), 3 + rank, word[_SHAPE], _OPENING)
        at = _put(out, at, int64(HEAD), 6 + rank, word[_FORM], _OPENING)
    return _put(out, at, int64(HEAD), int64(9), opening, forms.keys[ids[first], _SHAPE])


@inline
def _character_features(ids: I32, forms: Forms, out: U64, at: int) -> int:
    """Write runs of up to three Chinese characters, nearby pairs, and runs of four letters."""
    a = b = c = _OPENING
    for word in ids:
        end = forms.starts[word + 1]
        for k in range(forms.starts[word], end + (forms.codes[end - 1] < _FIRST_HAN)):
            code = np.uint64(forms.codes[k] if k < end else _SPACE)
            if code >= _FIRST_HAN:
                at = _put(out, at, int64(HAN_1), int64(0), code, _OPENING)
                at = _put(out, at, int64(HAN_2), int64(0), c, code)
                at = _put(out, at, int64(HAN_GAP), int64(0), b, code)
                at = _put(out, at, int64(HAN_GAP), int64(0), a, code)
                at = _put(out, at, int64(HAN_3), int64(0), b << np.uint64(32) | c, code)
            else:
                at = _put(
                    out,
                    at,
                    int64(LETTERS),
                    int64(0),
                    a << np.uint64(32) | b,
                    c << np.uint64(32) | code,
                )
            a, b, c = b, c, code
    return _put(out, at, int64(HAN_2), int64(0), c, _CLOSING)


@kernel
def _find_keys(bounds: I64, ids: I32, forms: Forms, starts: I64, out: U64) -> None:
    at = starts[0] = 0
    for s in range(len(bounds) - 1):
        words = ids[bounds[s] : bounds[s + 1]]
        if len(words):
            at = _word_features(words, forms, out, int64(at))
            at = _character_features(words, forms, out, _head_features(words, forms, out, at))
        starts[s + 1] = at


def text_keys(words: Words, common: U64) -> tuple[I64, U64]:
    """Return `starts` and `keys`. Text s has `keys[starts[s]:starts[s + 1]]`, with repeats."""
    forms = _forms(words, common)
    most = (
        5 * int(np.diff(forms.starts)[words.ids].sum())
        + _KEYS_PER_WORD * len(words.ids)
        + _KEYS_PER_TEXT * len(words.bounds)
    )
    starts, keys = np.empty(len(words.bounds), np.int64), np.empty(most, np.uint64)
    _find_keys(words.bounds, words.ids, forms, starts, keys)
    return starts, keys[: starts[-1]]
