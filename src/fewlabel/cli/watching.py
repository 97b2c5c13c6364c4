"""Watching a training run from a terminal: a progress bar, and Ctrl-C."""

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
    """Gives a function to call after each pass, which says whether Ctrl-C has been pressed.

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

    before = signal.getsignal(signal.SIGINT)
    try:
        yield was_pressed
    finally:
        signal.signal(signal.SIGINT, before)


@contextlib.contextmanager
def progress_bar(tolerance: float) -> Iterator[Callable[[Progress], None]]:
    """The bar is the way from a gap of 1 to the tolerance, on a log scale. A log gets lines."""
    if not sys.stderr.isatty():
        yield _log_line
        return

    columns = (progress.BarColumn(30), progress.TimeElapsedColumn(), "{task.description}")
    shown = progress.Progress(*columns, console=console.Console(stderr=True), transient=True)
    task, furthest = shown.add_task("reading", total=None), 0.0

    def show(state: Progress) -> None:
        nonlocal furthest
        way = math.log(max(state.gap, 1e-12)) / math.log(min(0.5, max(tolerance, 1e-9)))
        furthest = max(furthest, min(1.0, way))
        shown.update(task, total=1, completed=furthest, description=_describe(state))

    with shown:
        yield show


def _describe(state: Progress) -> str:
    return f"pass {state.passes}, objective {state.objective:,.1f}, gap {state.gap:.1e}"


def _log_line(state: Progress) -> None:
    if state.passes == 1 or state.passes % 10 == 0:
        print(_describe(state), file=sys.stderr, flush=True)
