"""Reaching a Dask scheduler, or starting one with workers on this computer."""

import contextlib
import logging
import re
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from fewlabel.runtime.errors import InputError, log

MOST_LOCAL_WORKERS = 256
SECONDS_TO_ANSWER = 300  # For a busy worker. Dask's scheduler waits as long for a heartbeat.
_SECONDS_TO_CONNECT = 5  # To a scheduler's address, which may be mistyped.
_SECONDS_FOR_WORKERS = 60


class ClusterError(InputError):
    """An error of the cluster, and not of the data."""


def _local_cluster(distributed: Any, address: str, stack: contextlib.ExitStack) -> Any:
    size = int(match[1]) if (match := re.fullmatch(r"local:(\d{1,4})", address)) else 0
    if not 0 < size <= MOST_LOCAL_WORKERS:
        raise InputError(
            f"the scheduler is {address!r}; write local:N, with 1 to {MOST_LOCAL_WORKERS} workers"
        )
    # Whoever can reach a Dask scheduler can run code on it, so even on loopback it wants a key.
    return stack.enter_context(
        distributed.LocalCluster(
            n_workers=size,
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address=None,
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            local_directory=stack.enter_context(tempfile.TemporaryDirectory()),
        )
    )


@contextlib.contextmanager
def connect(address: str) -> Iterator[Any]:
    """Yield a Dask client, once its scheduler has at least one worker."""
    try:
        import cryptography  # noqa: F401
        import dask
        import distributed
    except ImportError as error:
        raise InputError(
            f"a scheduler needs the extra cluster ({error}); in fewlabel's folder, run "
            'pip install ".[cluster]"'
        ) from None
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        # The model is sent within the graph on purpose, so that it outlives any worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        if address.startswith("local") and not address.startswith("localhost"):
            quiet = {
                "distributed.worker.profile.enabled": False,
                "distributed.scheduler.http.routes": [],
                "distributed.worker.http.routes": [],
            }
            stack.enter_context(dask.config.set(quiet))
            target, seconds = _local_cluster(distributed, address, stack), SECONDS_TO_ANSWER
        else:
            target, seconds = address, _SECONDS_TO_CONNECT
        try:
            client = distributed.Client(
                target, timeout=seconds, set_as_default=False, direct_to_workers=True
            )
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise ClusterError(
                f"cannot reach a Dask scheduler at {address} ({error}); check the address, as in "
                "tcp://host:8786, or pass local:N"
            ) from None
        stack.enter_context(contextlib.closing(client))
        client.rpc.timeout = SECONDS_TO_ANSWER  # Connections to workers are made by this pool.
        live_workers(client)
        yield client


def live_workers(client: Any) -> dict[str, int]:
    """Return each worker's address and threads. If there is no worker, wait a while for one."""
    for second in range(_SECONDS_FOR_WORKERS):
        try:
            if workers := client.nthreads():
                return workers
        except Exception:
            raise ClusterError(
                "the Dask scheduler has gone; start it again, and run this again"
            ) from None
        if not second:
            log.info("Waiting for a worker…")
        time.sleep(1)
    raise ClusterError("the Dask scheduler has no worker; start some with `dask worker ADDRESS`")


class _Notes(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        self.messages += [record.getMessage()] * (record.thread == self._thread)


def reported[Result](
    work: Callable[..., Result], *arguments: Any
) -> tuple[Result | InputError, list[str]]:
    """Run `work` on a worker. Return its result or its InputError, and the warnings it logged."""
    log.addHandler(notes := _Notes())
    log.propagate = False  # They may quote the text, and others can read a cluster's logs.
    try:
        return work(*arguments), notes.messages
    except InputError as error:
        return error, notes.messages
    except OSError as error:
        return InputError(f"{error.filename}: {error.strerror}, on a worker"), notes.messages
    finally:
        log.removeHandler(notes)


def unpacked[Result](outcome: tuple[Result | InputError, list[str]]) -> Result:
    """On the client: log the warnings that `reported` gave, then return or raise its result."""
    result, warned = outcome
    for message in warned:
        log.warning(message)
    if isinstance(result, InputError):
        raise result
    return result


def failure(error: BaseException) -> ClusterError:
    if isinstance(error, OSError):  # `reported` has taken those that the work itself raised.
        return ClusterError(
            f"a worker did not answer ({str(error)[:200]}); check that it is not paused or "
            "overloaded, and that this computer can reach its port"
        )
    return ClusterError(
        f"a worker failed ({type(error).__name__}: {str(error)[:200]}); each needs this version of "
        "fewlabel, and memory for its share"
    )
