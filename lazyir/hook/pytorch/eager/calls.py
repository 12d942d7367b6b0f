"""Repeat each call in eager PyTorch, on CPU copies (shadows) of its operands, and compare.

Every call starts from the device's own values, so the rounding of earlier calls does not affect its verdict. Only
strides and shared memory carry over from call to call. That is how a write that reaches the wrong tensors shows.
"""

from dataclasses import replace
from itertools import chain

import numpy as np
import torch

from lazyir.hook.pytorch.arrays import array_of, numpy_dtype
from lazyir.hook.pytorch.eager import run as eager
from lazyir.hook.pytorch.eager.reruns import Reruns, is_elementwise
from lazyir.hook.pytorch.eager.shadow import Shadows
from lazyir.hook.pytorch.eager.unspecified import UNINITIALISED, is_running_extreme, valid_choice
from lazyir.hook.pytorch.records import Choice, Divergence, Family, Forward, Slot, TorchCall
from lazyir.numerics.calls import Judgement, judge
from lazyir.numerics.elements import close, epsilon_of, equal, slack
from lazyir.ops.dtypes import Array, convert, widen
from lazyir.oracle.excerpt import Excerpt, follows_from_drift
from lazyir.oracle.records import Aspect, Incomparable, Mismatch, Reason, Snapshot
from lazyir.oracle.reference import ReferenceGraph
from lazyir.oracle.rules.wording import first_line

UNDECIDED = Reason(
    "rounding-or-fault", "it differs slightly, and cannot be repeated in float64 to tell whether that is rounding"
)
ASPECTS: dict[str, Aspect] = {"different": "values", "imprecise": "precision", "slightly-imprecise": "slight"}
"""The `Aspect` of each verdict that leads to a finding."""


