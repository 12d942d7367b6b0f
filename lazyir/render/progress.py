"""Show how far a long run has come."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from lazyir.interp.loop import Listener
from lazyir.ops.program import Step, Value

PATIENCE = 2.0
"""Seconds before the bar appears. A log, which cannot redraw, gets a line after five times as long, again and again."""


class _Bar(Listener):
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task = progress.add_task("running")
        self._done = self._total = 0
        self._since = time.monotonic()

    def start(self, steps: Sequence[Step]) -> None:
        self._done, self._total = 0, len(steps)

    def after(self, step: Step, operands: Sequence[Value], results: Sequence[Value]) -> None:
        self._done += 1
        console, waited = self._progress.console, time.monotonic() - self._since
        if console.is_terminal and waited >= PATIENCE:
            self._progress.update(self._task, completed=self._done, total=self._total)
            self._progress.start()
        elif waited >= 5 * PATIENCE:
            console.print(f"running: {self._done:,} of {self._total:,} nodes")
            self._since = time.monotonic()


@contextmanager
def progress_bar() -> Iterator[Listener]:
    """A listener that reports on standard error."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    progress = Progress(*columns, console=Console(stderr=True), transient=True)
    try:
        yield _Bar(progress)
    finally:
        if progress.live.is_started:
            progress.stop()
