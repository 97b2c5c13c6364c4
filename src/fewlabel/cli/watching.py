"""Shows the progress of training in a terminal, and lets Ctrl-C stop it with a usable model."""

import contextlib
import math
import os
import signal
import sys
from collections.abc import Callable, Iterator

lazy from rich import console, progress

lazy from fewlabel.optimize.control import Progress


@contextlib.contextmanager
def gentle_interrupt() -> Iterator[Callable[[], bool]]:
    """Yield a function to call after each pass, which returns whether Ctrl-C has been pressed.

    Before the first pass there is no model worth saving, so Ctrl-C quits; so does a second one.
    """
    pressed = False

    def on_signal(*_: object) -> None:
        nonlocal pressed
        pressed = True
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.write(2, b"\nStopping after this pass and saving. Ctrl-C again quits without saving.\n")

    def was_pressed() -> bool:
        if not pressed:
            signal.signal(signal.SIGINT, on_signal)
        return pressed

    previous = signal.getsignal(signal.SIGINT)
    try:
        yield was_pressed
    finally:
        signal.signal(signal.SIGINT, previous)


@contextlib.contextmanager
def progress_bar(tolerance: float) -> Iterator[Callable[[Progress], None]]:
    """Yield a function that shows the progress after each pass.

    In a terminal, a bar shows how far the gap to the optimum has fallen from 1 towards `tolerance`,
    on a log scale. If standard error is not a terminal, a line is printed every ten passes.
    """
    if not sys.stderr.isatty():
        yield _log_line
        return

    columns = (progress.BarColumn(30), progress.TimeElapsedColumn(), "{task.description}")
    bar = progress.Progress(*columns, console=console.Console(stderr=True), transient=True)
    task, furthest = bar.add_task("reading", total=None), 0.0

    def show(state: Progress) -> None:
        nonlocal furthest
        fraction = math.log(max(state.gap, 1e-12)) / math.log(min(0.5, max(tolerance, 1e-9)))
        furthest = max(furthest, min(1.0, fraction))
        bar.update(task, total=1, completed=furthest, description=_describe(state))

    with bar:
        yield show


def _describe(state: Progress) -> str:
    return f"pass {state.passes}, objective {state.objective:,.1f}, gap {state.gap:.1e}"


def _log_line(state: Progress) -> None:
    if state.passes == 1 or state.passes % 10 == 0:
        print(_describe(state), file=sys.stderr, flush=True)
