"""Decides whether two class names are the same class, typed in two ways."""

import functools
import re
import unicodedata

from fewlabel.text.spelling import type_key

_STRAY_MARKS = ".,;:。、_\"'`“”‘’«»「」"
_JOINING_HYPHEN = re.compile(r"(?<=\w)[-‐‒–—](?=\w)")
_LEADING_POINT = re.compile(r"(?<!\w)\.(?=\d)")


@functools.lru_cache(1 << 12)
def class_key(name: str) -> tuple[str, str]:
    """Return a key that all spellings of a class share: its letters and digits, and its signs.

    Letter case, width, invisible characters, quotes and sentence punctuation are ignored. Other
    signs count, since they tell real classes apart: 1 and -1, A and A-, or <50K and >50K.
    """
    name = unicodedata.normalize("NFKC", name)
    signs = [
        character
        for character in _JOINING_HYPHEN.sub("", name)
        if unicodedata.category(character)[0] in "PS" and character not in _STRAY_MARKS
    ]
    return type_key(name), "".join(signs + _LEADING_POINT.findall(name))


def is_blank(name: str) -> bool:
    """Return whether a class name has no visible character."""
    return not class_key(name)[0]
