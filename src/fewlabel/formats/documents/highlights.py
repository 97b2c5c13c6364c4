"""Showing texts with their spans highlighted: as a web page, in a notebook or in a terminal."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from html import escape

from fewlabel.formats.interface import Export
from fewlabel.text.documents import Span

_HUES = (205, 35, 135, 325, 265, 60, 175, 5, 95, 235, 295, 20)
_TERMINAL_COLOURS = (36, 33, 32, 35, 34, 31)
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_STYLE = """
.fewlabel{white-space:pre-wrap;overflow-wrap:anywhere;line-height:1.9}
.fewlabel mark,.legend mark{color:inherit;background:hsl(var(--hue) 85% 55%/.25);
border-radius:.25em;padding:.12em .25em;border-bottom:2px solid hsl(var(--hue) 70% 48%)}
.fewlabel mark.unsure{border-bottom-style:dotted;background:hsl(var(--hue) 85% 55%/.1)}
.fewlabel mark::after{content:attr(data-label);font:600 .65em system-ui,sans-serif;opacity:.75;
margin-left:.45em;white-space:nowrap}
"""
PAGE_HEAD = f"""<!doctype html>
<html><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width,initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Entities</title><style>
:root{{color-scheme:light dark}}
body{{font:16px/1.5 system-ui,sans-serif;max-width:52rem;margin:2rem auto;padding:0 1rem}}
h1{{font-size:1.4rem}} h2{{font-size:.9rem;opacity:.7;margin:0 0 .4rem;overflow-wrap:anywhere}}
article{{border-top:1px solid #8884;padding:1rem 0;
content-visibility:auto;contain-intrinsic-size:auto 12rem}}
.legend{{line-height:2}} .legend small{{opacity:.7}}{_STYLE}</style></head><body><h1>Entities</h1>
"""


def _stretches(text: str, spans: Sequence[Span]) -> Iterator[tuple[str, Span | None]]:
    """Yield the text in order, in stretches that are a span or not. Overlaps are left out."""
    at = 0
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if span.start >= at:
            yield text[at : span.start], None
            yield text[span.start : span.end], span
            at = span.end
    yield text[at:], None


def _rank(label: str, types: Sequence[str]) -> int:
    return types.index(label) if label in types else len(types)


def _hue(label: str, types: Sequence[str]) -> str:
    return f'style="--hue:{_HUES[_rank(label, types) % len(_HUES)]}"'


def _marked(text: str, spans: Sequence[Span], types: Sequence[str]) -> str:
    parts = []
    for stretch, span in _stretches(text, spans):
        shown = escape(stretch)
        if span:
            label = escape(span.label)
            score = "" if span.score is None else f" {span.score:.0%}"
            unsure = ' class="unsure"' if span.score is not None and span.score < 0.5 else ""
            attributes = f'data-label="{label}" title="{label}{score}"'
            shown = f"<mark{unsure} {_hue(span.label, types)} {attributes}>{shown}</mark>"
        parts.append(shown)
    return f'<div class="fewlabel" dir="auto">{"".join(parts)}</div>'


class Entities(list[Span]):
    """The spans found in a text. A notebook shows them in place."""

    def __init__(self, spans: Iterable[Span], text: str, types: Sequence[str]) -> None:
        super().__init__(spans)
        self._text, self._types = text, types

    def _repr_html_(self) -> str:
        return f"<style>{_STYLE}</style>{_marked(self._text, self, self._types)}"


def write_page(export: Export) -> Iterator[bytes]:
    """Yield one web page that shows all the documents, with a legend of the entity types."""
    documents, types = export.documents_and_types()
    legend = " ".join(f"<mark {_hue(kind, types)}>{escape(kind)}</mark>" for kind in types)
    hint = "Point at a highlight for its confidence. Dotted ones are below 50%."
    yield f'{PAGE_HEAD}<p class="legend">{legend}<br><small>{hint}</small></p>\n'.encode()
    for document in documents:
        body = _marked(document.text, document.spans or (), types)
        yield f"<article><h2>{escape(str(document.id))}</h2>{body}</article>\n".encode(
            "utf-8", "replace"
        )
    yield b"</body></html>\n"


def _without_controls(text: str) -> str:
    """Replace the control characters with which a text could command the terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def write_terminal(export: Export) -> Iterator[bytes]:
    """Yield each text with its spans in brackets, and in colour if it goes to a terminal."""
    documents, types = export.documents_and_types()
    colour = export.is_printed and sys.stdout.isatty() and "NO_COLOR" not in os.environ

    def paint(text: str, code: object) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if colour else text

    for document in documents:
        parts = [paint(_without_controls(str(document.id)), "1;4"), "\n"]
        for stretch, span in _stretches(document.text.rstrip(), document.spans or ()):
            shown = _without_controls(stretch)
            if span:
                code = _TERMINAL_COLOURS[_rank(span.label, types) % len(_TERMINAL_COLOURS)]
                shown = paint(f"[{shown}]", f"1;{code}") + paint(
                    _without_controls(span.label), code
                )
            parts.append(shown)
        yield "".join([*parts, "\n\n"]).encode("utf-8", "replace")
