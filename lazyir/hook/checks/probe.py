"""Settle a suspect by compiling its side graph afresh, which gives the device's own value of every call.

Compiling would show in the program's metrics, so it is done once the program has ended, or else in a child process:
`python -m lazyir.hook.checks.probe FOLDER`.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from lazyir.hook.arrays import tensor_of
from lazyir.hook.checks.blame import device_evidence
from lazyir.hook.checks.ledger import Ledger
from lazyir.hook.checks.norms import variance_cancels
from lazyir.hook.checks.results import Result, Suspect, first_wrong
from lazyir.hook.checks.side import SideGraph
from lazyir.hook.checks.tolerance import close, epsilon_of, slack
from lazyir.hook.checks.wording import cancelled_variance, contrast
from lazyir.hook.lowered import Lowered
from lazyir.hook.sites import Sites
from lazyir.hook.xla import Xla
from lazyir.ops.dtypes import Array, convert, numpy_type, xla_type

_NOTICEABLE = 2e-3
_CHILD_SECONDS = 600
_LOGS = ("XLA_SAVE_TENSORS_FILE", "XLA_METRICS_FILE", "XLA_SAVE_HLO_FILE", "PT_XLA_DEBUG", "PT_XLA_DEBUG_LEVEL")
_ONE_CALL = 300
"""More steps than this between two pins means that the calls in between were not recorded."""


def locate(suspect: Suspect, xla: Xla, sites: Sites, ledger: Ledger, program_ended: bool) -> None:
    side, result, execution = suspect.side, suspect.result, suspect.execution
    fresh = _fresh(side.lowered, xla, program_ended)
    values = dict(zip(side.pinned, fresh, strict=True)) if fresh else {}
    site = sites.of(side.graph.nodes[result.step]) or execution.site
    if values and retract_refuted(values, suspect.side, ledger):
        return
    if suspect.foreign and values and _agree(values[result.step], result.interpreted):
        notes = ["compiled afresh, the graph gives the right values"]
        ledger.prove(device_evidence(site, side, result, "cache", notes))
    elif values and (local := _first_wrong_call(side, values, xla.hardware())):
        site = sites.of(side.graph.nodes[local.step]) or site
        if not variance_cancels(side, local.step, values):
            notes = ["the graph was compiled afresh, and this call was given the device's own values"]
            ledger.prove(device_evidence(site, side, local, "compiler", notes))
        elif not close(local.device, local.interpreted, _NOTICEABLE):
            ledger.add(cancelled_variance(site, *contrast(local.device, local.interpreted, ("device", "graph"))))
    elif not side.tips(result.step) and not (suspect.foreign and not values):
        ledger.prove(device_evidence(site, side, result, "compiler"))
    elif not (values and _agree(values[result.step], result.device)):
        reason = (
            "the device's values differ from the graph's, and compiling it afresh did not tell a fault from rounding"
        )
        ledger.leave(f"the result of {site} at {site.source}", reason)


def retract_refuted(values: dict[int, Array], side: SideGraph, ledger: Ledger) -> bool:
    """Withdraw each finding about a value that the device has just as eager does."""
    refuted = [key for step, (key, eager) in side.disputed.items() if step in values and _agree(values[step], eager)]
    for key in refuted:
        ledger.retract(key)
    return bool(refuted)


def _agree(actual: Array, expected: Array) -> bool:
    relative = slack(epsilon_of(expected)) if epsilon_of(expected) else 0.0
    return actual.shape == expected.shape and actual.dtype == expected.dtype and close(actual, expected, relative)


def _first_wrong_call(side: SideGraph, values: dict[int, Array], hardware: str) -> Result | None:
    """Each pin is interpreted from the device's values of the earlier ones, so no rounding has room to grow."""
    known: dict[int, Array] = {}
    for step in sorted(values):
        inside, _ = side.reach([step], lambda number: number not in known)
        random = hardware != "CPU" and any(part.reading.name.startswith("rng") for part in inside)
        if len(inside) <= _ONE_CALL and not random and (computed := side.compute([step], known)):
            result = Result(step, values[step], convert(computed[0], values[step].dtype))
            if first_wrong([result], side, hardware, strict=False, known=known):
                return result
        known[step] = values[step]
    return None


def _fresh(lowered: Lowered | None, xla: Xla, program_ended: bool) -> list[Array] | None:
    if not (lowered and lowered.proto):
        return None
    if program_ended:
        return xla.run_afresh(lowered.proto, _tensors(lowered.inputs))
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "module.pb").write_bytes(lowered.proto)
        _save(folder / "inputs.npz", lowered.inputs)
        environment = {key: value for key, value in os.environ.items() if key not in _LOGS}
        command = [sys.executable, "-m", __name__, name]
        done = subprocess.run(command, env=environment, capture_output=True, timeout=_CHILD_SECONDS, check=False)
        return None if done.returncode else _load(folder / "outputs.npz")


def _tensors(arrays: Sequence[Array]) -> list[torch.Tensor]:
    return [tensor_of(array, getattr(torch, array.dtype.name)) for array in arrays]


def _save(path: Path, arrays: Sequence[Array]) -> None:
    """An `.npz` file keeps the bytes of bfloat16 but not its name, so each key has the type."""
    np.savez(path, **{f"{position} {xla_type(array.dtype)}": array for position, array in enumerate(arrays)})  # type: ignore[arg-type]


def _load(path: Path) -> list[Array]:
    with np.load(path) as file:
        return [file[key].view(numpy_type(key.partition(" ")[2])) for key in file.files]


if __name__ == "__main__":
    _folder = Path(sys.argv[1])
    _inputs = _tensors(_load(_folder / "inputs.npz"))
    _save(_folder / "outputs.npz", Xla().run_afresh((_folder / "module.pb").read_bytes(), _inputs))
