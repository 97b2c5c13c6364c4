"""The arguments that every format's reader and writer take."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fewlabel.formats.reading import Reading
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.files import PathLike
from fewlabel.text.documents import Document, Repairs

# A reader yields an error for a bad record, so that the rest of the file can still be read.
type DocumentsOrErrors = Iterator[Document | InputError]


class InputFile(NamedTuple):
    """A file to read documents from."""

    path: PathLike
    id: str  # The id to give the document, if the whole file is one document.
    reading: Reading
    repairs: Repairs
    annotations: bool  # Whether to read spans as well as text.


class Export(NamedTuple):
    """Documents to write, with the options that a writer may need."""

    documents: Iterable[Document]
    types: Sequence[str] | None  # The entity types, if they are known in advance.
    scheme: str  # The tagging scheme of token columns.
    repairs: Repairs
    is_printed: bool  # Whether the output goes to standard output.

    def documents_and_types(self) -> tuple[Iterable[Document], Sequence[str]]:
        """Return the documents and their entity types. Finding the types holds all in memory."""
        if self.types is not None:
            return self.documents, self.types
        documents = list(self.documents)
        return documents, sorted({span.label for each in documents for span in each.spans or ()})
