"""Get a last word in when a process ends without unwinding: by a scheduler's SIGTERM, or by `os._exit`."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

_exit = os._exit
_finishers: dict[Callable[[], int | None], int] = {}
"""Each with its process, since a forked child inherits them."""


def before_the_end(finish: Callable[[], int | None]) -> None:
    """What `finish` returns takes the place of a status of 0. A program's own handler for SIGTERM is left in charge."""
    if not _finishers:
        os._exit = _finish_and_exit
    _finishers[finish] = os.getpid()
    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _finish_and_die)


def _finish() -> int:
    own = [finish for finish, process in _finishers.items() if process == os.getpid()]
    return max([0, *(finish() or 0 for finish in reversed(own))])


def _finish_and_exit(status: int) -> NoReturn:
    try:
        with sigterm_deferred():
            status = max(status, _finish(), key=bool)
    finally:
        _exit(status)


def _finish_and_die(number: int, _: object) -> None:
    signal.signal(number, signal.SIG_IGN)
    try:
        _finish()
        flush_output()
    finally:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # The program may have closed or replaced it.
            stream.flush()


@contextmanager
def sigterm_deferred() -> Iterator[None]:
    """torchrun ends all ranks when one exits with a failing status, and they may be writing their reports."""
    earlier, received = signal.getsignal(signal.SIGTERM), []
    if threading.current_thread() is not threading.main_thread() or earlier in (None, signal.SIG_IGN):
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)
        for number in received[:1]:
            signal.raise_signal(number)
