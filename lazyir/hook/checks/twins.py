"""Repeat each call on CPU twins of its operands, and compare.

Every call starts from the device's own values, so it is judged free of the rounding of earlier calls. Only strides and
shared memory carry over from call to call, which is what shows a write that reaches the wrong tensors.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

import numpy as np
import torch

from lazyir.hook.arrays import array_of, fill, numpy_dtype, tensor_of
from lazyir.hook.calls import Call, Divergence, Family, Forward, Pin, Slot, Trace
from lazyir.hook.checks import eager
from lazyir.hook.checks.drift import follows_from_drift
from lazyir.hook.checks.eager import Incomparable, value_of
from lazyir.hook.checks.latitude import UNINITIALISED, excuse
from lazyir.hook.checks.layouts import MISINFORMED, Layouts, sees_storage
from lazyir.hook.checks.ledger import Ledger
from lazyir.hook.checks.mismatch import Mismatch
from lazyir.hook.checks.norms import is_biased_variance
from lazyir.hook.checks.tolerance import UNDECIDED, close, epsilon_of, judge
from lazyir.hook.checks.wording import reshaped_host
from lazyir.ops.dtypes import Array, convert

Tensors = Mapping[Slot, torch.Tensor]


class Twins:
    def __init__(self, device: str, ledger: Ledger) -> None:
        self._device, self._ledger, self._time = device, ledger, 0
        self._layouts = Layouts()

    def replay(self, call: Call, trace: Trace) -> None:
        call.segment = trace.segment
        self._time += 1
        self._layouts.follow(call)
        for slot in call.written:
            if slot.family and (call.about.name == ".data =" or _is_data(slot)):
                slot.family.edited = self._time
        if call.crowded:
            reason = "the tensor has many live views, and only the oldest and the newest are compared"
            self._ledger.leave(f"what {call.site} at {call.site.source} does to other views", reason)
        if call.host and call.about.repeatable:
            self._compare_host(call, call.host)
        if not (call.outputs or call.raised):
            return self._read(call)
        try:
            if not call.about.repeatable:
                raise Incomparable("it is not a plain PyTorch computation, so lazyir does not repeat it")
            mismatch = self._compare(call, trace)
            if mismatch and self._ledger.guilty:
                eager.require_as_declared(call.before.values())
        except Incomparable as reason:
            self._ledger.skip(call.site, str(reason), len(call.outputs))
            if call.derivative:
                call.derivative.doubt = str(reason)
            return abandon(call)
        self._ledger.count(call.site, len(call.outputs), agreed=not mismatch)
        if not mismatch:
            if self._layouts.misled(call):
                self._ledger.leave(f"what {call.site} at {call.site.source} would be given in eager", MISINFORMED)
            return self._check_relatives(call)
        culprit = next((slot for slot in call.operands if slot.wrong), None)
        if culprit:
            self._report_divergence(culprit, call)
        elif not any(slot.family and slot.family.blamed for slot in call.written):
            self._ledger.mismatch(mismatch)
        for slot in call.outputs:
            if slot.family:
                slot.family.blamed = True
        if call.derivative:
            call.derivative.doubt = "its forward call already differs"
        abandon(call)

    def _read(self, call: Call) -> None:
        for slot in call.operands:
            if slot.wrong and call.about.name != "backward":
                self._report_divergence(slot, call)

    def _compare_host(self, call: Call, host: Pin) -> None:
        """The values are the device's own results, which are compared with the graph's."""
        try:
            (expected,) = eager.run(replace(call, random=False), eager.copies(call, {}), self._device)
        except Incomparable:
            return
        except Exception as error:
            self._ledger.mismatch(Mismatch("raises", call, error=f"{type(error).__name__}: {eager.first_line(error)}"))
            return
        if expected.shape != host.shape:
            self._ledger.add(reshaped_host(call.site, host.shape, tuple(expected.shape)))

    def _report_divergence(self, slot: Slot, reader: Call) -> None:
        assert slot.wrong and slot.family
        write, pin, expected = slot.wrong
        self._ledger.mismatch(Mismatch("alias", write, slot, pin, pin.value, expected, reader=reader))
        _distrust(slot.family)

    def _compare(self, call: Call, trace: Trace) -> Mismatch | None:
        twins = {slot: _load(slot, pin) for slot, pin in call.before.items()}
        versions = {slot: twin._version for slot, twin in twins.items()}
        stored = twins[call.written[0]].untyped_storage().nbytes() if call.written else 0
        windows = _windows(call, twins)
        try:
            results = self._run(call, twins)
        except Incomparable:
            raise
        except Exception as error:
            if call.raised:
                return None
            self._layouts.doubt(call)
            return Mismatch("raises", call, error=f"{type(error).__name__}: {eager.first_line(error)}")
        if call.raised:
            return Mismatch("answers", call, error=call.raised)
        if call.results and len(results) != len(call.results):
            raise Incomparable("it returns both CPU and device tensors")
        for slot, result in zip(call.results, results, strict=False):
            _adopt(slot, result, call, twins)
        for slot in call.operands:
            if twins[slot]._version != versions[slot] or slot in call.after:
                slot.holds = None
        precise = cache(lambda: self._in_double(call))
        for slot in dict.fromkeys([*call.outputs, *(slot for slot in call.operands if slot.holds is None)]):
            if slot.wrong and slot not in call.outputs:
                continue
            if call.about.name.startswith("resize"):
                _fill_new_memory(slot, call.after[slot], stored)
            if mismatch := self._compare_one(call, slot, trace, precise):
                return mismatch
        if call.derivative and windows is not None:
            kept = replace(call, derivative=None, after=call.after if call.random else {})
            pure = not call.written and all(slot.holds is not None for slot in call.operands)
            call.derivative.forward = Forward(kept, windows, self._time, pure, trace.drifts(call.before.values()))
        elif call.derivative:
            call.derivative.doubt = "it writes to a view whose place in its base is not known"
        return None

    def _run(self, call: Call, twins: Tensors) -> list[torch.Tensor]:
        """Autocast picks its types by device. So eager computes in float32, and the result takes the device's type."""
        if not call.autocast or call.written or any(slot.origin or slot in twins for slot in call.results):
            return eager.run(call, twins, self._device)
        single = {slot: twin.to(eager.SINGLE.get(twin.dtype, twin.dtype)) for slot, twin in twins.items()}
        results = eager.run(call, single, self._device, eager.SINGLE)
        for slot in call.operands:
            if single[slot] is not twins[slot] and slot in call.after:
                twins[slot].copy_(single[slot])
        types = [call.after[slot].dtype for slot in call.results]
        return [
            result.to(dtype) if result.is_floating_point() and dtype.is_floating_point else result
            for result, dtype in zip(results, types, strict=False)
        ]

    def _in_double(self, call: Call) -> dict[Slot, Array]:
        if any(slot.wrong for slot in call.operands) or sees_storage(call):
            return {}
        if call.written and _shares_memory(call):
            return {}
        try:
            tensors = eager.copies(call, eager.DOUBLE)
            tensors |= zip(call.results, eager.run(call, tensors, self._device, eager.DOUBLE), strict=False)
        except Exception:
            return {}
        return {slot: array_of(tensor) for slot, tensor in tensors.items()}

    def _compare_one(
        self, call: Call, slot: Slot, trace: Trace, precise: Callable[[], dict[Slot, Array]]
    ) -> Mismatch | None:
        pin, twin = call.after.get(slot) or call.before[slot], slot.twin
        assert twin is not None
        actual, expected = value_of(pin), array_of(twin)
        if expected.shape == actual.shape != pin.shape and slot in call.before:
            self._ledger.mismatch(Mismatch("sizes", call, slot, pin, actual, expected.copy()))
        elif not expected.shape == actual.shape == pin.shape:
            return Mismatch("shape", call, slot, pin, actual, expected.copy())
        actual = convert(actual, numpy_dtype(pin.dtype))
        if twin.dtype != pin.dtype:
            return Mismatch("type", call, slot, pin, actual, expected.copy())
        if slot in call.results and not (slot.guessed or call.direct) and expected.shape == pin.shape:
            self._ledger.strides(call.site, twin, pin)
        if call.about.name in UNINITIALISED:
            return None
        operands = [value_of(call.before[operand]) for operand in call.operands]

        def both_in_double() -> tuple[Array | None, Array | None]:
            unchanged = [other for s, other in call.after.items() if s is not slot and s not in call.outputs]
            values = trace.precisely([pin], [call.span], [*call.before.values(), *call.draws, *unchanged])
            if values and not epsilon_of(actual):  # The node of an integer tensor can be a float.
                values = [convert(values[0], actual.dtype)]
            return values[0] if values else None, precise().get(slot)

        epsilon = max(trace.epsilon(call.span), epsilon_of(value_of(pin), expected))
        verdict = judge(actual, expected, epsilon, both_in_double, operands)
        if verdict == "same":
            if slot in call.outputs:
                slot.wrong = None
            return None
        if call.executed and follows_from_drift(actual, expected, call.before.values(), trace):
            return None
        if verdict == "undecided" and not any(operand.wrong for operand in call.operands):
            raise Incomparable(UNDECIDED)
        if reason := excuse(call, actual, expected, operands):
            raise Incomparable(reason)
        if is_biased_variance(call, slot, actual, expected):
            self._ledger.mismatch(Mismatch("variance", call, slot, pin, actual, expected.copy()))
            return None
        self._layouts.doubt(call)
        return Mismatch("precision" if verdict == "imprecise" else "values", call, slot, pin, actual, expected.copy())

    def _check_relatives(self, call: Call) -> None:
        """After a write, see whether each other tensor of the family changed as its twin did."""
        if call.raised:
            return abandon(call)
        written = [slot for slot in call.written if slot.family and slot.family.faithful]
        for slot in written:
            _load(slot, call.after[slot])
        for slot, pin in call.after.items() if written else ():
            if slot not in call.outputs and slot.twin is not None and pin.value is not None:
                expected = array_of(slot.twin)
                if expected.shape == pin.value.shape and close(convert(pin.value, expected.dtype), expected, 0):
                    slot.wrong = None
                elif not slot.wrong and slot.family and slot.family.faithful:
                    slot.wrong = Divergence(call, pin, expected.copy())


