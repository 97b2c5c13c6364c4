"""Runs a command as a process: sets up its streams, prints any error as one line, and exits."""

import errno
import gc
import io
import logging
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from fewlabel.runtime.errors import InputError, log
from fewlabel.runtime.files import named_writer
from fewlabel.runtime.paths import describe_path

_INTERRUPTED, _PIPE_CLOSED = 130, 141
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _StandardErrorHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


def _describe(error: OSError) -> str:
    name = error.filename
    message = f"{describe_path(str(name))}: {error.strerror}" if name else str(error)
    return message + ("; free some space, or write elsewhere" if error.errno in _DISK_FULL else "")


def _exit_status(work: Callable[[], object], failure: int) -> int:
    try:
        try:
            work()
        finally:
            sys.stdout.flush()
    except SystemExit as request:
        return int(request.code or 0)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return _PIPE_CLOSED
    except InputError as error:
        message = str(error)
    except MemoryError:
        message = "ran out of memory; use less data or fewer features, or --weights observed"
    except OSError as error:
        message = _describe(error)
    else:
        return 0
    print(f"error: {message}", file=sys.stderr)
    return failure


def run(work: Callable[[], object], failure: int = 1) -> NoReturn:
    """Call `work` and end the process. `failure` is the exit status after an error."""
    # The kernels start their own threads, so BLAS's threads would only slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(400_000)  # Imports make many objects and no garbage.
    if not sys.stdout.isatty():  # So that a full disk is reported under this name.
        named = named_writer(sys.stdout.fileno(), "standard output", closefd=False)
        sys.stdout = io.TextIOWrapper(named, line_buffering="PYTHONUNBUFFERED" in os.environ)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    log.addHandler(_StandardErrorHandler())
    log.setLevel(logging.INFO)
    status = _exit_status(work, failure)
    sys.stderr.flush()
    os._exit(status)  # Python's normal shutdown is slow once Numba is loaded.
