"""The context manager. It imports neither torch nor torch-xla before the program does, since both read the
environment as they load, and a script may set that first."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

from lazyir.errors import InputError
from lazyir.findings import Coverage, Report, Unchecked
from lazyir.hook.options import Options

if TYPE_CHECKING:
    from lazyir.hook.mismatch import Evidence
    from lazyir.hook.session import Session

_XLA = "torch_xla"


def require_xla() -> None:
    if _XLA not in sys.modules and not find_spec(_XLA):
        raise InputError("watching needs torch-xla: pip install 'lazyir[xla]'")


class Watcher:
    """Checks the torch-xla calls that are made inside its `with` block. Afterwards, `report` has the outcome."""

    _current: ClassVar[Watcher | None] = None

    def __init__(self, options: Options, *, whole_program: bool = False) -> None:
        self._options, self._whole_program = options, whole_program
        self._session: Session | None = None
        self._report: Report | None = None
        self._failure = "the program did not import torch_xla"
        self._finder = _AfterImport(_XLA, self._start)
        self._sinks: list[Callable[[Evidence], None]] = []

    @property
    def report(self) -> Report:
        if self._report is None:
            raise InputError("the report is ready once the `with lazyir.watch()` block has ended")
        return self._report

    def __enter__(self) -> Watcher:
        if Watcher._current:
            raise InputError("this program is already being watched, and watches cannot be nested")
        require_xla()
        Watcher._current, self._report = self, None
        if _XLA in sys.modules:
            self._start()
        else:
            sys.meta_path.insert(0, self._finder)
        return self

    def __exit__(self, *_: object) -> None:
        Watcher._current, session, self._session = None, self._session, None
        if self._finder in sys.meta_path:
            sys.meta_path.remove(self._finder)
        self._report = Report(unchecked=(Unchecked("everything", self._failure),), coverage=Coverage())
        if session:
            self._report = session.stop(self._whole_program).filtered(ignore=self._options.ignore)

    def _start(self) -> None:
        try:
            from lazyir.hook.session import Session

            self._session = Session(self._options)
            self._session.ledger.sinks = self._sinks
            self._session.start()
        except Exception as error:
            self._failure = f"lazyir cannot attach to this torch-xla: {type(error).__name__}: {error}"
            if self._session:
                self._session.ledger.leave("everything", self._failure)


def watch(
    *, steps: range | None = None, every: int | None = None, memory: int | None = None, ignore: Collection[str] = ()
) -> Watcher:
    """Compare eager PyTorch, the traced graph and the device, for the code inside a `with` block.

    By default, the first executions of each distinct graph are checked, and whatever could be a stale executable.

    Args:
        steps: Check exactly these steps, counted from 0; each sync ends one.
        every: Also check every Nth step.
        memory: The most bytes that checking a step may take; past it, only the static rules run.
        ignore: Rules whose findings are left out of the report.
    """
    return Watcher(Options(steps, every, memory, ignore))


class _AfterImport(MetaPathFinder):
    """Calls `action` once the module `name` has been executed."""

    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action = name, action

    def find_spec(self, fullname: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if fullname != self._name:
            return None
        specs = (finder.find_spec(fullname, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                if self in sys.meta_path:
                    sys.meta_path.remove(self)
                    self._action()

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec
