"""Watch a live program. Only this package imports torch, and not before it is needed."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lazyir.hook.entry.job import watch
    from lazyir.hook.entry.magic import load_ipython_extension
    from lazyir.hook.pytorch.xla.capture import capture

__all__ = ["capture", "load_ipython_extension", "watch"]

_HOMES = {"capture": "pytorch.xla.capture", "load_ipython_extension": "entry.magic", "watch": "entry.job"}


def __getattr__(name: str) -> Any:
    """pytest loads this package for its plugin in every run, so importing it must cost nothing."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
