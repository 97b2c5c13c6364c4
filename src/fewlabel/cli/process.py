"""What every program of ours does around its work: start quickly, report errors, and leave."""

import gc
import logging
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from fewlabel.runtime.errors import InputError, log

_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


def _status(work: Callable[[], object], failure: int) -> int:
    try:
        try:
            work()
        finally:
            sys.stdout.flush()
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return _PIPE_CLOSED
    except InputError as error:
        message = str(error)
    except MemoryError:
        message = "ran out of memory; use less data or fewer features, or --weights observed"
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    else:
        return 0
    print(f"error: {message}", file=sys.stderr)
    return failure


def run(work: Callable[[], object], failure: int = 1) -> NoReturn:
    # Kernels have threads of their own; BLAS's would only take time to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(400_000)  # Imports make many objects and no garbage.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    log.addHandler(_Notes())
    log.setLevel(logging.INFO)
    status = _status(work, failure)
    sys.stderr.flush()
    os._exit(status)  # Taking Numba apart politely takes longer than tagging a page.
