"""Watch one thread. Neither torch nor torch-xla is imported before the program does that, since both read the
environment as they load, and a script may set that first."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from lazyir.findings import Code, Coverage, Report, Unchecked
from lazyir.hook.options import XLA, Options
from lazyir.hook.patches import once_imported
from lazyir.verify.merge import merged

if TYPE_CHECKING:
    from lazyir.hook.pytorch.sessions.session import Session

WATCHES: dict[int, ThreadWatch] = {}
"""The innermost of each thread."""


class ThreadWatch:
    """A watch that begins inside another takes over from it, and what it finds counts for both."""

    def __init__(self, options: Options, progress: Callable[[Report], None]) -> None:
        """`progress` is given the report so far: at the first use of the device, and whenever its findings change."""
        self.options, self._progress = options, progress
        self.used = self.imported = False
        self._thread, self.outer = threading.get_ident(), WATCHES.get(threading.get_ident())
        self._reports: list[Report] = []
        self._session: Session | None = None
        self._waiting = ExitStack()

    def begin(self) -> None:
        if self.outer:
            self.outer._pause()
        WATCHES[self._thread] = self
        self._resume()

    def end(self, program_ended: bool) -> list[Report]:
        """The reports on each part of the thread's work, if it used the device at all."""
        while self._thread in WATCHES and WATCHES[self._thread] is not self:
            WATCHES[self._thread].end(program_ended)
        try:
            self._pause(program_ended)
        finally:
            WATCHES.pop(self._thread, None)
            if outer := self.outer:
                outer._reports += self._reports
                if self.used:
                    outer._so_far(Report())
                WATCHES[self._thread] = outer
                outer._resume()
        return [report.filtered(ignore=self.options.ignore) for report in self._reports]

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._pause()
        try:
            yield
        finally:
            self._resume()

    def _resume(self) -> None:
        self._waiting.enter_context(once_imported(self.options.package, lambda _: self._attached()))

    def _pause(self, program_ended: bool = False) -> None:
        session, self._session = self._session, None
        self._waiting.close()
        if not session:
            return
        try:
            report = session.stop(program_ended)
        except Exception as error:
            report = _failure("internal-error", "lazyir failed to write its report", error)
        if session.used or report.unchecked:
            self._reports.append(report)

    def _so_far(self, report: Report) -> None:
        self.used = True
        self._progress(merged([*self._reports, report]).filtered(ignore=self.options.ignore))

    @contextmanager
    def _attached(self) -> Iterator[None]:
        self.imported, session = True, None
        try:
            if threading.get_ident() != self._thread:
                raise RuntimeError("another thread imported it")
            session = self._new_session()
            session.start()
            self._session = session
        except Exception as error:
            self._reports.append(_failure("not-attached", f"lazyir cannot attach to {self.options.package}", error))
            if session:
                session.detach()
        yield

    def _new_session(self) -> Session:
        if self.options.device == XLA:
            from lazyir.hook.pytorch.sessions.xla_session import XlaSession

            return XlaSession(self.options, self._so_far)
        from lazyir.hook.pytorch.devices import DirectDevice
        from lazyir.hook.pytorch.sessions.session import Session

        return Session(self.options, DirectDevice(self.options.device), self._so_far)


def _failure(code: Code, what: str, error: Exception) -> Report:
    entry = Unchecked("everything", f"{what}: {type(error).__name__}: {error}", code=code)
    return Report(unchecked=(entry,), coverage=Coverage())


def _forget_in_child() -> None:
    """A forked process, such as a data loader's worker, must not go on with its parent's watch."""
    for watch in WATCHES.values():
        session, watch._session, watch.outer = watch._session, None, None
        watch._waiting.close()
        if session:
            session.detach()
    WATCHES.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
