"""Searching folders for documents: which files are found, in what order, and which are not."""

import os
import sys
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from fewlabel.formats.own_outputs import is_marked, is_own_output
from fewlabel.formats.source import ending_of
from fewlabel.runtime.errors import InputError, count, log
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.paths import describe_path, file_identity

_HIDDEN = (".", "~$", "__MACOSX")  # Office's lock files start with ~$.
# Each reason to pass something over, as the noun to count and the words that follow it.
_OTHER_KIND = "file", " of other kinds"
_OWN_OUTPUT = "output", " of fewlabel's own"
_IS_HIDDEN = "hidden item", ""
_BROKEN = "broken link", ""
_REPEAT = "item", " reached twice"

type _Reason = tuple[str, str]


class FolderSearch:
    """Finds each file once among several folders, following symbolic links.

    `paths` are all the files and folders that were named. `exclude` is the output to be written.
    """

    def __init__(
        self,
        paths: Iterable[PathLike],
        endings: Collection[str],
        on_error: Callable[[InputError], None],
        exclude: PathLike | None = None,
    ) -> None:
        self._endings, self._on_error = endings, on_error
        self._seen = {os.path.realpath(path) for path in paths if os.path.isfile(path)}
        self._outputs = set(map(file_identity, (exclude, sys.stdout, sys.stderr))) - {None}
        self._passed = Counter[_Reason]()
        self._examples: dict[_Reason, str] = {}

    def _pass_over(self, path: str, reason: _Reason) -> None:
        self._passed[reason] += 1
        self._examples.setdefault(reason, path)

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                return sorted(entries, key=lambda entry: entry.name)
        except OSError as error:
            self._on_error(InputError(f"{folder}: {error.strerror}; check its permissions"))
            return []

    def _is_new(self, path: str, real: str) -> bool:
        if real in self._seen:
            self._pass_over(path, _REPEAT)
            return False
        self._seen.add(real)
        return True

    def _file(self, path: str, real: str) -> Iterator[str]:
        ending = ending_of(path)
        if ending == ".ann" and Path(path).with_suffix(".txt").exists():
            return  # brat's annotations are read with their text.
        if not os.path.isfile(path):
            self._pass_over(path, _OTHER_KIND if os.path.exists(path) else _BROKEN)
        elif ending not in self._endings:
            self._pass_over(path, _OTHER_KIND)
        elif self._is_new(path, real):
            if (self._outputs and file_identity(path) in self._outputs) or is_own_output(path):
                self._pass_over(path, _OWN_OUTPUT)
            else:
                yield path

    def files(self, folder: PathLike) -> Iterator[Path]:
        """Yield a folder's files in name order, then its subfolders', then those behind links."""
        top = os.path.realpath(folder)
        # Each path with its real path, and whether it is a folder.
        waiting = deque([(os.fspath(folder), top, True)])
        while waiting:
            path, real, is_folder = waiting.popleft()
            if not is_folder:
                yield from map(Path, self._file(path, real))
            elif real != top and is_marked(path):
                self._pass_over(path, _OWN_OUTPUT)
            elif self._is_new(path, real):
                children = []
                for entry in self._entries(path):
                    if entry.name.startswith(_HIDDEN):
                        self._pass_over(entry.path, _IS_HIDDEN)
                    elif not entry.is_symlink():
                        children.append(
                            (entry.path, os.path.join(real, entry.name), entry.is_dir())
                        )
                    else:
                        target = os.path.realpath(entry)
                        # Links within the folder go last, so files are read under their own names.
                        queue = waiting if Path(target).is_relative_to(top) else children
                        queue.append((entry.path, target, os.path.isdir(entry)))
                children.sort(key=lambda each: each[2])
                waiting.extendleft(reversed(children))

    @property
    def met_repeats(self) -> bool:
        """Whether a file was passed over since the last report because it is read elsewhere."""
        return _REPEAT in self._passed

    def report(self) -> None:
        """Warn, in one line, of what was passed over since the last report."""
        parts = []
        for (noun, words), number in self._passed.items():
            example = describe_path(self._examples[noun, words])
            parts.append(f"{count(number, noun)}{words}, such as {example}")
        if parts:
            log.warning(f"passed over {'; '.join(parts)}")
        self._passed.clear()
        self._examples.clear()


def every_file(folder: PathLike) -> Iterator[str]:
    """Yield every file under a folder, hidden or not, following symbolic links."""
    seen = set[str]()
    for root, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(root)) in seen:
            folders.clear()
            continue
        seen.add(real)
        yield from (os.path.join(root, name) for name in names)
