"""Record the capture of a program beside it, without any folder's name in it. Needs torch-xla.

    python -m tests.captures.record samples/elu_gradient.py

The files in `version1/` were made so. They stand for what users have saved: add to them, and never replace one.
"""

import os
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import lazyir

if __name__ == "__main__":
    program = Path(sys.argv[1])
    os.chdir(program.parent)
    with tempfile.TemporaryDirectory() as folder:
        with lazyir.watch(out=folder):
            runpy.run_path(program.name)
        (capture,) = Path(folder).iterdir()
        shutil.copy(capture, f"{program.stem}.lazyir")
