"""Compare the gradients that left a call with eager's vector-Jacobian product of that call alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, reduce

import numpy as np
import torch

from lazyir.hook.arrays import array_of, borrowed, numpy_dtype
from lazyir.hook.calls import Forward, Gradients, Pin, Trace
from lazyir.hook.checks import eager
from lazyir.hook.checks.drift import DRIFT, UNSEEN, differs_in_few, follows_from_drift
from lazyir.hook.checks.eager import Incomparable, value_of
from lazyir.hook.checks.latitude import leaves_open
from lazyir.hook.checks.ledger import Ledger
from lazyir.hook.checks.mismatch import Mismatch
from lazyir.hook.checks.tolerance import UNDECIDED, close, epsilon_of, judge, slack, typical
from lazyir.interp.nonfinite import all_finite
from lazyir.ops.dtypes import Array, convert, widen

_TANGLED = "gradients reach the inside of this call by a way that lazyir cannot follow"
_NUDGE = 1e-9


def check_gradients(gradients: Gradients, trace: Trace, device: str, ledger: Ledger) -> None:
    derivative = gradients.derivative
    outgoing: dict[int, list[Pin]] = {}
    for position, pin in gradients.outgoing:
        outgoing.setdefault(position, []).append(pin)
    try:
        if not gradients.incoming:
            raise Incomparable(_TANGLED)
        if gradients.doubt or not derivative.forward:
            raise Incomparable(gradients.doubt or derivative.doubt)
        mismatch = _compare(gradients, derivative.forward, outgoing, trace, device) if outgoing else None
        if mismatch and ledger.guilty:
            eager.require_as_declared([*gradients.incoming.values(), *mismatch.call.before.values()])
        if mismatch and mismatch.call.segment in ledger.diverged:
            raise Incomparable("the device's results of its forward pass already differ")
        if mismatch and derivative.tangled:
            raise Incomparable(_TANGLED)
    except Incomparable as reason:
        ledger.skip(derivative.site, str(reason), len(outgoing))
    else:
        ledger.count(derivative.site, len(outgoing), agreed=not mismatch)
        if mismatch:
            ledger.mismatch(mismatch)
    derivative.passes -= 1
    if not derivative.passes:
        derivative.forward, derivative.doubt = None, "an earlier step has already used up its forward values"


def _compare(
    gradients: Gradients, forward: Forward, outgoing: Mapping[int, Sequence[Pin]], trace: Trace, device: str
) -> Mismatch | None:
    call = forward.call
    spans, known = [gradients.span], list(gradients.incoming.values())
    if call.segment == trace.segment:
        spans.append(call.span)
        known += [*call.before.values(), *call.draws]
    expected = _product(gradients, forward, list(outgoing), device, eager.SINGLE if call.autocast else {})
    operands = [value_of(pin) for pin in (*gradients.incoming.values(), *call.before.values())]

    @cache
    def in_double() -> dict[int, Array]:
        try:
            return _product(gradients, forward, list(outgoing), device, eager.DOUBLE)
        except Incomparable:
            return {}

    for position, pins in outgoing.items():
        slot = call.operands[position]
        parts = [convert(value_of(pin), numpy_dtype(pin.dtype)) for pin in pins]
        actual = _total(parts)
        if actual.shape != expected[position].shape:
            return Mismatch("shape", call, slot, pins[0], actual, expected[position], gradients=gradients)

        def both_in_double(pins: Sequence[Pin] = pins, position: int = position) -> tuple[Array | None, Array | None]:
            values = trace.precisely(pins, spans, known) if call.segment == trace.segment else None
            return _total(values) if values else None, in_double().get(position)

        epsilon = max(trace.epsilon(*spans), epsilon_of(*parts, *operands))
        verdict = judge(actual, expected[position], epsilon, both_in_double, operands)
        if verdict == "same":
            continue
        if call.executed or gradients.executed:
            if call.segment != trace.segment:
                raise Incomparable(UNSEEN)
            if follows_from_drift(actual, expected[position], known, trace):
                continue
        if call.segment != trace.segment and forward.drifts:  # The device differentiates at its own forward values.
            reach = max(DRIFT, slack(epsilon)) * max(map(typical, operands[len(gradients.incoming) :]))
            tipped = _is_subgradient(actual, gradients, forward, position, device, epsilon, reach)
            if tipped or differs_in_few(actual, expected[position], epsilon):
                raise Incomparable(UNSEEN)
        if verdict == "undecided":
            raise Incomparable(UNDECIDED)
        if leaves_open(call, operands[len(gradients.incoming) :]):
            raise Incomparable("it depends on a choice that PyTorch leaves open")
        if any(other.family and other.family.edited > forward.time for other in (*call.operands, *call.results)):
            raise Incomparable("a tensor of its forward call was changed through `.data` before the backward pass")
        mismatch = Mismatch("values", call, slot, pins[0], actual, expected[position], gradients=gradients)
        if verdict == "imprecise":
            return replace(mismatch, aspect="precision")
        kink = _is_subgradient(actual, gradients, forward, position, device, epsilon, _NUDGE)
        return replace(mismatch, aspect="kink") if kink else mismatch
    return None


def _is_subgradient(
    actual: Array, gradients: Gradients, forward: Forward, position: int, device: str, epsilon: float, reach: float
) -> bool:
    """Whether `actual` lies between eager's gradients at `reach` below and above the operand."""
    if actual.dtype.kind == "c" or not all_finite(actual):
        return False
    try:
        below, above = (
            _product(gradients, forward, [position], device, eager.DOUBLE, nudge)[position] for nudge in (-reach, reach)
        )
    except Incomparable:
        return False
    return close(actual, np.clip(widen(actual), np.minimum(below, above), np.maximum(below, above)), slack(epsilon))


