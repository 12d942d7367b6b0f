"""Choose the calls that show a finding, and write them down with their operands."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import torch

from lazyir.captures.capture import Replay, Statement, Tensor
from lazyir.captures.cut import values_at
from lazyir.captures.functions import GRAD, SYNC, TIE
from lazyir.hook.arrays import array_of, numpy_dtype
from lazyir.hook.mismatch import Mismatch
from lazyir.hook.spelling import Unrepeatable, encoded, function_name, is_pointwise
from lazyir.hook.transcript import Line, State, Transcript, Variable, identity, past_of, sample_of
from lazyir.ops.dtypes import Array, convert
from lazyir.ops.program import Program, Ref

_MOST_CONTEXT = 8

Source = Callable[[Variable | None, State], Tensor]
"""Gives the tensor for an operand that no chosen call makes."""


class _Writer:
    """Collects statements. `key` says which operands are one tensor."""

    def __init__(self, source: Source, key: Callable[[Variable | None, State], Hashable], first: int = 0) -> None:
        self._source, self._key, self._fresh = source, key, count(first)
        self.numbers: dict[Hashable, int] = {}
        self.tensors: dict[int, Tensor] = {}
        self.calls: list[Statement] = []
        self.lines: list[Line] = []

    def add(self, line: Line) -> list[int]:
        """Write `line`, and return the numbers of what it made."""
        self.lines.append(line)
        numbers = {variable: self.operand(variable, state) for variable, state in line.reads.items()}
        made = self._backward(line, numbers) if line.forward else self._forward(line, numbers)
        variables: Sequence[Variable | None] = [None] * len(made) if line.forward else line.outputs
        for variable, step, number in zip(variables, line.made, made, strict=True):
            self.numbers[self._key(variable, State((), None, step))] = number
        return made

    def operand(self, variable: Variable | None, state: State) -> int:
        key = self._key(variable, state)
        if key not in self.numbers:
            self.numbers[key] = self._tensor(self._source(variable, state))
        return self.numbers[key]

    def call(self, function: str, *args: Any, results: int = 1, **kwargs: Any) -> list[int]:
        self.calls.append(Statement(function, args, kwargs, [next(self._fresh) for _ in range(results)]))
        return list(self.calls[-1].results)

    def replay(self, observed: Sequence[int]) -> Replay:
        last = self.lines[-1]
        pointwise = all(
            is_pointwise(line.function) and len(line.outputs) == 1 and not line.bases for line in self.lines
        )
        pointwise &= len({x.values.shape for x in self.tensors.values() if x.values.ndim}) < 2 or not any(
            line.forward or line.written for line in self.lines
        )
        pointwise &= bool(self.tensors) and not any(
            function_name(x.function).endswith("where") and len(x.operands) < 2 for x in self.lines
        )
        dtype = str(last.default_dtype).removeprefix("torch.")
        return Replay(self.tensors, self.calls, observed, pointwise, any(line.autocast for line in self.lines), dtype)

    def _tensor(self, tensor: Tensor) -> int:
        self.tensors[number := next(self._fresh)] = tensor
        return number

    def _forward(self, line: Line, numbers: dict[Variable, int]) -> list[int]:
        def tensor(value: Any) -> int | None:
            if isinstance(value, torch.Tensor | np.ndarray):
                return self._tensor(Tensor(value if isinstance(value, np.ndarray) else array_of(value), False))
            return numbers[value] if isinstance(value, Variable) else None

        name = function_name(line.function)
        args = [encoded(value, tensor) for value in line.arguments[0]]
        kwargs = {key: encoded(value, tensor) for key, value in line.arguments[1].items()}
        if name == TIE:
            made = self.call(TIE, args[0], results=len(line.results) + 1)
            self.numbers[self._key(line.operands[0], line.reads[line.operands[0]])] = made[0]
            return made[1:]
        kept = all(variable in line.written for variable in line.results)
        results = [] if kept else [next(self._fresh) for _ in line.results]
        self.calls.append(Statement(name, args, kwargs, results))
        numbers |= zip(line.results, results, strict=False)
        return [numbers[variable] for variable in line.outputs]

    def _backward(self, line: Line, numbers: dict[Variable, int]) -> list[int]:
        if line.bases:
            raise Unrepeatable("it is the gradient of a write to a view")
        positions = list(dict.fromkeys(line.outgoing))
        leaves = [{"tensor": numbers[line.operands[position]]} for position in positions]
        for leaf in leaves:
            self.call("torch.Tensor.requires_grad_", leaf, results=0)
        for variable in line.written:
            (numbers[variable],) = self.call("torch.Tensor.clone", {"tensor": numbers[variable]})
        made = self._forward(line, numbers)
        outputs = [{"tensor": made[position]} for position in line.incoming]
        seeds = [{"tensor": self.operand(None, state)} for state in line.incoming.values()]
        found = self.call(GRAD, outputs, leaves, seeds, results=len(leaves))
        return [found[positions.index(position)] for position in line.outgoing]


def of_mismatch(mismatch: Mismatch, transcript: Transcript) -> Replay:
    """The guilty call, after those that made its tensors views of each other."""
    call, gradients = mismatch.call, mismatch.gradients
    line = transcript.line(call)
    if line.random:
        raise Unrepeatable("the call draws random numbers, and the CPU and the device draw different ones")
    held = {transcript.variable(slot): pin.value for slot, pin in call.before.items()}
    seeds: list[Array | None] = []
    if gradients:
        line = transcript.backward(gradients, line, line.segment)
        line = replace(line, incoming={n: state._replace(step=n) for n, state in line.incoming.items()})
        seeds = [gradients.incoming[n].value if n in gradients.incoming else None for n in range(len(line.outputs))]
    watched = [transcript.variable(mismatch.slot)] if mismatch.slot else []
    plain = gradients or (is_pointwise(call.function) and not call.written and mismatch.aspect != "raises")

    def source(variable: Variable | None, state: State) -> Tensor:
        slot = variable.slot() if variable else None
        twin = slot.twin if slot and not gradients else None
        known = [held.get(variable), None if twin is None else array_of(twin)] if variable else [seeds[state.step]]
        values = next((x for x in known if x is not None and x.shape == state.shape), None)
        if values is None and (variable is None or variable in line.reads) and not line.written:
            raise Unrepeatable("the value of an operand is not known")
        if values is None:  # It has since been resized. Which memory a write reaches does not depend on values.
            values = np.arange(1, np.prod(state.shape, dtype=int) + 1).reshape(state.shape)
        return Tensor(convert(values, numpy_dtype(state.dtype)), True, _strides(twin, state.shape))

    writer = _Writer(source, lambda variable, state: variable or state.step)
    for earlier in (*([] if plain else past_of([*line.operands, *watched], line.serial)), line):
        if writer.lines and writer.lines[-1].step != earlier.step:
            writer.call(SYNC, results=0)
        if earlier is line and mismatch.slot in call.before and mismatch.slot and not gradients:
            pin = call.before[mismatch.slot]
            writer.operand(watched[0], State(pin.shape, pin.dtype, -1))
        made = writer.add(earlier)
    if gradients and mismatch.slot:
        return writer.replay([made[line.outgoing.index(call.operands.index(mismatch.slot))]])
    replay = writer.replay([writer.numbers[variable] for variable in watched] or made)
    return replace(replay, pointwise=replay.pointwise and mismatch.aspect != "alias")


def _strides(twin: torch.Tensor | None, shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """Those of a twin whose dimensions lie in another order."""
    if twin is None or tuple(twin.shape) != shape or twin.is_contiguous():
        return None
    return tuple(twin.stride()) if torch.empty_like(twin, device="meta").stride() == twin.stride() else None


def line_at(lines: Sequence[Line], step: int) -> Line:
    for line in lines:
        if step in line.span:
            return line
    raise Unrepeatable("the call that traced it was not recorded")


def contexts(line: Line, lines: Sequence[Line]) -> Iterator[list[Line]]:
    """`line`, and then with one more of the calls that lead up to it each time, the nearest first."""
    makers = {step: other for other in reversed(lines) for step in other.made if step in other.span}
    chosen = [line]
    yield [line]
    for member in chosen:
        for state in member.states():
            maker = makers.get(state.step)
            if maker and maker not in chosen and maker.operands and not maker.random and len(chosen) < _MOST_CONTEXT:
                chosen.append(maker)
                yield sorted(chosen, key=lambda other: other.serial)


def of_lines(lines: Sequence[Line], program: Program) -> Replay:
    """`lines` on the values that they have in the graph of their segment. The last one's results are observed."""
    if any(line.forward and line.forward.segment != line.segment for line in lines):
        raise Unrepeatable("the forward call was in an earlier graph")
    steps = sorted({state.step for line in lines for state in line.states() if state.step >= 0})
    computed = dict(zip(steps, values_at(program, [Ref(step) for step in steps]), strict=True))

    def source(_: Variable | None, state: State) -> Tensor:
        dtype = numpy_dtype(state.dtype)
        inputs = (convert(x, dtype) for x in program.graph.inputs.values() if x.shape == state.shape)
        values = (
            computed[state.step] if state.step >= 0 else next((x for x in inputs if sample_of(x) == state.sample), None)
        )
        if values is None:
            raise Unrepeatable("the value of an operand is not known")
        return Tensor(convert(values, dtype))

    writer = _Writer(source, identity)
    return writer.replay(list(dict.fromkeys([writer.add(line) for line in lines][-1])))


