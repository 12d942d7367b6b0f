"""The two-way check: eager PyTorch on the CPU against a device whose values can be read as they are made."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from lazyir.hook.arrays import array_of
from lazyir.hook.calls import Call, Gradients, Pin, Runs, Slot
from lazyir.hook.checks import eager
from lazyir.hook.checks.gradients import check_gradients
from lazyir.hook.checks.ledger import Ledger
from lazyir.hook.checks.twins import Twins, abandon
from lazyir.hook.checks.wording import finding_at
from lazyir.ops.dtypes import Array

_COPIES = 16
"""Checking a call holds about this many times its largest tensor: both sides, before and after, and in float64."""
_PRODUCTS = ("conv", "linear", "mm", "matmul", "einsum", "tensordot", "attention", "lstm", "gru", "rnn", "cdist")
_PRODUCT_EPSILON = {"cuda": 2.0**-10, "tpu": 2.0**-7}
"""Accelerators may round the operands of a product: CUDA to TF32, and a TPU to bfloat16."""
_MOST_STRIDE_NOTES = 8


class DirectDevice:
    """The `Device` for any torch device. Each value is copied to the host when a call takes or makes it."""

    def __init__(self, kind: str, budget: int) -> None:
        self.type, self._largest = kind, budget // _COPIES

    def pin(self, tensor: torch.Tensor, previous: Pin | None = None) -> Pin:
        pin = Pin(tensor)
        if tensor.numel() * tensor.element_size() > self._largest:
            pin.lost = f"it has a tensor of more than {self._largest:,} bytes, which exceeds the budget; raise --memory"
        elif not tensor.is_meta:
            if self.type == "lazy":  # Or each read would run the pending graph again, with new random draws.
                torch._C._lazy._mark_step("", [], wait=True)
            pin.value = array_of(tensor.detach().cpu())
        return pin

    def is_pending(self, tensor: torch.Tensor) -> bool:
        return False

    def seed(self) -> Hashable:
        """A backend without a generator of its own draws from the CPU's."""
        module: Any = getattr(torch, self.type, None)
        states = [torch.get_rng_state(), *([module.get_rng_state()] if hasattr(module, "get_rng_state") else [])]
        return tuple(array_of(state).tobytes() for state in states)

    def runs(self) -> Runs:
        return Runs(0, 0)

    def autocasts(self) -> bool:
        if not hasattr(torch.amp, "is_autocast_available"):
            return self.type == "cuda" and bool(torch.is_autocast_enabled())
        return bool(torch.amp.is_autocast_available(self.type) and torch.is_autocast_enabled(self.type))

    def scope(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()

    def fallbacks(self) -> list[str]:
        return []


class _NoGraph:
    """The `Trace` of a call that left none."""

    segment = -1

    def __init__(self, epsilon: float) -> None:
        self._epsilon = epsilon

    def epsilon(self, *spans: range) -> float:
        return self._epsilon

    def precisely(self, pins: Sequence[Pin], spans: Sequence[range], known: Iterable[Pin]) -> list[Array] | None:
        return None

    def drifts(self, pins: Iterable[Pin]) -> bool:
        return False


class DirectCheck:
    def __init__(self, device: str, hardware: Callable[[], str], ledger: Ledger) -> None:
        self._device, self._ledger, self._twins = device, ledger, Twins(device, ledger)
        self._hardware, self._notes = hardware, 0
        self.interrupted = False
        """Set from another thread, to make `check` give up."""

    def check(self, log: Iterable[Call | Gradients]) -> None:
        self.interrupted = False
        for entry in log:
            if self.interrupted:
                return
            with self._ledger.guard("comparing a call"), torch.no_grad():
                if self._device == "meta":
                    self._outline(entry)
                elif isinstance(entry, Gradients):
                    check_gradients(entry, self._trace(entry.derivative.site.name), self._device, self._ledger)
                else:
                    self._replay(entry)

    def _trace(self, name: str) -> _NoGraph:
        narrow = _PRODUCT_EPSILON.get(self._hardware().lower(), 0.0)
        return _NoGraph(narrow if any(part in name for part in _PRODUCTS) else 0.0)

    def _replay(self, call: Call) -> None:
        for slot, pin in call.before.items() if self._device != "xla" else ():
            if slot.twin is None and pin.value is not None:
                slot.twin = _blank(pin)
                if slot.family and slot.derived:
                    slot.family.faithful = False
        alike = all(slot.twin is not None and slot.twin.stride() == call.before[slot].strides for slot in call.operands)
        self._twins.replay(call, self._trace(call.about.name))
        for slot in call.results if alike and self._device != "xla" else ():
            if slot.twin is not None:
                self._compare_strides(call, slot.twin, call.after[slot])

    def _compare_strides(self, call: Call, twin: torch.Tensor, pin: Pin) -> None:
        """Exactly, since the stride of a dimension of size 1 decides the memory format of later results."""
        differ = twin.numel() and twin.shape == pin.shape and twin.stride() != pin.strides
        if differ and self._notes < _MOST_STRIDE_NOTES:
            message = f"{call.site} gives other strides than in eager PyTorch"
            strides = f"for the shape {pin.shape}, eager's strides are {twin.stride()} and the device's {pin.strides}"
            details = {"actual": list(pin.strides), "expected": list(twin.stride())}
            finding = finding_at(call.site, "other-strides", "note", message, strides, stage=None, details=details)
            self._notes += self._ledger.add(finding)
        elif differ:
            self._ledger.leave("further differences in strides", f"only the first {_MOST_STRIDE_NOTES} are listed")

    def _outline(self, entry: Call | Gradients) -> None:
        """Meta tensors have no values, so eager is given ones, and only the form of its results is compared."""
        self._ledger.leave("all values and gradients", "meta tensors have none; shapes, types and strides are compared")
        if isinstance(entry, Gradients) or not entry.outputs or entry.raised:
            return
        call = entry
        try:
            results = self._run_on_ones(call)
        except eager.Incomparable as reason:
            return self._ledger.skip(call.site, str(reason), len(call.outputs))
        finally:
            abandon(call)
        agreed = True
        for slot, twin in results.items():
            pin = call.after[slot]
            if (twin.shape, twin.dtype) == (pin.shape, pin.dtype):
                self._compare_strides(call, twin, pin)
                continue
            agreed = False
            message = (
                f"{call.site} gives another {'type' if twin.shape == pin.shape else 'shape'} than in eager PyTorch"
            )
            lines = f"device: {pin.dtype} {pin.shape}", f"eager:  {twin.dtype} {tuple(twin.shape)}"
            self._ledger.add(finding_at(call.site, "wrong-result", "error", message, *lines, stage=None))
        self._ledger.count(call.site, len(results), agreed)

    def _run_on_ones(self, call: Call) -> dict[Slot, torch.Tensor]:
        if lost := next((pin.lost for pin in call.pins() if pin.lost), ""):
            raise eager.Incomparable(lost)
        if not call.about.repeatable:
            raise eager.Incomparable("it is not a plain PyTorch computation, so lazyir does not repeat it")
        twins = {slot: _blank(pin, int(pin.dtype.is_floating_point)) for slot, pin in call.before.items()}
        call.random = False
        try:
            with torch.random.fork_rng(devices=[]):
                results = eager.run(call, twins, self._device)
        except eager.Incomparable:
            raise
        except Exception as error:
            raise eager.Incomparable(f"with made-up values, eager raises: {eager.first_line(error)}") from None
        return {slot: twins[slot] for slot in call.written} | dict(zip(call.results, results, strict=False))


def _blank(pin: Pin, value: int = 0) -> torch.Tensor:
    """A CPU tensor that is laid out as the device's is."""
    extent = 1 + sum((size - 1) * stride for size, stride in zip(pin.shape, pin.strides, strict=True))
    storage = torch.full([extent if all(pin.shape) else 0], value, dtype=pin.dtype)
    return storage.as_strided(pin.shape, pin.strides).detach()
