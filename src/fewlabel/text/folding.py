"""Normalises equivalent spellings of text. Features see the result, and output never does."""

import re
import unicodedata
from collections.abc import Callable, Sequence

# Look-alike letters left by PDF export and old Vietnamese fonts, and invisible characters.
_REPLACEMENTS = frozendict(
    {"Ð": "Đ", "Ɖ": "Đ", "ð": "đ", "ƣ": "ư", "Ƣ": "Ư"}
    | dict.fromkeys("\xad\u200c\u200d\u2060\ufeff\u200e\u200f", "")
)
_REPLACEABLE = re.compile(f"[{''.join(_REPLACEMENTS)}]")
_TONES = "\u0300\u0301\u0303\u0309\u0323"


def _tone_moves() -> dict[str, str]:
    """Map one Vietnamese tone placement to the other: `hoà` to `hòa`, `thuỷ` to `thủy`."""
    return {
        unicodedata.normalize("NFC", a + b + tone): unicodedata.normalize("NFC", a + tone + b)
        for pair in ("oa", "oe", "uy")
        for a, b in map(tuple, (pair, pair.upper(), pair.title()))
        for tone in _TONES
    }


_MOVES = frozendict(_tone_moves())
_LATE_TONE = re.compile(f"[oOuU](?<![qQ].)[{''.join({pair[1] for pair in _MOVES})}](?![^\\W_])")


def fold(text: str) -> str:
    """Return `text` in NFKC, with look-alike letters replaced and tone marks placed one way."""
    if text.isascii():
        return text
    text = unicodedata.normalize(
        "NFKC", _REPLACEABLE.sub(lambda match: _REPLACEMENTS[match[0]], text)
    )
    return _LATE_TONE.sub(lambda match: _MOVES.get(match[0], match[0]), text)


def batched_transform(change: Callable[[str], str]) -> Callable[[Sequence[str]], list[str]]:
    """Turn a character-level string function into one that maps a list of texts in one call."""

    def change_all(texts: Sequence[str]) -> list[str]:
        changed = change("\0".join(texts)).split("\0")
        return changed if len(changed) == len(texts) else list(map(change, texts))

    return change_all


fold_all = batched_transform(fold)
