"""Answering small requests that arrive together in one call, which costs little more than one."""

import asyncio
from collections.abc import Callable, Sequence


class Batcher[Item, Result]:
    """No request waits for company: a batch is whatever one turn of the event loop has brought.

    `work` runs in that loop, since handing it to a thread would cost more than it does.
    """

    def __init__(self, work: Callable[[list[Item]], Sequence[Result]]) -> None:
        self._work = work
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []

    def __call__(self, item: Item) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._flush)
        self._waiting.append((item, loop.create_future()))
        return self._waiting[-1][1]

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        self._settle([pair for pair in waiting if not pair[1].done()])

    def _settle(self, waiting: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        try:
            results = self._work([item for item, _ in waiting])
        except Exception as error:
            if len(waiting) == 1:
                waiting[0][1].set_exception(error)
                return
            for pair in waiting:  # One caller's fault must not reach another, nor quote their text.
                self._settle([pair])
            return
        for (_, future), result in zip(waiting, results, strict=True):
            future.set_result(result)
