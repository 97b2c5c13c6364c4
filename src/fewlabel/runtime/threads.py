"""Work on all cores, with results that do not depend on how many there are."""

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
    """The threads to use: as many as asked for, or one for each core this process may run on."""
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
    """`[job(0), job(1), ...]`, computed by up to `threads` threads."""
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
        for _ in waiting:  # After an error or Ctrl-C, leave the helpers nothing more to start.
            pass
        for future in helpers:
            future.result()
    return [results[shard] for shard in range(shards)]


def stream_map[Item, Result](
    job: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """`map` on threads, in order, with few items in flight.

    Items are drawn by a thread of their own, so a result is never held back by input that is slow
    to come, as it is when another program sends one sentence and waits for the answer.
    """
    pending: queue.SimpleQueue[Future[Result] | None] = queue.SimpleQueue()
    room = threading.Semaphore(threads + 1)
    workers = ThreadPoolExecutor(threads)

    def feed() -> None:
        try:
            for item in items:
                room.acquire()
                pending.put(workers.submit(job, item))
        except BaseException as error:
            failure: Future[Result] = Future()
            failure.set_exception(error)
            pending.put(failure)
        pending.put(None)

    # In this context, so that the files that it opens count as this command's inputs.
    threading.Thread(target=contextvars.copy_context().run, args=(feed,), daemon=True).start()
    try:
        while (future := pending.get()) is not None:
            yield future.result()
            room.release()
    finally:
        workers.shutdown(cancel_futures=True)
        room.release()