def abandon(call: Call) -> None:
    """What `call` made or changed is no longer what eager would have, so nothing more is concluded from it."""
    for slot in call.outputs:
        slot.twin = slot.holds = None
        slot.guessed = slot.family is not None
        if slot.family:
            _distrust(slot.family)


def _is_data(slot: Slot) -> bool:
    """Whether the tensor is some `x.data`, or a view of one."""
    while slot.origin and slot.origin.site.name != ".data":
        slot = slot.origin.operands[0]
    return slot.origin is not None


def _shares_memory(call: Call) -> bool:
    """Whether `call` writes to the memory of another operand, which separate copies of the operands would not show."""
    twins = [slot.twin for slot in call.operands if slot not in call.written and slot.twin is not None]
    written = [slot.twin for slot in call.written if slot.twin is not None]
    return any(np.shares_memory(array_of(target), array_of(twin)) for target in written for twin in twins)


def _distrust(family: Family) -> None:
    family.faithful = False
    for member in family.members:
        member.wrong = member.holds = None
        member.guessed = True


def _load(slot: Slot, pin: Pin) -> torch.Tensor:
    """The twin, with the values of `pin`; or still with eager's, if a write has left the device's wrong."""
    value, twin = value_of(pin), slot.twin
    if twin is not None and slot.wrong:
        return twin
    if twin is None or twin.shape != value.shape or twin.dtype != pin.dtype:
        if slot.family and (slot.derived or twin is not None):
            _distrust(slot.family)
        slot.twin = tensor_of(value, pin.dtype)
    elif slot.holds is not value or slot.family:
        fill(twin, value)
    slot.holds = value
    return slot.twin


