"""Reading the text of a Word file from its XML, and reporting what the text leaves out."""

from fewlabel.formats.documents.office_zip import Attributes, Package, open_package
from fewlabel.formats.interface import DocumentsOrErrors, InputFile
from fewlabel.formats.source import report_unread
from fewlabel.text.documents import Document

_W = "http://schemas.openxmlformats.org/wordprocessingml/2006/main "
_DOCUMENT, _PARAGRAPH, _TEXT = f"{_W}document", f"{_W}p", f"{_W}t"
_MARKS = {f"{_W}tab": "\t", f"{_W}br": "\n", f"{_W}cr": "\n", f"{_W}noBreakHyphen": "-"}
# Text that Word keeps twice, or that tracked changes have taken out.
_HIDDEN = {
    "http://schemas.openxmlformats.org/markup-compatibility/2006 Fallback",
    f"{_W}del",
    f"{_W}moveFrom",
    f"{_W}pPr",
}
_SIDE_PARTS = ("header", "footer", "footnotes", "endnotes")
_PICTURES = "pictures"
_UNREAD = {
    f"{_W}delText": "deleted text of tracked changes",
    f"{_W}altChunk": "inserted files",
    f"{_W}object": "embedded objects",
    "http://schemas.openxmlformats.org/officeDocument/2006/math t": "equations",
    "http://schemas.openxmlformats.org/drawingml/2006/chart chart": "charts",
    "http://schemas.openxmlformats.org/drawingml/2006/diagram relIds": "SmartArt",
    "http://schemas.openxmlformats.org/drawingml/2006/main blip": _PICTURES,
    "urn:schemas-microsoft-com:vml imagedata": _PICTURES,
    "urn:schemas-microsoft-com:vml textpath": "watermarks or WordArt",
}
_HANDLED_TAGS = {_DOCUMENT, _PARAGRAPH, _TEXT, *_MARKS, *_HIDDEN, *_UNREAD}


class _Paragraphs:
    """XML handlers that gather paragraphs. A text box's follow the paragraph that holds it."""

    def __init__(self) -> None:
        self.texts: list[list[str]] = []
        self.unread: set[str] = set()
        self.is_document = False
        self._open: list[list[str]] = [[]]
        self._hidden = 0
        self._in_text = False

    def start(self, tag: str, _attributes: Attributes) -> None:
        if tag not in _HANDLED_TAGS:
            return
        if tag in _UNREAD:
            self.unread.add(_UNREAD[tag])
        elif tag in _HIDDEN:
            self._hidden += 1
        elif self._hidden:
            return
        elif tag == _TEXT:
            self._in_text = True
        elif tag == _PARAGRAPH:
            self._open.append([])
            self.texts.append(self._open[-1])
        elif tag == _DOCUMENT:
            self.is_document = True
        else:
            self._open[-1].append(_MARKS[tag])

    def end(self, tag: str) -> None:
        if tag == _TEXT:
            self._in_text = False
        elif tag in _HIDDEN:
            self._hidden -= 1
        elif tag == _PARAGRAPH and not self._hidden and not self._open.pop() and not self.texts[-1]:
            self.texts.pop()

    def text(self, text: str) -> None:
        if self._in_text:
            self._open[-1].append(text)


def _text_of(package: Package) -> tuple[str, list[str]]:
    """Return the file's text, and the kinds of content that the text leaves out."""
    body, paragraphs = package.main_part(), _Paragraphs()
    links = dict.fromkeys(package.links(body).values())
    for part in (body, *(link.part for link in links if link.kind in _SIDE_PARTS)):
        list(package.parse(part, paragraphs.start, paragraphs.end, paragraphs.text))
    if not paragraphs.is_document:
        raise ValueError("the main part is not a Word document")
    text, unread = "\n\n".join(filter(str.strip, map("".join, paragraphs.texts))), paragraphs.unread
    if any(link.kind == "comments" and package.elements(link.part, "comment") for link in links):
        unread.add("comments")
    # A picture beside text is usually a logo or a signature, and not worth a warning.
    return text, sorted(unread - {_PICTURES} if text else unread)


def read_word(file: InputFile) -> DocumentsOrErrors:
    """Yield the file as one document. An empty line follows each paragraph and cell.

    The body comes first, with its tables and text boxes, and then headers, footers and notes.
    """
    with open_package(file.path, "Word") as package:
        text, unread = _text_of(package)
    report_unread(package.name, unread)
    yield Document(text, file.id, file=package.name)
