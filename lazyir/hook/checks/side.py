"""The side graph: one module whose results are all the pins. It is interpreted, and never compiled."""

import warnings
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import groupby
from typing import Any, NamedTuple

from lazyir.errors import Error
from lazyir.hook.calls import Call, Gradients, Pin
from lazyir.hook.checks.relay import relaying
from lazyir.hook.checks.tolerance import largest
from lazyir.hook.lowered import UNREADABLE, Lowered
from lazyir.interp.compare import errors
from lazyir.interp.evaluate import evaluate
from lazyir.interp.kernels import Kernel, Precision, at_precision
from lazyir.interp.loop import Instruction, Listener, Machine
from lazyir.interp.memory import live_set, size_in_bytes
from lazyir.ir import Graph
from lazyir.ops.dtypes import Array, convert, is_complex, is_float, machine_epsilon, numpy_type
from lazyir.ops.program import Ref, Step
from lazyir.ops.resolve import resolve

_DRAWS = ("aten__bernoulli", "aten__uniform", "aten__normal")
_COLLECTIVES = ("all-reduce", "all-gather", "all-to-all", "reduce-scatter", "collective-permute", "replica-id")
_EXACT = ("parameter", "constant", "convert", "select", "negate", "abs", "maximum", "minimum", "iota", "gather")
_JUMPS = ("floor", "ceil", "round-nearest-afz", "round-nearest-even", "sign", "remainder", "sort", "select-and-scatter")

Entry = Call | Gradients


class Lost(NamedTuple):
    """Stands for a value that could not be computed, and for all that depends on it."""

    reason: str


