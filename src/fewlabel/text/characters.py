"""The table of character classes that the tokeniser uses."""

import functools
import unicodedata
from typing import Any

import numpy as np
lazy import regex

from fewlabel.runtime.arrays import U8

(
    UNSEEN,
    SPACE,
    NEWLINE,
    MARK,  # A combining character, which belongs to the character before it.
    UPPER,
    LOWER,  # Also a letter that has no case.
    DIGIT,
    IDEOGRAPH,  # A character of any script that is written without spaces.
    OTHER,
    STOP,  # Ends a sentence if a space follows.
    FULL_STOP,  # Ends a sentence even with no space after it.
    CLOSER,  # A closing bracket or quotation mark.
    PAUSE,  # A colon or semicolon. A line that ends in one is not a wrapped line.
    FLAG,  # A regional indicator. Two of them form a flag emoji.
) = range(14)
KIND = 15  # The bit mask that selects the class from an entry of CLASSES.
VOWEL = 16  # A bit set for all but Latin consonants. A word with no vowel is an abbreviation.
BLOCK = 256  # The number of code points that are classified at a time.

_PATTERNS = frozendict(
    {
        NEWLINE: r"[\n\r\v\f\x85\u2028\u2029]",
        SPACE: r"[\s\p{Cc}\u200b\ufeff]",
        MARK: r"[\p{M}\p{Cf}\p{Emoji_Modifier}\p{Grapheme_Extend}\u1160-\u11ff]",
        IDEOGRAPH: r"[\p{Han}\p{Hiragana}\p{Katakana}ーｰ\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]",
        UPPER: r"[\p{Lu}\p{Lt}]",
        LOWER: r"[\p{L}_]",
        DIGIT: r"\p{N}",
        STOP: r"[.!?…．]",
        FULL_STOP: r"[。！？｡।]",
        CLOSER: r"[\p{Pe}\p{Pf}\"']",
        PAUSE: r"[:;：；]",
        FLAG: r"\p{Regional_Indicator}",
    }
)

# The class of each code point. Blocks are filled on demand: all of Unicode would take seconds.
CLASSES: U8 = np.zeros(0x110000, np.uint8)


@functools.cache
def _classifier() -> Any:
    return regex.compile("|".join(f"({pattern})" for pattern in _PATTERNS.values()))


def _class_of(character: str) -> int:
    match = _classifier().match(character)
    kind = list(_PATTERNS)[match.lastindex - 1] if match else OTHER
    base = unicodedata.normalize("NFKD", character)[0].lower()
    return kind if base in "bcdfghjklmnpqrstvwxzđð" else kind | VOWEL


def classify_block(block: int) -> None:
    codes = range(block * BLOCK, (block + 1) * BLOCK)
    CLASSES[codes.start : codes.stop] = [_class_of(chr(code)) for code in codes]
