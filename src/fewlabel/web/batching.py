"""Groups small requests that arrive together, since a batch costs little more than one item."""

import asyncio
from collections.abc import Callable, Sequence


class Batcher[Item, Result]:
    """Calls `work` once on all the items that arrive in one turn of the event loop.

    No item waits for a batch to fill. `work` runs in the event loop itself, because passing it to a
    thread would take longer than the work does.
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
        self._run([pair for pair in waiting if not pair[1].done()])

    def _run(self, waiting: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        try:
            results = self._work([item for item, _ in waiting])
        except Exception as error:
            if len(waiting) == 1:
                waiting[0][1].set_exception(error)
                return
            # Retry each item alone, so that no caller gets an error that quotes another's text.
            for pair in waiting:
                self._run([pair])
            return
        for (_, future), result in zip(waiting, results, strict=True):
            future.set_result(result)