def _adopt(slot: Slot, result: torch.Tensor, call: Call, twins: Tensors) -> None:
    """Make `result` the twin of `slot`, and note where the two sides disagree on what shares memory."""
    memory = result.untyped_storage().data_ptr()
    parents = [s for s in call.operands if memory and twins[s].untyped_storage().data_ptr() == memory]
    if slot not in call.written and bool(parents) != (slot.origin is not None or slot in twins):
        slot.split = call.site
    for parent in parents:
        slot.guessed |= parent.guessed
        slot.split = slot.split or parent.split
        if parent is not slot:
            Family.join(parent, slot)
    slot.twin, slot.holds = result.detach() if result.requires_grad else result, None


def _fill_new_memory(slot: Slot, pin: Pin, stored: int) -> None:
    """What a resize adds is uninitialised, so the device may put anything there."""
    twin = slot.twin
    if twin is not None and pin.value is not None and twin.is_contiguous() and twin.shape == pin.value.shape:
        kept = max(0, stored // twin.element_size() - twin.storage_offset())
        fill(twin.view(-1)[kept:], np.ravel(pin.value)[kept:])


def _windows(call: Call, twins: Tensors) -> dict[Slot, tuple[tuple[int, ...], tuple[int, ...], int]] | None:
    windows = {}
    for slot, base_slot in call.bases.items():
        view, base = twins[slot], twins[base_slot]
        if not (torch._C._is_alias_of(view, base) and base.is_contiguous()):
            return None
        windows[slot] = tuple(view.shape), view.stride(), view.storage_offset() - base.storage_offset()
    return windows
