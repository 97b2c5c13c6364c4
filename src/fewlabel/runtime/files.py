"""Safe output: files are written atomically, readable by their owner alone, and never over an input
or an annotation project's database.
"""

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
    # Recognise a copy or a hard link by the application id in its SQLite header.
    with contextlib.suppress(OSError), open(target, "rb") as file:
        start = file.read(72)
        return start.startswith(b"SQLite format 3\0") and start.endswith(b"fewl")
    return False


def _real_target(path: PathLike) -> Path:
    """Resolve `path`, and raise `InputError` unless a file or folder can be created there."""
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
    """Check an output path before any work is done, and forbid reading that file from now on."""
    if os.path.isdir(Path(path)):
        raise InputError(f"{path} is a folder; give the name of a file to write")
    if _is_device(path):
        return
    if _is_project_file(_real_target(path)):
        raise InputError(f"{path} belongs to a project, which would be lost; write elsewhere")
    note_output(path)


def require_distinct(output: PathLike | None, *inputs: PathLike | None) -> None:
    """Raise if `output` is the same file as one of `inputs`. `-` means a standard stream."""
    with protecting_inputs():
        note_output(output)
        for path in filter(None, inputs):
            note_input(path)


def _is_device(path: PathLike) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


@contextlib.contextmanager
def _naming_errors(name: PathLike) -> Iterator[None]:
    """Put `name` in any `OSError`, which would otherwise name no file or a temporary one."""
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


def _temporary_path(target: Path) -> Path:
    return target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.tmp")


def _open_unnamed(folder: Path) -> int | None:
    """Open a nameless file, which vanishes if the process is killed. Return None if unsupported."""
    if sys.platform == "linux" and os.path.isdir("/proc/self/fd"):
        with contextlib.suppress(OSError):  # NFS and FAT do not support it.
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600)
    return None


def _copy_access(target: Path, handle: int) -> None:
    """Give the open file `handle` the group and mode of `target`."""
    old = target.stat()
    if sys.platform != "win32":
        with contextlib.suppress(OSError):  # Only a member of the group may do this.
            os.fchown(handle, -1, old.st_gid)
    os.fchmod(handle, stat.S_IMODE(old.st_mode))


@contextlib.contextmanager
def write_atomically(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` only if the block finishes without an error.

    A new file is readable only by its owner. A file that replaces another keeps that one's mode.
    """
    require_writable(path)
    if _is_device(path):  # Such as /dev/null or a pipe, which must not be replaced.
        with named_writer(path, path) as device:
            yield device
        return
    target = Path(path).resolve()
    temporary = _temporary_path(target)
    with _naming_errors(path):
        unnamed = _open_unnamed(target.parent)
        handle = unnamed or os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with named_writer(handle, path) as file:
            yield file
            file.flush()
            with _naming_errors(path):
                if replaces := target.exists():
                    _copy_access(target, handle)
                os.fsync(handle)
                if unnamed:  # `link` cannot overwrite, so replacing a file needs a rename as well.
                    name = temporary if replaces else target
                    os.link(f"/proc/self/fd/{handle}", name, src_dir_fd=handle)
        if replaces or not unnamed:
            with _naming_errors(path):
                os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def write_all(pieces: Iterable[Any], path: PathLike | None) -> None:
    """Write pieces of bytes to a file atomically, or to standard output as each one arrives.

    A file whose name ends in `.gz` is compressed.
    """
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
def _temporary_folder(path: Path) -> Iterator[Path]:
    """Yield a private folder. A child process removes it even if this process is killed."""
    command = [sys.executable, "-I", "-S", "-c", _REMOVE_ON_EXIT, os.fspath(path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        try:
            path.mkdir(0o700)
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)


def write_folder(files: Iterable[tuple[str, bytes]], path: PathLike) -> None:
    """Write (name, content) pairs as private files in a new or empty folder: all of them or none.

    The contents are spooled to a nameless temporary file until the last pair has been produced.
    """
    require_new_folder(path)
    target = Path(path).resolve()
    # An existing folder is kept: it may be a mount point or a shell's working directory.
    exists = target.exists()
    temporary = _temporary_path(target / target.name if exists else target)
    with tempfile.TemporaryFile(dir=temporary.parent) as spool:
        total = 0
        with named_writer(spool.fileno(), path, closefd=False) as file:
            for pair in files:
                pickle.dump(pair, file)
                total += 1
        spool.seek(0)
        with _naming_errors(path), _temporary_folder(temporary):
            for _ in range(total):
                name, content = pickle.load(spool)
                handle = os.open(temporary / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
                with named_writer(handle, path) as file:
                    file.write(content)
            if not exists:
                temporary.rename(target)
                return
            for name in os.listdir(temporary):
                (temporary / name).rename(target / name)
