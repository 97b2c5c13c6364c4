"""Retrains a project's model in a background thread, so that answering never waits for it."""

import threading
from collections.abc import Callable

from fewlabel.active.loop import Loop
from fewlabel.active.pool import Pool
from fewlabel.runtime.errors import InputError, log

_PLANNED_TOKENS = 30  # The questions planned after each retraining ask about this many tokens.
_MAX_WAIT_SECONDS = 30


class Retrainer:
    """Retrains after each change, and then plans the next questions.

    Changes that arrive during one retraining are all learned by the next. `lock` guards the loop
    that `current_loop` returns, and the counters here.
    """

    def __init__(self, lock: threading.Condition, current_loop: Callable[[], Loop | None]) -> None:
        self.changes = 0  # How many changes there have been.
        self.learned = 0  # How many of those the model has been trained on.
        self.failure: str | None = None  # Why the last retraining failed, if it did.
        self._lock, self._current_loop = lock, current_loop
        self._teaching = threading.Lock()
        self._is_stopped = False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            self._lock.notify_all()
        self._thread.join()

    @property
    def is_behind(self) -> bool:
        return self.learned < self.changes

    def request(self) -> None:
        """Count a change and wake the thread. The caller holds the lock."""
        self.changes += 1
        self._lock.notify_all()

    def wait(self) -> None:
        """Release the lock and wait until every change so far is learned, or time runs out."""
        with self._lock:
            wanted = self.changes
            self._lock.wait_for(lambda: self.learned >= wanted, _MAX_WAIT_SECONDS)

    def _run(self) -> None:
        while True:
            with self._lock:
                self._lock.wait_for(lambda: self._is_stopped or self.is_behind)
                if self._is_stopped:
                    return
                changes, loop = self.changes, self._current_loop()
                label_ids = loop.label_ids.copy() if loop else None
            try:
                if loop:
                    loop.learn(label_ids)
                    loop.plan(_PLANNED_TOKENS, label_ids)
                self.failure = None
            except Exception as error:  # The answers are saved, so report the failure and go on.
                self.failure = f"retraining failed ({type(error).__name__}: {error})"
                log.warning(self.failure)
            with self._lock:
                self.learned = changes
                self._lock.notify_all()

    def teach_in_background(self, pool: Pool) -> None:
        """Train on a large pool's rules in another thread, and retrain when that is done."""
        threading.Thread(target=self._teach, args=(pool,), daemon=True).start()

    def _teach(self, pool: Pool) -> None:
        with self._teaching:
            loop = self._current_loop()
            if loop is None or loop.pool is not pool:  # The pool was replaced while this waited.
                return
            try:
                pool.teach()
            except (InputError, MemoryError) as error:  # The rules' matches still count as labels.
                log.warning(f"the rules could not teach the model ({error})")
        with self._lock:
            self.request()
