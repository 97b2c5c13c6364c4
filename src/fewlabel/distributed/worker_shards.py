"""Calling methods on shards that live on Dask workers. A shard is rebuilt if its worker dies."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any

from fewlabel.distributed.connection import (
    SECONDS_TO_ANSWER,
    failure,
    live_workers,
    reported,
    unpacked,
)
from fewlabel.runtime.errors import log
from fewlabel.runtime.threads import MAX_THREADS, run_shards

type Call = tuple[str, tuple[Any, ...]]

_MOST_LOSSES = 5
_SECONDS_TO_NOTICE = 0.5


class _WorkerLostError(Exception):
    pass


class _Held:
    def __init__(self, make: Callable[[int], Any], threads: int) -> None:
        self.value = make(threads)

    def __reduce__(self) -> Any:
        raise TypeError("a shard changes in place, so it can be neither spilled nor copied")


def _invoke(held: _Held, name: str, arguments: tuple[Any, ...]) -> Any:
    return reported(getattr(held.value, name), *arguments)


@dataclass
class _RemoteShard:
    make: Callable[[int], Any]
    worker: str | None = None
    held: Any = None
    journal: list[Call] = field(default_factory=list)  # The calls to replay in order to rebuild it.
    losses: int = 0


class WorkerShards:
    def __init__(self, client: Any) -> None:
        self._client, self._all, self._lock = client, list[_RemoteShard](), threading.Lock()

    def workers(self) -> int:
        return len(live_workers(self._client))

    def create(self, makers: Sequence[Callable[[int], Any]]) -> None:
        """Add a shard for each maker, which is called on a worker with its number of threads."""
        self._all = list(map(_RemoteShard, makers))

    def keep(self, numbers: Sequence[int]) -> None:
        self._all = [self._all[k] for k in numbers]

    def forget(self, *names: str) -> None:
        """Drop from the journals the calls whose effect a later call will replace."""
        for each in self._all:
            each.journal = [call for call in each.journal if call[0] not in names]

    def _run(self, shard: _RemoteShard, call: Call) -> Any:
        """Run one call. Dask would wait for ever on a worker that is gone, so a thread waits."""
        client, worker, held, outcome = self._client, shard.worker, shard.held, Future[Any]()

        def remote() -> None:
            try:
                (arguments,) = client.scatter(
                    [call[1]], [worker], direct=True, hash=False, timeout=SECONDS_TO_ANSWER
                )
                task = client.submit(
                    _invoke, held, call[0], arguments, workers=[worker], pure=False
                )
                outcome.set_result(client.gather(task, direct=True))
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=remote, daemon=True).start()
        while not wait([outcome], _SECONDS_TO_NOTICE).done:
            if worker not in live_workers(client):
                # Calls that still try to connect to it would hold up those to other workers.
                client.loop.add_callback(client.rpc.remove, worker)
                raise _WorkerLostError
        if (error := outcome.exception()) is None:
            return outcome.result()
        time.sleep(2 * _SECONDS_TO_NOTICE)
        raise failure(error) if worker in live_workers(client) else _WorkerLostError

    def _place(self, shard: _RemoteShard) -> None:
        with self._lock:
            workers, load = live_workers(self._client), Counter(each.worker for each in self._all)
            shard.worker = worker = min(sorted(workers), key=load.__getitem__)
        shard.held = self._client.submit(
            _Held, shard.make, workers[worker], workers=[worker], pure=False
        )
        for call in shard.journal:
            unpacked((self._run(shard, call)[0], []))

    def call_one(
        self, k: int, name: str, arguments: tuple[Any, ...], remember: bool = False
    ) -> Any:
        shard = self._all[k]
        while True:
            try:
                if shard.worker is None:
                    self._place(shard)
                result = unpacked(self._run(shard, (name, arguments)))
            except _WorkerLostError:
                log.warning(f"the worker {shard.worker} has gone; its share is being read again")
                shard.worker, shard.held, shard.losses = None, None, shard.losses + 1
                if shard.losses > _MOST_LOSSES:
                    raise failure(MemoryError("one share has ended several workers")) from None
            else:
                shard.journal += [(name, arguments)] * remember
                return result

    def call(
        self, name: str, arguments: Callable[[int], tuple[Any, ...]], remember: bool = False
    ) -> list[Any]:
        """Call a method on all the shards at once. Pass `remember` if the call changes them."""
        return run_shards(
            lambda k: self.call_one(k, name, arguments(k), remember), len(self._all), MAX_THREADS
        )
