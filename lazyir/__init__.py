"""Find where and why a lazily traced PyTorch/XLA program went wrong."""

import importlib
from typing import TYPE_CHECKING, Any

from lazyir.errors import Assumption, Error, InputError, Undetermined, Unsupported

if TYPE_CHECKING:
    from lazyir.api import check, load, parse, run

__all__ = ["Assumption", "Error", "InputError", "Undetermined", "Unsupported", "check", "load", "parse", "run"]


def __getattr__(name: str) -> Any:
    """Import the stages on first use, so that `lazyir --help` starts without NumPy."""
    if name in ("watch", "capture", "load_ipython_extension"):
        return getattr(importlib.import_module("lazyir.hook"), name)
    if name not in __all__:
        raise AttributeError(f"module 'lazyir' has no attribute {name!r}")
    return getattr(importlib.import_module("lazyir.api"), name)
