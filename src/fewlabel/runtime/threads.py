"""Thread pools whose results do not depend on the number of threads."""

import contextvars
import functools
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from fewlabel.runtime.errors import InputError

MAX_THREADS = 256


def thread_count(threads: int | None) -> int:
    """Return the number of threads to use. None or 0 means one for each available core."""
    if threads is not None and threads < 0:
        raise InputError(f"threads is {threads}; give a positive number, or 0 for all cores")
    if not threads:
        affinity = getattr(os, "sched_getaffinity", None)
        threads = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min(threads, MAX_THREADS)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, "fewlabel")


if hasattr(os, "register_at_fork"):  # A forked child inherits the pool but not its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def run_shards[Result](job: Callable[[int], Result], shards: int, threads: int) -> list[Result]:
    """Return `[job(0), ..., job(shards - 1)]`, computed on up to `threads` threads."""
    if min(shards, threads) <= 1:
        return [job(shard) for shard in range(shards)]
    waiting = iter(range(shards))
    results: dict[int, Result] = {}

    def work() -> None:
        for shard in waiting:
            results[shard] = job(shard)

    helpers = [_pool().submit(work) for _ in range(min(shards, threads) - 1)]
    try:
        work()
    finally:
        for _ in waiting:  # After an error or Ctrl-C, discard the shards that have not started.
            pass
        for future in helpers:
            future.result()
    return [results[shard] for shard in range(shards)]


def stream_map[Item, Result](
    job: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Yield `job(item)` for each item in order, using threads and keeping few items in flight.

    A separate thread reads `items`, so slow input never delays a finished result. That matters when
    another program sends one sentence and waits for the answer.
    """
    pending: queue.SimpleQueue[Future[Result] | None] = queue.SimpleQueue()
    free_slots = threading.Semaphore(threads + 1)
    workers = ThreadPoolExecutor(threads)

    def feed() -> None:
        try:
            for item in items:
                free_slots.acquire()
                pending.put(workers.submit(job, item))
        except BaseException as error:
            failure: Future[Result] = Future()
            failure.set_exception(error)
            pending.put(failure)
        pending.put(None)

    # Copy the context, so that files opened by the thread count as this command's inputs.
    threading.Thread(target=contextvars.copy_context().run, args=(feed,), daemon=True).start()
    try:
        while (future := pending.get()) is not None:
            yield future.result()
            free_slots.release()
    finally:
        workers.shutdown(cancel_futures=True)
        free_slots.release()
