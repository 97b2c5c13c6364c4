"""Reading documents from files and folders, one at a time, each with its format's reader."""

import os
from collections.abc import Callable, Iterable, Iterator

from fewlabel.formats.annotations.project import is_project, read_project
from fewlabel.formats.arguments import as_paths
from fewlabel.formats.detect import detect, folder_endings, format_endings, require_format
from fewlabel.formats.folders import FolderSearch
from fewlabel.formats.interface import DocumentsOrErrors, InputFile
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import ending_of, name_of, require_readable
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.inputs import OverwriteError
from fewlabel.text.documents import Document, Repairs

type ErrorHandler = Callable[[InputError], None]


def _raise(error: InputError) -> None:
    raise error


def _read_file(file: InputFile) -> DocumentsOrErrors:
    """Yield a file's documents, and yield the errors too, so that other files can still be read."""
    name = name_of(file.path)
    try:
        require_readable(file.path)
        format = detect(file.path, file.reading, "documents")
        if not format.read:
            yield InputError(f"{name}: cannot read {ending_of(file.path)} files; {format.remedy}")
        elif format.layout == "columns" and not file.annotations:
            for item in format.read(file):
                yield Document(item.text, item.id, file=name) if type(item) is Document else item
        else:
            yield from format.read(file)
    except OverwriteError:
        raise
    except InputError as error:
        yield error
    except OSError as error:
        yield InputError(f"{name}: {error.strerror}; check the file")


def list_files(
    paths: Iterable[PathLike], on_error: ErrorHandler = _raise, exclude: PathLike | None = None
) -> Iterator[tuple[PathLike, str]]:
    """Yield each file that is named or lies in a named folder, with the id for its document.

    `exclude` is the file that is being written, which a folder search passes over.
    """
    paths = as_paths(paths)
    search = FolderSearch(paths, folder_endings(), on_error, exclude)
    for given in paths:
        if not os.path.isdir(given) or is_project(given):
            yield given, os.path.basename(name_of(given))
            continue
        is_empty = True
        for path in search.files(given):
            is_empty = False
            yield path, path.relative_to(given).as_posix()
        is_empty = is_empty and not search.met_repeats
        search.report()
        if is_empty:
            endings = ", ".join(format_endings("documents"))
            on_error(InputError(f"{given}: found no documents; the kinds read are {endings}"))


def read_listed(
    files: Iterable[tuple[PathLike, str]],
    reading: Reading,
    repairs: Repairs,
    annotations: bool,
    on_error: ErrorHandler = _raise,
) -> Iterator[Document]:
    """Yield the documents in the files that `list_files` has found."""
    require_format(reading.format, "documents")
    for path, document_id in files:
        if is_project(path):
            yield from read_project(path).annotated()
            continue
        for item in _read_file(InputFile(path, document_id, reading, repairs, annotations)):
            if isinstance(item, InputError):
                on_error(item)
            else:
                yield item


def read_documents(
    paths: Iterable[PathLike],
    reading: Reading,
    repairs: Repairs,
    annotations: bool = True,
    on_error: ErrorHandler | None = None,
    exclude: PathLike | None = None,
) -> Iterator[Document]:
    """Yield the documents in files, folders and projects.

    A bad file or record raises an error. If `on_error` is given, it gets the error instead, and
    reading goes on.
    """
    report = on_error or _raise
    return read_listed(list_files(paths, report, exclude), reading, repairs, annotations, report)
