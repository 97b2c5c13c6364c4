"""The JSON bodies that the annotation page sends to its server."""

from typing import Annotated

from msgspec import Meta, Struct

Name = Annotated[str, Meta(min_length=1, max_length=200)]
Number = Annotated[int, Meta(ge=0, lt=2**31)]


class Draft(Struct):
    """A question on which the person has made marks, but which they have not answered."""

    kind: str
    document: Number
    stamp: str
    asked: tuple[Number, Number]


class AskRequest(Struct):
    who: Name  # Identifies a browser tab.
    check: bool = False  # Whether to ask for a random check now.
    drafts: list[Draft] = []  # The first of these that is still open is asked again.


class AnswerRequest(Struct):
    who: Name
    key: Name  # Made by the page, so that an answer that is sent twice is saved once.
    seen: Number  # The project's revision when the question was shown.
    kind: str
    document: Number
    asked: tuple[Number, Number]
    stretches: list[tuple[Number, Number]] = []
    spans: list[tuple[Number, Number, str]] = []
    word: Name | None = None
    label: str | None = None
    replaces: Number | None = None  # The id of an answer that this one corrects.
    stamp: str | None = None  # A hash of the text that was shown.


class UndoRequest(Struct):
    who: Name
    id: Number
    restore: bool = True


class LineRequest(Struct):
    """One line of text that is not blank: a rule, a type's name or an export's name."""

    text: Annotated[str, Meta(pattern=r"\A[ \t]*\S[^\n\r\0]*\Z", max_length=10_000)]


class IdRequest(Struct):
    id: Number


class ListRequest(Struct):
    query: str = ""
    skip: Number = 0


class DocumentRequest(Struct):
    document: Number
    page: Number | None = None
    at: Number = 0  # The offset of a character to show.


class UndoImportRequest(Struct):
    key: str | None = None


class EmptyRequest(Struct):
    pass
