"""Reading plain text files, and reading and writing brat's standoff format.

In brat's format, the spans of `name.txt` are listed in `name.ann`.
"""

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from fewlabel.formats.annotations import offsets
from fewlabel.formats.interface import DocumentsOrErrors, InputFile
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import STANDARD_INPUT, ending_of, name_of, read_bytes, read_text
from fewlabel.runtime.errors import InputError, quote
from fewlabel.text.documents import Document, Repairs, Span
from fewlabel.text.strings import encode

_SPAN_LINE = re.compile(r"T\S*\s+(\S+) (\d{1,12} \d{1,12}(?:;\d{1,12} \d{1,12})*)(?:\s(.*))?")
_UNSAFE = re.compile(r"[^\w.-]+|^\.+")
_BOM = "\ufeff"


def _counts_bom(text: str, lines: Iterable[str]) -> bool:
    """Return whether the spans in these lines fit `text` only with a byte order mark before it.

    brat counts the mark as a character, and some other tools do not.
    """
    spans = [match for match in map(_SPAN_LINE.fullmatch, lines) if match and match[3]]

    def fits(whole: str) -> bool:
        return all(
            whole[int(span[2].split()[0]) : int(span[2].split()[-1])].split() == span[3].split()
            for span in spans
            if ";" not in span[2]
        )

    return not fits(text) and fits(_BOM + text)


def _with_annotations(
    document: Document, path: Path, reading: Reading, repairs: Repairs, has_bom: bool
) -> Document:
    spans, lines = [], read_text(path, reading.encoding).split("\n")
    if has_bom and _counts_bom(document.text, lines):
        document = replace(document, text=_BOM + document.text)
    for number, line in enumerate(lines, 1):
        place = f"{path}:{number}"
        if match := _SPAN_LINE.fullmatch(line):
            parts = [tuple(map(int, part.split())) for part in match[2].split(";")]
            gaps = [document.text[a[1] : b[0]] for a, b in itertools.pairwise(parts)]
            if all(gap.isspace() for gap in gaps):  # brat cuts a span at each line end.
                spans.append(Span(parts[0][0], parts[-1][1], match[1], match[3] or ""))
            else:
                repairs.note("spans in several parts, each taken as a span", place)
                spans += [Span(start, end, match[1]) for start, end in parts]
        elif re.match(r"[REAMN#*]\S*\s", line):
            repairs.note("relations, events, attributes and notes, left out", place)
        elif line.strip():
            raise InputError(
                f"{place}: found {quote(line)}; write T1, a tab, PER 4 7, a tab and the text"
            )
    return replace(
        document,
        spans=offsets.resolve(document.text, spans, reading.offsets, str(path), repairs, True),
    )


def read_text_file(file: InputFile) -> DocumentsOrErrors:
    """Yield a text file as one document, with the spans in the `.ann` file beside it, if any.

    The path may be that of either file.
    """
    path, document_id = file.path, file.id
    if ending_of(path) == ".ann":
        path, document_id = Path(path).with_suffix(".txt"), file.id.removesuffix(".ann") + ".txt"
    text = read_text(path, file.reading.encoding, untouched=True)
    document = Document(text, document_id, file=name_of(path))
    spans_file = Path(path).with_suffix(".ann")
    if file.annotations and path != STANDARD_INPUT and spans_file.is_file():
        has_bom = next(read_bytes(path), b"").startswith(codecs.BOM_UTF8)
        document = _with_annotations(document, spans_file, file.reading, file.repairs, has_bom)
    yield document


def _span_line(number: int, span: Span, text: str) -> str:
    lines = list(re.finditer(r"[^\r\n]+", text[span.start : span.end]))
    parts = ";".join(f"{span.start + line.start()} {span.start + line.end()}" for line in lines)
    shown = " ".join(line[0] for line in lines)
    label, parts = "_".join(span.label.split()), parts or f"{span.start} {span.end}"
    return f"T{number}\t{label} {parts}\t{shown}\n"


def files_of(documents: Iterable[Document], repairs: Repairs) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each file in a brat folder of these documents."""
    used: dict[str, int] = {}
    for document in documents:
        name = _UNSAFE.sub("_", str(document.id).removesuffix(".txt"))[:60] or "_"
        used[name.casefold()] = used.get(name.casefold(), 0) + 1
        name += f"~{used[name.casefold()]}" if used[name.casefold()] > 1 else ""
        text = document.text
        lines = [_span_line(k, span, text) for k, span in enumerate(document.spans or (), 1)]
        # Reading drops the first mark, unless the spans show that it belongs to the text.
        if text.startswith(_BOM) and not _counts_bom(text[1:], "".join(lines).split("\n")):
            text = _BOM + text
        yield f"{name}.txt", encode(text)
        if document.unknown:
            repairs.note(
                "documents with unjudged stretches, which brat cannot mark", document.place
            )
        if document.spans is not None:
            yield f"{name}.ann", encode("".join(lines))
