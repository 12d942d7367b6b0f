"""Watch the processes that a program launches, and the thread that torch-xla gives each device.

Each is a rank with a report of its own. The environment tells it what to check and where to leave that report.
Every Python process under a watch imports this module as it starts, so the rest of lazyir is imported only on demand.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

from lazyir.hook.patches import once_imported, replaced

if TYPE_CHECKING:
    from lazyir.findings import Report

OPTIONS, PACKAGE, FOLDER, REPORT = "LAZYIR_OPTIONS", "LAZYIR_PACKAGE", "LAZYIR_FOLDER", "LAZYIR_REPORT"
UNFINISHED = "the process had not ended when this was written, or was killed without warning"

_running: list[Rank] = []
_for_good = ExitStack()


class Rank:
    """The watch of this thread. Once the thread has used the device, its report exists, if only to say `UNFINISHED`."""

    def __init__(self, number: int | None = None) -> None:
        from lazyir.hook.options import Options
        from lazyir.hook.watcher import ThreadWatch

        self._number, self._process = number, os.getpid()
        self._file = new_file(os.environ[FOLDER])
        self._destination = os.environ.get(REPORT)
        self._watch = ThreadWatch(Options.loads(os.environ[OPTIONS]), self._first_use)
        _running.append(self)
        self._watch.begin()

    def end(self, program_ended: bool = False) -> None:
        from lazyir.verify.merge import merged

        if self in _running and self._process == os.getpid():
            with sigterm_deferred():
                _running.remove(self)
                if reports := self._watch.end(program_ended):
                    self._write(merged(reports))

    def _first_use(self) -> None:
        self._number = launched_rank() if self._number is None else self._number
        on_sigterm(end_all)
        self._write(blank_report(UNFINISHED))

    def _write(self, report: Report) -> None:
        """A full disk must not stop the job."""
        from lazyir.errors import Error
        from lazyir.verify.merge import of_rank

        name = f"process{self._process}" if self._number is None else f"rank{self._number}"
        for path in filter(None, (self._file, self._destination and beside(self._destination, name))):
            try:
                write_report(path, report if self._number is None else of_rank(report, self._number))
            except Error as error:
                if os.path.isdir(os.path.dirname(path)):
                    print(f"lazyir: {error}", file=sys.stderr)


def end_all() -> None:
    for rank in _running[::-1]:
        rank.end()


def launched_rank() -> int | None:
    """The rank that torchrun, or the program itself, gave this process."""
    distributed = sys.modules.get("torch.distributed")
    if os.environ.get("RANK", "").isdecimal():
        return int(os.environ["RANK"])
    return (
        distributed.get_rank() if distributed and distributed.is_available() and distributed.is_initialized() else None
    )


def new_file(folder: str) -> str:
    return os.path.join(folder, f"{os.getpid()}-{os.urandom(4).hex()}.json")


def beside(path: str, name: str) -> str:
    """`run.json` becomes `run.rank3.json`."""
    return f"{path.removesuffix('.json')}.{name}.json"


def blank_report(reason: str) -> Report:
    from lazyir.findings import Coverage, Report, Unchecked

    return Report(unchecked=(Unchecked("everything", reason),), coverage=Coverage())


def write_report(path: str, report: Report) -> None:
    from lazyir.files import write_file
    from lazyir.render.json import dumps, report_json

    write_file(path, dumps(report_json(report)) + "\n")


def await_package() -> None:
    """In a process that has just started: watch its main thread, once that has imported the device's package."""

    def attach(_: object) -> AbstractContextManager[None]:
        with suppress(Exception):
            watch_process()
        return following_device_threads()

    _for_good.enter_context(once_imported(os.environ[PACKAGE], attach))


def watch_process() -> None:
    """Unlike `atexit`, the hook of `threading` runs in a forked child too, and while threads can still be started."""
    import concurrent.futures.thread  # noqa: F401  Its own hook refuses new work, so it has to run after this one.

    from lazyir.hook.watcher import WATCHES

    if threading.current_thread() is threading.main_thread() and threading.get_ident() not in WATCHES:
        threading._register_atexit(Rank().end, program_ended=True)  # type: ignore[attr-defined]


def following_device_threads() -> AbstractContextManager[None]:
    """`xmp.spawn` and `torch_xla.launch` run the program's function in one thread for each device of a process."""

    def install(pjrt: Any) -> AbstractContextManager[None]:
        original = pjrt._run_thread_per_device

        @wraps(original)
        def run(local_rank: int, local_world_size: int, fn: Callable[[], Any], initializer_fn: Any) -> Any:
            from lazyir.hook.watcher import WATCHES

            watch = WATCHES.get(threading.get_ident())
            if FOLDER not in os.environ or isinstance(fn, _AsRank):
                return original(local_rank, local_world_size, fn, initializer_fn)
            on_sigterm(end_all)
            with watch.paused() if watch else nullcontext():
                return original(local_rank, local_world_size, _AsRank(fn), initializer_fn)

        return replaced(pjrt, "_run_thread_per_device", run)

    return once_imported("torch_xla._internal.pjrt", install)


class _AsRank(partial[Any]):
    def __call__(self) -> Any:  # type: ignore[override]
        from lazyir.hook.xla import ordinal

        rank = Rank(ordinal())
        try:
            return super().__call__()
        finally:
            rank.end()


def on_sigterm(finish: Callable[[], None]) -> None:
    """Call `finish` before a scheduler's SIGTERM ends the process, unless the program handles that signal itself."""
    process = os.getpid()

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)
        try:
            if os.getpid() == process:
                finish()
                sys.stdout.flush()
        finally:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, handle)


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
