"""Detects labels that are different spellings of the same label."""

import re
import unicodedata

from fewlabel.runtime.errors import quote

# Variation selectors and fillers, which are invisible but are not in the Cf category.
_FILLERS = re.compile("[\u034f\u115f\u1160\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0]")
# Cyrillic and Greek capitals that look like Latin ones, and dashes.
_LOOK_ALIKES = str.maketrans("АВЕКМНОРСТХІΑΒΕΖΗΙΚΜΝΟΡΤΥΧÐ‐‒–—−", "ABEKMHOPCTXIABEZHIKMNOPTYXĐ-----")
# These symbols distinguish real types, such as PRP and PRP$, or C, C# and C++.
_MEANINGFUL = "$#+%"
_NOT_IN_NUMBER = re.compile(r"(?<!\d)[-_. ]+|[-_. ]+(?!\d)")


def _visible(label: str) -> str:
    shown = (each for each in label if unicodedata.category(each) not in ("Cf", "Cc"))
    return _FILLERS.sub("", "".join(shown))


def _plain(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", _visible(label)).split())


def tag_key(tag: str) -> str:
    """Return a key that is the same for all spellings of a plain tag.

    Case and most punctuation are kept, because tag sets use them: Np and NP differ, as does .-HL.
    """
    if not any(map(str.isalnum, tag)):
        return _visible(tag).strip()
    return _plain(tag).translate(_LOOK_ALIKES).rstrip(" .,;:。、")


def type_key(name: str) -> str:
    """Return a key that is the same for all spellings of an entity type or a class."""
    if not any(map(str.isalnum, name)):
        return _visible(name).strip()
    name = _plain(name).upper().translate(_LOOK_ALIKES).casefold()
    stray = (
        each for each in name if unicodedata.category(each)[0] in "PSZ" and each not in _MEANINGFUL
    )
    return _NOT_IN_NUMBER.sub("", name.strip("".join(stray)))


def quote_beside(label: str, other: str) -> str:
    """Quote a label for a message, with escapes if it would otherwise look the same as `other`."""
    one, two = (
        unicodedata.normalize("NFC", _visible(each)).translate(_LOOK_ALIKES)
        for each in (label, other)
    )
    return ascii(label[:60]) if one == two else quote(label)
