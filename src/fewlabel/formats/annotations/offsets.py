"""Converting an annotation tool's span offsets to code points.

Tools may count UTF-16 units (`utf16`), CRLF as one character (`lf`), or `graphemes`.
"""

import bisect
import itertools
import re
from collections.abc import Callable, Sequence

lazy import regex

from fewlabel.runtime.errors import InputError, quote
from fewlabel.text.documents import Repairs, Span

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_WORD_PAIR = re.compile(r"[^\W\u2e80-\U000e0000]{2}")


def _converter(text: str, unit: str) -> Callable[[int], int]:
    """Return a function from an offset in `unit` to an offset in code points."""
    if unit == "utf16":
        extra = [match.start() + k + 1 for k, match in enumerate(_ASTRAL.finditer(text))]
        return lambda offset: offset - bisect.bisect_left(extra, offset)
    if unit == "lf":
        lost = [match.start() - k for k, match in enumerate(re.finditer("\r\n", text))]
        return lambda offset: offset + bisect.bisect_left(lost, offset)

    ends = [0, *itertools.accumulate(map(len, regex.findall(r"\X", text)))]
    return lambda offset: ends[offset] if 0 <= offset < len(ends) else len(text) + 1


def _in_unit(text: str, spans: Sequence[Span], unit: str) -> list[Span]:
    if unit == "codepoints":
        return list(spans)
    convert = _converter(text, unit)
    return [span._replace(start=convert(span.start), end=convert(span.end)) for span in spans]


def _without_spaces(text: str) -> str:
    return "".join(text.replace("\\n", " ").split())


def _fits(text: str, span: Span) -> bool:
    """Return whether a span lies within the text, and covers the words that it quotes, if any."""
    covered = text[span.start : span.end]
    in_range = 0 <= span.start <= span.end <= len(text)
    return in_range and (
        span.text in ("", covered) or _without_spaces(span.text) == _without_spaces(covered)
    )


def _is_clean(text: str, span: Span) -> bool:
    """Return whether a span neither cuts a word nor starts or ends with white space."""
    covered = text[span.start : span.end]
    cuts_word = any(at and _WORD_PAIR.match(text, at - 1) for at in span[:2])
    return covered == covered.strip() and not cuts_word


def resolve(
    text: str, spans: Sequence[Span], unit: str, place: str, repairs: Repairs, trusted: bool
) -> list[Span]:
    """Return the spans with offsets in code points, each with the text that it covers.

    If `unit` is "auto", the unit under which the spans fit the text is used. `trusted` says that
    the format specifies code points, so only spans that quote their text can show another unit.
    """
    repairs.check_spelling(spans, place)
    units = [unit] if unit != "auto" else ["codepoints"]
    if unit == "auto" and not text.isascii() and _ASTRAL.search(text):
        units.append("utf16")
    if unit == "auto" and "\r\n" in text:
        units.append("lf")
    converted = {each: _in_unit(text, spans, each) for each in units}
    fitting = [each for each in units if all(_fits(text, span) for span in converted[each])]
    if trusted and unit == "auto" and not any(span.text for span in spans):
        fitting = fitting[:1] if "codepoints" in fitting else []
    if not fitting:
        span = next(span for span in converted[units[0]] if not _fits(text, span))
        says = f"says {quote(span.text)} but " if span.text else ""
        raise InputError(
            f"{place}: the {span.label} span {span.start} to {span.end} {says}covers "
            f"{quote(text[max(0, span.start) : span.end])} of {len(text):,} characters; correct "
            "it, or say what the offsets count with --offsets"
        )
    if len(fitting) > 1 and not all(span.text for span in spans):
        clean = [each for each in fitting if all(_is_clean(text, span) for span in converted[each])]
        fitting = clean or fitting
        if fitting[:2] == ["codepoints", "utf16"] and converted["codepoints"] != converted["utf16"]:
            raise InputError(
                f"{place}: after an emoji or a rare character, these offsets can be read two ways; "
                "pass --offsets utf16 if a browser counted them, or --offsets codepoints"
            )
    if fitting[0] != units[0]:
        repairs.note(f"documents whose offsets were read as {fitting[0]}", place)
    return [span._replace(text=text[span.start : span.end]) for span in converted[fitting[0]]]
