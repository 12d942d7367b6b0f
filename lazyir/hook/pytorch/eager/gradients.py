"""Compare the gradients that left a call with eager's vector-Jacobian product of that call alone."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import torch

from lazyir.hook.pytorch.arrays import array_of, borrowed, numpy_dtype
from lazyir.hook.pytorch.eager import run as eager
from lazyir.hook.pytorch.eager.calls import ASPECTS, UNDECIDED
from lazyir.hook.pytorch.eager.reruns import Reruns, is_elementwise
from lazyir.hook.pytorch.records import Forward, TorchGradients
from lazyir.numerics.calls import judge
from lazyir.numerics.choices import lies_between
from lazyir.numerics.elements import SINGLE, epsilon_of, largest, slack, taken, typical
from lazyir.numerics.results import is_near
from lazyir.numerics.sensitivity import greatest_drift
from lazyir.ops.dtypes import Array, convert, widen
from lazyir.oracle.excerpt import UNSEEN, Excerpt, follows_from_drift
from lazyir.oracle.records import Aspect, Incomparable, Mismatch, Reason, Snapshot
from lazyir.oracle.reference import ReferenceGraph
from lazyir.oracle.rules.wording import first_line

_NUDGE = 1e-9


class GradientCheck:
    """The comparison of one backward pass through one call."""

    def __init__(
        self, gradients: TorchGradients, forward: Forward, graph: ReferenceGraph | None, setting: eager.Setting
    ) -> None:
        self._gradients, self._forward, self._call, self._graph = gradients, forward, forward.call, graph
        self._device, self._products = setting.device, eager.Products(0.0 if graph else setting.product_epsilon)
        self._apart = forward.call.segment != gradients.segment
        """Whether the forward call was in an earlier graph."""
        self._slots = list(dict.fromkeys([*self._call.operands, *self._call.bases.values()]))
        self._operands = [*gradients.incoming.values(), *(self._call.before[slot] for slot in self._slots)]
        self.remarks: list[Mismatch] = []
        """Differences that hardly matter."""

    def compare(self) -> Mismatch | None:
        """The first difference that matters. Raises `Incomparable`."""
        outgoing: dict[int, list[Snapshot]] = {}
        for position, snapshot in self._gradients.outgoing:
            outgoing.setdefault(position, []).append(snapshot)
        with self._products.watching():
            expected = self._product(self._values(), list(outgoing), eager.SINGLE if self._call.autocast else {})
        for position, parts in outgoing.items():
            mismatch = self._compare_one(position, parts, expected.pop(position))
            if mismatch and mismatch.aspect != "slight":
                return mismatch
            self.remarks += [mismatch] if mismatch else []
        return None

    def _values(self) -> dict[Snapshot, Array]:
        return {operand: operand.require() for operand in self._operands}

    def _compare_one(self, position: int, parts: Sequence[Snapshot], expected: Array) -> Mismatch | None:
        call, gradients, graph = self._call, self._gradients, self._graph
        terms = [convert(part.require(), numpy_dtype(part.dtype)) for part in parts]
        actual = terms[0] if len(terms) == 1 else np.asarray(reduce(np.add, map(widen, terms)))

        def mismatch(aspect: Aspect, offenders: Array | None = None) -> Mismatch:
            slot = call.operands[position]
            return Mismatch(aspect, call, slot, parts[0], actual, expected, offenders, gradients=gradients)

        if actual.shape != expected.shape:
            return mismatch("shape")
        if (doubt := self._open_choice()) and not is_near(actual, expected, slack(epsilon_of(actual))):
            raise Incomparable(*doubt)
        operands, reruns = list(self._values().values()), self._reruns(position, parts, actual.shape)
        epsilon = max(epsilon_of(*terms, *operands), self._products.epsilon)
        if call.autocast and graph:
            epsilon = max(epsilon, graph.epsilon(gradients.span))
        verdict, offenders = judge(actual, expected, epsilon, operands, reruns)
        if verdict == "same" or (verdict == "imprecise" and self._has_cancelled(actual, expected)):
            return None
        if graph and (call.executed or gradients.executed):
            if self._apart:
                raise Incomparable(*UNSEEN)
            if follows_from_drift(actual, expected, self._operands, graph):
                return None
        if self._apart and self._forward.drifts:  # The device differentiates at its own forward values.
            reach = greatest_drift(epsilon) * largest(*(call.before[slot].require() for slot in self._slots))
            if self._is_subgradient(position, actual, expected, offenders, reach, greatest_drift(epsilon)):
                raise Incomparable(*UNSEEN)
        if verdict == "undecided":
            raise Incomparable(*UNDECIDED)
        if any(x.family and x.family.edited > self._forward.time for x in (*call.operands, *call.results)):
            reason = "a tensor of its forward call was changed through `.data` before the backward pass"
            raise Incomparable("no-eager-result", reason)
        if verdict != "slightly-imprecise" and reruns.follow_from_nan(actual, offenders):
            return mismatch("nan", offenders)
        if verdict == "different" and self._is_subgradient(position, actual, expected, offenders, _NUDGE):
            return mismatch("kink", offenders)
        return mismatch(ASPECTS[verdict], offenders)

    def _has_cancelled(self, actual: Array, expected: Array) -> bool:
        """Whether all of a gradient, on both sides, is no larger than the rounding of the incoming one."""
        rounding = slack(SINGLE) * largest(*(x.require() for x in self._gradients.incoming.values()))
        return all(np.all(np.abs(widen(x)) <= rounding) for x in (actual, expected))

    def _open_choice(self) -> Reason | None:
        """Why the device may have differentiated at other values than the interpreter has, if it computed them."""
        if self._apart:
            return self._forward.open_choice
        if self._graph and (self._call.executed or self._gradients.executed):
            return self._graph.open_choice(self._operands)
        return None

    def _reruns(self, position: int, parts: Sequence[Snapshot], shape: tuple[int, ...]) -> Reruns:
        call, gradients, graph = self._call, self._gradients, self._graph

        def elementwise() -> bool:
            return is_elementwise(call, shape) and all(x.shape == shape for x in gradients.incoming.values())

        def excerpts() -> list[Excerpt]:
            spans, given = [gradients.span, call.span], [*self._operands, *call.draws]
            return [Excerpt(graph, part.step, spans, given) for part in parts] if graph and not self._apart else []

        def in_double(values: eager.Values) -> Array:
            return self._product(values, [position], eager.DOUBLE)[position]

        return Reruns(in_double, self._operands, shape, elementwise, excerpts)

    def _is_subgradient(
        self, position: int, actual: Array, expected: Array, where: Array, reach: float, relative: float | None = None
    ) -> bool:
        """Whether the elements `where` of `actual` lie between eager's gradients for operands up to `reach` away.

        To find a kink, the whole operand is moved up and down. To find a tie, the elements to which the device gives
        more gradient are moved away from those to which eager does.
        """
        operand = self._call.before[self._call.bases.get(slot := self._call.operands[position], slot)]
        if actual.dtype.kind == "c":
            return False
        favoured = np.sign(np.abs(widen(actual)) - np.abs(widen(expected)))
        slopes = []
        for nudge in (reach, -reach, reach * favoured, -reach * favoured):
            values = self._values()
            values[operand] = convert(values[operand], np.dtype(np.float64)) + nudge
            try:
                slopes.append(taken(self._product(values, [position], eager.DOUBLE)[position], where))
            except Incomparable:
                return False
        return lies_between(taken(actual, where), slopes, relative, typical(expected))

    def _product(self, values: eager.Values, positions: Sequence[int], widening: eager.Widening) -> dict[int, Array]:
        """Eager's gradient for the operand at each of `positions`."""
        call, forward, gradients = self._call, self._forward, self._gradients
        tensors = eager.copies(call, self._slots, values, widening, shared=self._slots if forward.pure else ())
        if widening is eager.SINGLE:
            tensors = {slot: eager.as_autocast(tensor, forward.narrow) for slot, tensor in tensors.items()}
        inputs = [
            tensors[call.bases.get(slot, slot)].requires_grad_() for slot in (call.operands[n] for n in positions)
        ]
        try:
            with torch.enable_grad():
                for slot in call.written:
                    base = call.bases.get(slot, slot)
                    tensors[slot] = tensors[base] = tensors[base].clone()
                    if slot in forward.windows:
                        tensors[slot] = tensors[base].as_strided(*forward.windows[slot])
                operands = [tensors[slot] for slot in call.operands]
                with eager.skipping_products(call):
                    tensors |= zip(call.results, eager.run(call, tensors, self._device, widening), strict=False)
                made: Sequence[torch.Tensor] = [tensors[call.bases.get(slot, slot)] for slot in call.outputs]
                made = forward.choice(operands, made) if forward.choice else made
                reached = {n: seed for n, seed in gradients.incoming.items() if made[n].requires_grad}
                outputs = [made[n] for n in reached]
                seeds = [borrowed(values[seed], made[n].dtype) for n, seed in reached.items()]
                for output, seed in zip(outputs, seeds, strict=True) if gradients.derivative.tangled else ():
                    output.register_hook(lambda _, seed=seed: seed)  # It includes what the other results send back.
                found = torch.autograd.grad(outputs, inputs, seeds, allow_unused=True)
        except (Incomparable, MemoryError):
            raise
        except Exception as error:
            reason = f"eager PyTorch cannot differentiate it: {first_line(error)}"
            raise Incomparable("no-eager-result", reason) from None
        return {
            position: array_of(
                torch.zeros_like(tensor) if gradient is None or gradient._is_zerotensor() else gradient.to_dense()
            )
            for position, tensor, gradient in zip(positions, inputs, found, strict=True)
        }