def of_stale(line: Line, segments: Mapping[int, Sequence[Line]], program: Program) -> Replay:
    """The calls whose graph was compiled, and then those that ran its executable.

    They are the fewest that have the same functions and shapes, and differ in an argument or in their wiring.
    """
    earlier = [
        contexts(other, lines)
        for lines in segments.values()
        for other in lines
        if other.segment < line.segment and _outline([other]) == _outline([line])
    ]
    for own in contexts(line, segments[line.segment]):
        for compiled in [next(others, None) for others in earlier]:
            if compiled and _outline(compiled) == _outline(own) and _sketch(compiled) != _sketch(own):
                return _one_after_the_other(compiled, of_lines(own, program))
    raise Unrepeatable("the calls of the graph that was compiled could not be told from these")


def _outline(lines: Sequence[Line]) -> list[Any]:
    return [(line.function, line.site.gradient, [state[:2] for state in line.states()]) for line in lines]


def _sketch(lines: Sequence[Line], first: int = 0) -> Replay:
    writer = _Writer(lambda _, state: Tensor(state.shape), identity, first)  # type: ignore[arg-type]
    made = [writer.add(line) for line in lines][-1]
    shapes = {
        number: x._replace(values=x.values if x.on_device else x.values.shape) for number, x in writer.tensors.items()
    }  # type: ignore[arg-type]
    return Replay(shapes, writer.calls, made)


def _one_after_the_other(compiled: Sequence[Line], own: Replay) -> Replay:
    """Values do not matter to what is compiled, so the first calls are given those of the second."""

    def source(_: Variable | None, state: State) -> Tensor:
        dtype = numpy_dtype(state.dtype)
        fitting = [x for x in unused if (x.values.shape, x.values.dtype) == (state.shape, dtype)]
        if not fitting:
            return Tensor(np.ones(state.shape, dtype))
        unused[:] = [x for x in unused if x is not fitting[0]]
        return fitting[0]

    unused = list(own.tensors.values())
    writer = _Writer(source, identity, 1 + max([*own.tensors, *(n for call in own.calls for n in call.results)]))
    for number in dict.fromkeys([writer.add(line) for line in compiled][-1]):
        writer.call("torch.Tensor.cpu", {"tensor": number}, results=0)
    return replace(own, tensors={**writer.tensors, **own.tensors}, calls=[*writer.calls, *own.calls])
