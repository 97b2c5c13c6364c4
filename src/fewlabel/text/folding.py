"""One spelling for text that reads the same. It serves features only, never output."""

import re
import unicodedata
from collections.abc import Callable, Sequence

# Look-alikes that PDF export and old Vietnamese fonts leave, and characters that do not show.
_STAND_INS = {"Ð": "Đ", "Ɖ": "Đ", "ð": "đ", "ƣ": "ư", "Ƣ": "Ư"} | dict.fromkeys(
    "\xad\u200c\u200d\u2060\ufeff\u200e\u200f", ""
)
_STAND_IN = re.compile(f"[{''.join(_STAND_INS)}]")
_TONES = "\u0300\u0301\u0303\u0309\u0323"


def _tone_moves() -> dict[str, str]:
    """`hoà` to `hòa`, `thuỷ` to `thủy`."""
    return {
        unicodedata.normalize("NFC", a + b + tone): unicodedata.normalize("NFC", a + tone + b)
        for pair in ("oa", "oe", "uy")
        for a, b in map(tuple, (pair, pair.upper(), pair.title()))
        for tone in _TONES
    }


_MOVES = _tone_moves()
_LATE_TONE = re.compile(f"[oOuU](?<![qQ].)[{''.join({pair[1] for pair in _MOVES})}](?![^\\W_])")


def fold(text: str) -> str:
    """Composed accents, plain forms of full-width and look-alike letters, one tone placement."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", _STAND_IN.sub(lambda found: _STAND_INS[found[0]], text))
    return _LATE_TONE.sub(lambda found: _MOVES.get(found[0], found[0]), text)


def for_many(change: Callable[[str], str]) -> Callable[[Sequence[str]], list[str]]:
    """Make a function that changes characters handle a list of texts in one call."""

    def change_all(texts: Sequence[str]) -> list[str]:
        changed = change("\0".join(texts)).split("\0")
        return changed if len(changed) == len(texts) else list(map(change, texts))

    return change_all


fold_all = for_many(fold)
