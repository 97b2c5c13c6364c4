"""Writing files and folders privately and atomically, and never over an input or a project."""

import contextlib
import gzip
import io
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO
lazy import pickle
lazy import subprocess
lazy import tempfile

from fewlabel.runtime.errors import InputError
from fewlabel.runtime.inputs import is_standard_output as is_standard_output
from fewlabel.runtime.inputs import note_input, note_output, protecting_inputs
from fewlabel.runtime.paths import PathLike as PathLike
from fewlabel.runtime.paths import describe_path

_PROJECT = "project.sqlite"
_PROJECT_FILES = ("lock", *(_PROJECT + ending for ending in ("", "-journal", "-wal", "-shm")))
_REMOVE_ON_EXIT = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], True)"


def _is_project_file(target: Path) -> bool:
    if target.name in _PROJECT_FILES and target.with_name(_PROJECT).is_file():
        return True
    with contextlib.suppress(OSError), open(target, "rb") as file:  # A copy, or a hard link.
        start = file.read(72)
        return start.startswith(b"SQLite format 3\0") and start.endswith(b"fewl")
    return False


def _real_target(path: PathLike) -> Path:
    """Where a path leads, if a file or folder can be made there."""
    name = describe_path(path)
    try:
        os.stat(path)
    except FileNotFoundError, NotADirectoryError:
        pass
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "no file can have this name"
        raise InputError(f"{name}: {cause}; choose another") from None
    target = Path(path).resolve()
    folder, given = target if target.is_dir() else target.parent, describe_path(Path(path).parent)
    if not folder.is_dir():
        raise InputError(f"{name}: the folder {given} does not exist; create it first")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{name}: the folder {given} is not writable; choose another")
    return target


def require_writable(path: PathLike) -> None:
    """Refuse an output path before the work. From now on the command may not read that file."""
    if os.path.isdir(Path(path)):
        raise InputError(f"{path} is a folder; give the name of a file to write")
    if _is_device(path):
        return
    if _is_project_file(_real_target(path)):
        raise InputError(f"{path} belongs to a project, which would be lost; write elsewhere")
    note_output(path)


def require_distinct(output: PathLike | None, *inputs: PathLike | None) -> None:
    """Refuse an output that is one of these files. `-` is standard output, or standard input."""
    with protecting_inputs():
        note_output(output)
        for path in filter(None, inputs):
            note_input(path)


def _is_device(path: PathLike) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


@contextlib.contextmanager
def _naming_errors(name: PathLike) -> Iterator[None]:
    """The system's errors name no file, or a temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(name)) from None


class _NamedFile(io.FileIO):
    def write(self, data: Any) -> int:
        with _naming_errors(self.name):
            return super().write(data)


def named_writer(file: PathLike | int, name: PathLike, closefd: bool = True) -> BinaryIO:
    """Open a path or descriptor for writing. Its errors, as on a full disk, carry `name`."""
    raw = _NamedFile(file, "w", closefd)
    raw.name = os.fspath(name)
    return io.BufferedWriter(raw)


def _draft_of(target: Path) -> Path:
    return target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.tmp")


def _open_unnamed(folder: Path) -> int | None:
    """A file that has no name yet, and so vanishes if the process is killed. Only Linux has it."""
    if sys.platform == "linux" and os.path.isdir("/proc/self/fd"):
        with contextlib.suppress(OSError):  # NFS and FAT do not support it.
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600)
    return None


def _copy_access(target: Path, handle: int) -> None:
    old = target.stat()
    if sys.platform != "win32":
        with contextlib.suppress(OSError):  # Only a member can give a file to a group.
            os.fchown(handle, -1, old.st_gid)
    os.fchmod(handle, stat.S_IMODE(old.st_mode))


@contextlib.contextmanager
def write_atomically(path: PathLike) -> Iterator[BinaryIO]:
    """Write a file that takes the place of `path` only when all has gone well.

    Only its owner can read it, unless it replaces a file, whose mode it keeps.
    """
    require_writable(path)
    if _is_device(path):  # Such as /dev/null or a pipe, which must not be replaced.
        with named_writer(path, path) as device:
            yield device
        return
    target = Path(path).resolve()
    draft = _draft_of(target)
    with _naming_errors(path):
        unnamed = _open_unnamed(target.parent)
        handle = unnamed or os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with named_writer(handle, path) as file:
            yield file
            file.flush()
            with _naming_errors(path):
                if replaces := target.exists():
                    _copy_access(target, handle)
                os.fsync(handle)
                if unnamed:  # A link cannot replace a file, so that takes a rename too.
                    name = draft if replaces else target
                    os.link(f"/proc/self/fd/{handle}", name, src_dir_fd=handle)
        if replaces or not unnamed:
            with _naming_errors(path):
                os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def write_all(pieces: Iterable[Any], path: PathLike | None) -> None:
    """To a file, which appears when it is whole; or to standard output, as each piece comes."""
    if path is None or is_standard_output(path):
        note_output(path)
        for piece in pieces:
            sys.stdout.buffer.write(piece)
            sys.stdout.buffer.flush()
        return
    with write_atomically(path) as file:
        if os.fspath(path).lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file) as zipped:
                zipped.writelines(pieces)
        else:
            file.writelines(pieces)


def require_new_folder(path: PathLike) -> None:
    if os.path.exists(path) and (not os.path.isdir(path) or os.listdir(path)):
        raise InputError(f"{path} is not an empty folder; give a new one, so that nothing is lost")
    _real_target(path)


@contextlib.contextmanager
def _draft_folder(path: Path) -> Iterator[Path]:
    """A private folder. Another process removes it, so that it goes even if this one is killed."""
    command = [sys.executable, "-I", "-S", "-c", _REMOVE_ON_EXIT, os.fspath(path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        try:
            path.mkdir(0o700)
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)


def write_folder(files: Iterable[tuple[str, bytes]], path: PathLike) -> None:
    """Fill a new or empty folder with private files, given as names and contents, or with none.

    The files wait in a temporary file with no name until the last one has been made.
    """
    require_new_folder(path)
    target = Path(path).resolve()
    exists = target.exists()  # It may be a mount or a shell's own folder, so it is not replaced.
    draft = _draft_of(target / target.name if exists else target)
    with tempfile.TemporaryFile(dir=draft.parent) as waiting:
        total = 0
        with named_writer(waiting.fileno(), path, closefd=False) as file:
            for pair in files:
                pickle.dump(pair, file)
                total += 1
        waiting.seek(0)
        with _naming_errors(path), _draft_folder(draft):
            for _ in range(total):
                name, content = pickle.load(waiting)
                handle = os.open(draft / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
                with named_writer(handle, path) as file:
                    file.write(content)
            if not exists:
                draft.rename(target)
                return
            for name in os.listdir(draft):
                (draft / name).rename(target / name)
