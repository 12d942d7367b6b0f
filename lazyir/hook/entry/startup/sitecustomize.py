"""Python runs this as it starts in each process that a watched program launches, whatever launches it.

That Python may be another one, without lazyir, and then nothing may change for it.
"""

import contextlib
import importlib
import os
import sys

_folder, _own = os.path.dirname(__file__), sys.modules.pop("sitecustomize")
sys.path[:] = [entry for entry in sys.path if entry != _folder]
try:
    importlib.import_module("sitecustomize")  # The one that this stands in front of.
except ModuleNotFoundError as _error:
    if _error.name != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", _own)
    with contextlib.suppress(Exception):
        importlib.import_module("lazyir.hook.entry.ranks").await_package()