def _total(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.asarray(reduce(np.add, map(widen, parts)))


def _product(
    gradients: Gradients,
    forward: Forward,
    positions: Sequence[int],
    device: str,
    widening: eager.Widening,
    nudge: float = 0.0,
) -> dict[int, Array]:
    """Eager's gradient for the operand at each of `positions`, once `nudge` is added to those operands."""
    call = forward.call
    slots = [call.bases.get(slot, slot) for slot in (call.operands[n] for n in positions)]
    tensors = eager.copies(call, widening, read_only=slots if forward.pure and not nudge else ())
    inputs = [tensors[slot].requires_grad_() for slot in slots]
    for tensor in inputs if nudge else ():
        tensor.data += nudge
    try:
        with torch.enable_grad():
            for slot in call.written:
                base = call.bases.get(slot, slot)
                tensors[slot] = tensors[base] = tensors[base].clone()
                if slot in forward.windows:
                    tensors[slot] = tensors[base].as_strided(*forward.windows[slot])
            tensors |= zip(call.results, eager.run(call, tensors, device, widening), strict=False)
            outputs = [tensors[call.bases.get(slot, slot)] for slot in (call.outputs[n] for n in gradients.incoming)]
            seeds = [
                borrowed(value_of(pin), output.dtype)
                for pin, output in zip(gradients.incoming.values(), outputs, strict=True)
            ]
            for output, seed in zip(outputs, seeds, strict=True) if gradients.derivative.tangled else ():
                output.register_hook(lambda _, seed=seed: seed)  # It includes what the other results send back.
            found = torch.autograd.grad(outputs, inputs, seeds, allow_unused=True)
    except Incomparable:
        raise
    except Exception as error:
        raise Incomparable(f"eager PyTorch cannot differentiate it: {eager.first_line(error)}") from None
    return {
        position: array_of(
            torch.zeros_like(tensor) if gradient is None or gradient._is_zerotensor() else gradient.to_dense()
        )
        for position, tensor, gradient in zip(positions, inputs, found, strict=True)
    }
