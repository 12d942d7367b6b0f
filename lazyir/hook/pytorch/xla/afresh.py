"""Compile and run a module without torch-xla's cache of executables.

That would show in the program's metrics. So while the program is running it is done in a child process:
`python -m lazyir.hook.pytorch.xla.afresh FOLDER`.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import torch_xla

from lazyir.hook.pytorch.arrays import array_of, tensor_of
from lazyir.ops.dtypes import Array, numpy_type, xla_type
from lazyir.oracle.records import Incomparable

_C = torch_xla._XLAC
_CHILD_SECONDS = 600
_LOGS = ("XLA_SAVE_TENSORS_FILE", "XLA_METRICS_FILE", "XLA_SAVE_HLO_FILE", "PT_XLA_DEBUG", "PT_XLA_DEBUG_LEVEL")


def run_here(proto: bytes, inputs: Sequence[Array]) -> list[Array]:
    computation = _C._xla_op_computation_from_module_proto("lazyir", proto)
    tensors = [tensor_of(array, getattr(torch, array.dtype.name)) for array in inputs]
    on_device = _C._xla_tensors_from_aten(tensors, [_C._xla_get_default_device()] * len(tensors))
    results = _C._xla_user_computation("xla::_op_lazyir", on_device, computation)
    return [array_of(tensor) for tensor in _C._xla_get_cpu_tensors(results)]


def run_in_child(proto: bytes, inputs: Sequence[Array]) -> list[Array]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "module.pb").write_bytes(proto)
        _save(folder / "inputs.npz", inputs)
        environment = {key: value for key, value in os.environ.items() if key not in _LOGS}
        command = [sys.executable, "-m", __name__, name]
        done = subprocess.run(command, env=environment, capture_output=True, timeout=_CHILD_SECONDS, check=False)
        if done.returncode:
            last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise Incomparable("not-located", f"a second process could not compile the graph: {last}")
        return _load(folder / "outputs.npz")


def _save(path: Path, arrays: Sequence[Array]) -> None:
    """An `.npz` file keeps the bytes of bfloat16 but not its name, so each key has the type."""
    np.savez(path, **{f"{position} {xla_type(array.dtype)}": array for position, array in enumerate(arrays)})  # type: ignore[arg-type]


def _load(path: Path) -> list[Array]:
    with np.load(path) as file:
        return [file[key].view(numpy_type(key.partition(" ")[2])) for key in file.files]


if __name__ == "__main__":
    _folder = Path(sys.argv[1])
    _save(_folder / "outputs.npz", run_here((_folder / "module.pb").read_bytes(), _load(_folder / "inputs.npz")))
