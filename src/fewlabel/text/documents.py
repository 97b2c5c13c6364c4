"""Documents and their spans. Offsets count code points in the original text, end exclusive."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from fewlabel.runtime.errors import log
from fewlabel.text.spelling import quote_beside, type_key

_BATCH_CHARACTERS = 1 << 19


class HasText(Protocol):
    @property
    def text(self) -> str: ...


class Span(NamedTuple):
    start: int
    end: int
    label: str
    text: str = ""
    score: float | None = None  # The model's probability for exactly this span, if predicted.
    page: int | None = None


def place_of(document_id: Any, file: str | None, row: int | None) -> str:
    """Return a document's location for messages: its file and row, or else its id."""
    if file is None:
        return f"document {document_id}"
    return file if row is None else f"{file}:{row}"


@dataclass(frozen=True)
class Document:
    text: str
    id: Any = None
    spans: Sequence[Span] | None = None  # None if nobody has labelled it.
    unknown: Sequence[tuple[int, int]] = ()  # Character ranges that nobody has labelled.
    rejected: Sequence[Span] = ()  # Spans that a person has marked as wrong.
    # The record's other keys, which are passed through unchanged.
    extra: Mapping[str, Any] = field(default_factory=dict)
    # Where it was read from.
    file: str | None = field(default=None, compare=False)
    row: int | None = field(default=None, compare=False)
    pages: Sequence[int] = field(default=(), compare=False)  # The offset where each page starts.

    @property
    def place(self) -> str:
        return place_of(self.id, self.file, self.row)


def batches[Item: str | HasText](items: Iterable[Item]) -> Iterator[list[Item]]:
    """Group texts or documents into lists of about half a million characters."""
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += len(item if isinstance(item, str) else item.text) + 50
        if size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class Repairs:
    """Counts of input that had to be changed or dropped, with the first example of each kind."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}
        self._types: set[str] = set()
        self._spellings: dict[str, str] = {}

    def note(self, kind: str, place: str, detail: str = "") -> None:
        self.counts[kind] += 1
        self._first.setdefault(kind, f"{place} {detail}".strip())

    def check_spelling(self, spans: Iterable[Span], place: str) -> None:
        """Record any entity type that looks like a different spelling of an earlier one."""
        for label in (span.label for span in spans if span.label not in self._types):
            self._types.add(label)
            if (other := self._spellings.setdefault(type_key(label), label)) != label:
                shown = f"{quote_beside(label, other)} beside {quote_beside(other, label)}"
                self.note("labels that look like another spelling of an earlier one", place, shown)

    def messages(self) -> list[str]:
        return [f"{kind}: {n:,} (first at {self._first[kind]})" for kind, n in self.counts.items()]

    def report(self) -> None:
        for message in self.messages():
            log.warning(message)
