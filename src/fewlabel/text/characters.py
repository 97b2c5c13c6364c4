"""The classes of characters that the tokeniser tells apart."""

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
    MARK,  # Belongs to the character before it.
    UPPER,
    LOWER,  # Or a letter with no case.
    DIGIT,
    IDEOGRAPH,  # Of any script that is written without spaces.
    OTHER,
    STOP,
    FULL_STOP,  # Ends a sentence with no space after it.
    CLOSER,
    PAUSE,  # Ends no sentence, but a line that ends in it was not wrapped.
    FLAG,  # Two make an emoji.
) = range(14)
KIND = 15
VOWEL = 16  # A word with none is an abbreviation.
BLOCK = 256

_PATTERNS = {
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

# Filled a block at a time, as text needs it: all of Unicode would take seconds.
CLASSES: U8 = np.zeros(0x110000, np.uint8)


@functools.cache
def _classifier() -> Any:
    return regex.compile("|".join(f"({pattern})" for pattern in _PATTERNS.values()))


def _class_of(character: str) -> int:
    match = _classifier().match(character)
    kind = list(_PATTERNS)[match.lastindex - 1] if match else OTHER
    base = unicodedata.normalize("NFKD", character)[0].lower()
    return kind if base in "bcdfghjklmnpqrstvwxzđð" else kind | VOWEL


def learn_block(block: int) -> None:
    codes = range(block * BLOCK, (block + 1) * BLOCK)
    CLASSES[codes.start : codes.stop] = [_class_of(chr(code)) for code in codes]