class CallCheck:
    """The comparison of one call."""

    def __init__(self, call: TorchCall, shadows: Shadows, graph: ReferenceGraph | None, setting: eager.Setting) -> None:
        self._call, self._shadows, self._graph, self._setting = call, shadows, graph, setting
        self.remarks: list[Mismatch] = []
        """Differences that are reported, but leave the results good enough to go on checking."""
        self._changed: list[Slot] = []
        self._windows: dict[Slot, tuple[tuple[int, ...], tuple[int, ...], int]] | None = None
        self._narrow: torch.dtype | None = None
        self._choice: Choice | Reason | None = None
        self._products = eager.Products(0.0 if graph else setting.product_epsilon)

    def compare(self) -> Mismatch | None:
        """The first difference that matters. Raises `Incomparable`."""
        call, shadows = self._call, self._shadows
        shadows.load()
        stored = shadows[call.written[0]].untyped_storage().nbytes() if call.written else 0
        self._windows = shadows.windows()
        try:
            with self._products.watching():
                results = self._run()
        except (Incomparable, MemoryError):
            raise
        except Exception as error:
            said = f"{type(error).__name__}: {first_line(error)}"
            return None if call.raised else Mismatch("raises", call, error=said)
        if call.raised:
            return Mismatch("answers", call, error=call.raised)
        if call.results and len(results) != len(call.results):
            raise Incomparable("no-eager-result", "it returns both CPU and device tensors")
        self._changed = [*shadows.changed(), *(slot for slot in call.operands if slot in call.after)]
        shadows.adopt(results)
        slots = list(dict.fromkeys([*call.outputs, *(slot for slot in self._changed if not slot.wrong)]))
        for slot in slots if call.about.name.startswith("resize") else ():
            shadows.accept_new_memory(slot, stored)
        mismatches = chain(map(self._compare_form, slots), map(self._compare_values, slots))
        return next(filter(None, mismatches), None)

    def forward(self, time: int) -> Forward | Reason:
        """What the backward pass of the call will be compared with."""
        call = self._call
        if self._windows is None:
            return Reason("unknown-layout", "it writes to a view whose place in its base is not known")
        if isinstance(choice := self._choice, Reason):
            return choice
        kept = replace(call, derivative=None, after=call.after if call.random else {})
        drifts = bool(self._graph and self._graph.drifts(call.before.values()))
        open_choice = self._graph.open_choice(call.snapshots()) if self._graph else None
        pure = not (call.written or self._changed)
        return Forward(kept, self._windows, time, pure, drifts, open_choice, self._narrow, choice)

    def _run(self) -> list[torch.Tensor]:
        """Autocast picks its types by device. So eager computes in float32, and the result takes the device's type."""
        call, shadows, device = self._call, self._shadows, self._setting.device
        if not call.autocast or call.written or any(slot.origin or slot in call.before for slot in call.results):
            return eager.run(call, shadows, device)
        types = [call.after[slot].dtype for slot in call.results]
        self._narrow = next((dtype for dtype in types[:1] if dtype in eager.SINGLE), None)
        single = {
            slot: eager.as_autocast(tensor, None if slot in call.after else self._narrow)
            for slot, tensor in shadows.items()
        }
        results = eager.run(call, single, device, eager.SINGLE)
        for slot in call.operands:
            if single[slot] is not shadows[slot] and slot in call.after:
                shadows[slot].copy_(single[slot])
        return [
            result.to(dtype) if result.is_floating_point() and dtype.is_floating_point else result
            for result, dtype in zip(results, types, strict=False)
        ]

    def _snapshot(self, slot: Slot) -> Snapshot:
        return self._call.after.get(slot) or self._call.before[slot]

    def _sides(self, slot: Slot) -> tuple[Array, Array]:
        """The device's values, in the tensor's type, and eager's."""
        snapshot = self._snapshot(slot)
        return convert(snapshot.require(), numpy_dtype(snapshot.dtype)), array_of(self._shadows[slot])

    def _mismatch(self, aspect: Aspect, slot: Slot, offenders: Array | None = None) -> Mismatch:
        actual, expected = self._sides(slot)
        return Mismatch(aspect, self._call, slot, self._snapshot(slot), actual, expected.copy(), offenders)

    def _compare_form(self, slot: Slot) -> Mismatch | None:
        snapshot, shadow = self._snapshot(slot), self._shadows[slot]
        shape = snapshot.require().shape
        if shadow.shape == shape != snapshot.shape and slot in self._call.before:
            self.remarks.append(self._mismatch("sizes", slot))
        elif not shadow.shape == shape == snapshot.shape:
            return self._mismatch("shape", slot)
        return self._mismatch("type", slot) if shadow.dtype != snapshot.dtype else None

    def _compare_values(self, slot: Slot) -> Mismatch | None:
        call, (actual, expected) = self._call, self._sides(slot)
        if call.about.name in UNINITIALISED:
            return None
        is_output = slot in call.outputs
        if is_output and not epsilon_of(actual) and not equal(actual, expected) and self._is_valid_choice():
            if slot is not call.outputs[0] and is_running_extreme(call):
                self._diverge(slot, expected)
            return None
        reruns = self._reruns(slot, actual.shape)
        verdict, offenders = self._judge(slot, actual, expected, reruns)
        if verdict == "same" or (is_output and self._is_valid_choice()):
            slot.wrong = None if is_output else slot.wrong
            return None
        if call.executed and self._graph and follows_from_drift(actual, expected, call.before.values(), self._graph):
            return None
        if verdict == "undecided" and not any(operand.wrong for operand in call.operands):
            raise Incomparable(*UNDECIDED)
        aspect = "variance" if self._is_biased_variance(slot, actual, expected) else ASPECTS.get(verdict, "values")
        if aspect in ("variance", "slight"):
            self.remarks.append(self._mismatch(aspect, slot, offenders))
            return None
        if not call.about.handles_nan and reruns.follow_from_nan(actual, offenders):
            aspect = "nan"
        return self._mismatch(aspect, slot, offenders)

    def _judge(self, slot: Slot, actual: Array, expected: Array, reruns: Reruns) -> Judgement:
        """A call may compute in the narrowest of its own types, and under autocast in whichever the graph has."""
        call, graph = self._call, self._graph
        operands = [call.before[operand].require() for operand in call.operands]
        epsilon = max(epsilon_of(self._snapshot(slot).require(), expected, *operands), self._products.epsilon)
        if call.autocast and graph:
            epsilon = max(epsilon, graph.epsilon(call.span))
        return judge(actual, expected, epsilon, operands, reruns)

    def _reruns(self, slot: Slot, shape: tuple[int, ...]) -> Reruns:
        call, graph = self._call, self._graph

        def in_double(values: eager.Values) -> Array:
            if call.about.sees_storage or any(x.wrong for x in call.operands) or self._shadows.overlap():
                raise Incomparable(*UNDECIDED)
            tensors = eager.copies(
                call, call.operands, values, eager.DOUBLE, shared=set(call.operands) - {*self._changed}
            )
            results = eager.run(_promoting_to_double(call), tensors, self._setting.device, eager.DOUBLE)
            tensors |= zip(call.results, results, strict=False)
            return array_of(tensors[slot])

        def parts() -> list[Excerpt]:
            changed = {slot, *call.outputs, *(slot.family.members if slot.family and slot in call.written else ())}
            unchanged = [x for other, x in call.after.items() if other not in changed]
            given = [*call.before.values(), *call.draws, *unchanged]
            return [Excerpt(graph, self._snapshot(slot).step, [call.span], given)] if graph else []

        operands = [call.before[operand] for operand in call.operands]
        return Reruns(in_double, operands, shape, lambda: is_elementwise(call, shape), parts)

    def _is_valid_choice(self) -> bool:
        """Whether the outputs differ from eager's only in a choice that PyTorch leaves open."""
        if self._choice is None:
            sides = [self._sides(slot) for slot in self._call.outputs]
            self._choice = valid_choice(self._call, [ours for ours, _ in sides], [eagers for _, eagers in sides])
        return self._choice is not None

    def _diverge(self, slot: Slot, expected: Array) -> None:
        """The device broke a tie differently from eager.

        Remember that, since it matters only once the tensor is read.
        """
        assert slot.layout
        Family.of(slot)
        slot.wrong, slot.layout.memory.kept = Divergence(self._call, self._snapshot(slot), expected.copy()), True

    def _is_biased_variance(self, slot: Slot, actual: Array, expected: Array) -> bool:
        """Whether a norm's running statistic is exactly what the biased estimate of the variance would make it."""
        call = self._call
        if not call.about.name.endswith(("batch_norm", "batch_norm_legit", "instance_norm")) or slot in call.results:
            return False
        args, kwargs = call.arguments
        momentum = kwargs.get("momentum", next((arg for arg in args if isinstance(arg, float)), 0.1))
        normalised = call.before[call.operands[0]]
        count = np.prod(normalised.shape[2:]) * (1 if "instance" in call.about.name else normalised.shape[0])
        kept = widen(call.before[slot].require()) * (1 - momentum)
        biased = kept + (widen(expected) - kept) * (count - 1) / count
        return close(actual, biased, slack(epsilon_of(actual, normalised.require())))


def _promoting_to_double(call: TorchCall) -> TorchCall:
    """A function of integers computes in the default type. That is shared by all threads, so no other call sets it."""
    dtypes = [call.before[slot].dtype for slot in call.operands[:1]]
    takes_integers = any(not (dtype.is_floating_point or dtype.is_complex) for dtype in dtypes)
    return replace(call, default_dtype=torch.float64) if takes_integers else call