class SideGraph:
    """The `Trace` of a lazy device."""

    def __init__(self, lowered: Lowered | None, pins: Sequence[Pin], segment: int, replicas: int = 1) -> None:
        self.lowered, self.segment = lowered, segment
        self.graph = replace(lowered.graph() if lowered else Graph((), "hlo"), position=segment)
        self.program = resolve(self.graph)
        self.disputed: dict[int, tuple[Hashable, Array]] = {}
        """The steps that have a `trace` finding, with the finding's key and eager's value."""
        self.noise: dict[int, float] = {}
        """For some steps, the most that repeating only their own call in float64 has moved an element."""
        self._waiting: dict[int, list[Pin]] = {}
        self.pinned = [ref.step for ref in self.program.roots[0].args] if lowered else []
        for pin, step in zip(pins, self.pinned, strict=True):
            self._await(pin, step)
        self.given: dict[int, Any] = {step.number: self.graph.inputs[n] for n, step in self.program.inputs.items()}
        self.given |= {s.number: Lost(UNREADABLE) for s in self.program.inputs.values() if s.node.shape.dtype == "c128"}
        for reading, steps in self.program.by_reading.items():
            if not reading.certain or (replicas > 1 and reading.name in _COLLECTIVES):
                self.given |= dict.fromkeys((step.number for step in steps), Lost(_obstacle(steps[0])))

    def stream(self, log: deque[Entry], visit: Callable[[Entry], None], require: Callable[[int], int]) -> None:
        """Fill in the pins. Once an entry's own are known, another thread gives it to `visit` and takes it off `log`.

        `require` is first told how many bytes the interpreter will have alive. It raises, or says how many are spare.
        """
        ends = deque(self._divide(log))
        waiting = self._waiting

        class Deliver(Listener):
            def after(self, step: Step, operands: Sequence[Any], results: Sequence[Any]) -> None:
                if step.number in waiting:
                    relay.hold(size_in_bytes(step.node.shape))
                for pin in waiting.pop(step.number, ()):
                    if isinstance(results[0], Lost):
                        pin.lost = results[0].reason
                    else:
                        pin.value = results[0]
                while ends and ends[0] <= step.number:
                    ends.popleft()
                    relay.add()

        def take() -> None:
            visit(log[0])
            log.popleft()

        machine = Machine(self.program, listeners=[Deliver()])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            plan = _tolerant(machine.plan([Ref(step) for step in waiting], self.given))
            alive = live_set(plan, ())
            with relaying(take, lead=min(alive // 2, require(alive))) as relay:
                machine.execute(plan, {Ref(step): value for step, value in self.given.items()}, [])
                for _ in ends:
                    relay.add()

    def epsilon(self, *spans: range) -> float:
        return max([max(self._epsilons[span.start : span.stop], default=0.0) for span in spans], default=0.0)

    def precisely(self, pins: Sequence[Pin], spans: Sequence[range], known: Iterable[Pin]) -> list[Array] | None:
        values = {pin.step: pin.value for pin in known if pin.step >= 0 and pin.value is not None}
        steps = [pin.step for pin in pins]
        if min(steps) < 0:
            return None
        border = self.reach(steps, lambda step: step not in values and any(step in span for span in spans))[1]
        unknown = [step for step in border if step not in values and step not in self.given]
        found = self.compute(unknown, values) if unknown else []
        if found is None:
            return None
        precise = self.compute(steps, values | dict(zip(unknown, found, strict=True)), "float64")
        for pin, value in zip(pins, precise or (), strict=False):
            if pin.value is not None and self._epsilons[pin.step]:
                self.noise[pin.step] = largest(errors(pin.value, value))
        return precise

    def compute(
        self,
        steps: Sequence[int],
        known: Mapping[int, Array],
        precision: Precision = "device",
        listeners: Sequence[Listener] = (),
    ) -> list[Array] | None:
        """The values of `steps`, from the inputs and the values `known`; None if they cannot be computed."""
        if (given := self.start(steps, known, precision)) is None:
            return None
        try:
            wanted = [Ref(step) for step in steps]
            return evaluate(self.program, given, wanted, precision=precision, listeners=listeners)  # type: ignore[return-value]
        except Error:
            return None

    def start(
        self, steps: Sequence[int], known: Mapping[int, Array], precision: Precision = "device"
    ) -> dict[Ref, Any] | None:
        """The inputs and the values `known` that `steps` are computed from; None if one of them is lost."""
        given = {}
        for step in self.reach(steps, lambda step: step not in known and step not in self.given)[1]:
            value = known[step] if step in known else self.given[step]
            if isinstance(value, Lost):
                return None
            shape = at_precision(self.program.steps[step].node.shape, precision)
            given[Ref(step)] = value if shape.is_tuple else convert(value, numpy_type(shape.dtype))
        return given

    def reach(self, steps: Iterable[int], inside: Callable[[int], bool]) -> tuple[list[Step], list[int]]:
        """What `steps` depend on by way of steps that are `inside`, and the steps at which that ends."""
        todo, seen = list(set(steps)), set(steps)
        inner, border = [], []
        while todo:
            number = todo.pop()
            if not inside(number):
                border.append(number)
                continue
            inner.append(self.program.steps[number])
            fresh = {ref.step for ref in inner[-1].args} - seen
            seen |= fresh
            todo += fresh
        return inner, border

    def drifts(self, pins: Iterable[Pin]) -> bool:
        return any(pin.step in self.rounded for pin in pins)

    def tips(self, step: int) -> bool:
        """Whether on the way to `step` a rounded value decides something, so that its last bit can matter."""
        return step in self._tipped

    def downstream(self, start: Callable[[Step], bool]) -> set[int]:
        """The steps for which `start` holds, and all that depend on one."""
        found: set[int] = set()
        for step in self.program.steps:
            if any(ref.step in found for ref in step.args) or start(step):
                found.add(step.number)
        return found

    @cached_property
    def rounded(self) -> set[int]:
        """The steps on the way to which a value is rounded."""

        def rounds(step: Step) -> bool:
            op = step.reading.op
            return bool(self._epsilons[step.number]) and step.reading.name not in _EXACT and not (op and op.moves)

        return self.downstream(rounds)

    @cached_property
    def _tipped(self) -> set[int]:
        def decides(step: Step) -> bool:
            jumps = step.reading.name in _JUMPS or not self._epsilons[step.number]
            return jumps and any(self._epsilons[ref.step] and ref.step in self.rounded for ref in step.args)

        return self.downstream(decides)

    @cached_property
    def _epsilons(self) -> list[float]:
        return [_epsilon(step.node.shape.dtype) for step in self.program.steps]

    def _await(self, pin: Pin, step: int) -> Pin:
        pin.step = step
        self._waiting.setdefault(step, []).append(pin)
        return pin

    def _divide(self, log: Iterable[Entry]) -> Iterable[int]:
        """Give each entry its span, and each random call its draws. Yields the last step that each entry needs.

        Pins were lowered in the order in which they were made, so a call's own steps follow those of its operands.
        """
        reached = -1
        for entry in log:
            first = entry.before.values() if isinstance(entry, Call) else list(entry.incoming.values())[:1]
            start = max([reached, *(pin.step for pin in first)]) + 1
            reached = max([reached, *(pin.step for pin in entry.pins())])
            entry.span = range(start, reached + 1)
            if isinstance(entry, Call) and entry.random:
                runs = groupby(self.program.steps[start : reached + 1], key=lambda step: step.node.scope)
                last = [max(step.number for step in run) for scope, run in runs if scope.endswith(_DRAWS)]
                entry.draws = [self._await(Pin(), step) for step in last]
            yield reached


@cache
def _epsilon(dtype: str) -> float:
    inexact = dtype != "tuple" and (is_float(dtype) or is_complex(dtype))
    return machine_epsilon(numpy_type(dtype)) if inexact else 0.0


def _obstacle(step: Step) -> str:
    reading = step.reading
    if reading.problem:
        return f"lazyir cannot interpret `{step.node.op}`: {reading.problem.message}"
    if reading.missing:
        return f"this release of torch-xla does not give the {reading.missing[0]} of a `{step.node.op}`"
    return f"`{step.node.op}` needs the values of the other replicas"


def _tolerant(plan: Sequence[Instruction]) -> list[Instruction]:
    """`plan`, keeping no value past its last use, and going on around whatever cannot be computed."""

    def guarded(kernel: Kernel, op: str) -> Kernel:
        def run(operands: Sequence[Any]) -> Sequence[Any]:
            for operand in operands:
                if type(operand) is Lost:
                    return (operand,)
            try:
                return kernel(operands)
            except Exception as error:
                return (Lost(f"lazyir cannot interpret `{op}`: {str(error).partition('. ')[0]}"),)

        return run

    alive: set[Ref] = set()
    steps = []
    for step, kernel, results, _ in reversed(plan):
        args = step.args if kernel else ()
        steps.append(
            Instruction(step, kernel and guarded(kernel, step.node.op), results, (*{*args, *results} - alive,))
        )
        alive.update(args)
    return steps[::-1]
