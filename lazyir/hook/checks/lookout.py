"""Notice the first NaN of a run where that is nearly free, for the steps that are not checked."""

import cmath
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from lazyir.findings import Finding
from lazyir.hook.arrays import array_of
from lazyir.hook.checks.ledger import Ledger
from lazyir.hook.checks.wording import finding_at
from lazyir.hook.recording.schedule import Schedule
from lazyir.hook.sites import Site
from lazyir.ops.dtypes import widen

_SWEEP_EVERY = 16
"""Reading results waits for the device, which the program may not do in every step."""
_LARGEST_SWEPT = 1 << 14
_PRINTED = re.compile(r"\bnan\b", re.IGNORECASE)


def has_nan(value: Any) -> bool:
    """`value` is what a read gave: a number, a CPU tensor or an array, their text, or a list of them."""
    if isinstance(value, float | complex):
        return cmath.isnan(value)
    if isinstance(value, torch.Tensor):
        return value.is_cpu and value.layout == torch.strided and has_nan(array_of(value.detach()))
    if isinstance(value, np.ndarray):
        return value.dtype.kind not in "biu" and bool(np.isnan(widen(value)).any())
    if isinstance(value, str):
        return bool(_PRINTED.search(value))
    return isinstance(value, list | tuple) and any(map(has_nan, value))


class Lookout:
    def __init__(self, schedule: Schedule, ledger: Ledger) -> None:
        self._schedule, self._ledger = schedule, ledger
        self._clean: dict[Site, int] = {}
        """The last step in which each site gave no NaN."""
        self.sighting: Finding | None = None
        """What is said if no checked step shows where the NaN was made."""

    @property
    def hopeful(self) -> bool:
        """No NaN has been seen yet."""
        return not self.sighting and not self._ledger.has("nan")

    def sees(self, site: Site, value: Any) -> bool:
        """Whether `value` has the first NaN."""
        if not (self._schedule.unchecked and self.hopeful):
            return False
        step = self._schedule.step
        if not has_nan(value):
            self._clean[site] = step
            return False
        # A loss is often read after its step's sync, and the NaN of a gradient reaches only the next loss.
        start = max(0, self._clean.get(site, step - _SWEEP_EVERY) - 1)
        message = f"{site} gives NaN, and the call that made it was not checked"
        remedy = f"find that call by running again with --steps {start}:{step + 1}"
        details = {"kind": "NaN", "step": step}
        self.sighting = finding_at(
            site, "nan", "warning", message, f"first seen at step {step}", remedy=remedy, stage=None, details=details
        )
        return True

    def swept(self, tensors: Iterable[torch.Tensor]) -> Iterator[torch.Tensor]:
        """Those of `tensors` to look at after this sync. A NaN in a model soon reaches its loss, biases and norms."""
        if self._schedule.step % _SWEEP_EVERY == 0 and self.hopeful:
            yield from (x for x in tensors if x.is_floating_point() and x.numel() <= _LARGEST_SWEPT)

    def report(self) -> None:
        if not self.sighting or self._ledger.has("nan"):
            return
        if self._ledger.guilty:
            what = f"the origin of the NaN that was {self.sighting.evidence[-1]}"
            self._ledger.leave(what, f"it may follow from an error above; if not, {self.sighting.remedy}")
        else:
            self._ledger.add(self.sighting)
