"""Run a script or a module as `python` would."""

import os
import pkgutil
import runpy
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from lazyir.errors import InputError

_LAUNCHERS = (__file__, runpy.run_path.__code__.co_filename)


def require_program(target: str, is_module: bool) -> None:
    """Raise unless there is such a program. None of it is imported, since that must happen while it is watched."""
    if not is_module and not os.path.exists(target):
        raise InputError(f"there is no script {target}; give a Python file, or a module with -m, as to `python`")
    top = target.partition(".")[0]
    if is_module and not (top.isidentifier() and (PathFinder.find_spec(top, [os.getcwd()]) or find_spec(top))):
        raise InputError(f"there is no module {target}")


def run_program(target: str, arguments: Sequence[str], is_module: bool) -> int:
    """Run it as `__main__`, and return the status with which Python would exit."""
    sys.argv, path = ["-m" if is_module else target, *arguments], os.path.abspath(target)
    main = sys.modules["__main__"] = ModuleType("__main__")
    try:
        if is_module or pkgutil.get_importer(path):  # A folder and a zip file hold a module `__main__`.
            sys.path[0] = os.getcwd() if is_module else path
            runpy._run_module_as_main(target if is_module else "__main__", is_module)  # type: ignore[attr-defined]
        else:
            sys.path[0] = os.path.dirname(os.path.realpath(path))
            _run_file(path, main)
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        _show(error)
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _run_file(path: str, main: ModuleType) -> None:
    """`runpy.run_path` would put the same spelling in `__file__` and `sys.argv`; Python makes the first absolute."""
    with open(path, "rb") as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    runpy._run_code(code, vars(main), mod_name="__main__", script_name=path)  # type: ignore[attr-defined]


def _show(error: BaseException) -> None:
    """The program's traceback, without the frames of lazyir and its launcher."""
    if sys.excepthook is not sys.__excepthook__:
        sys.excepthook(type(error), error, error.__traceback__)
        return
    shown, folder = traceback.TracebackException.from_exception(error), Path(__file__).parents[1]
    shown.stack[:] = [f for f in shown.stack if f.filename not in _LAUNCHERS and folder not in Path(f.filename).parents]
    print("".join(shown.format()), end="", file=sys.stderr)
