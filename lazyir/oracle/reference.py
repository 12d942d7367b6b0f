"""The reference graph: one module whose results are all the snapshots of a step. It is interpreted, never compiled."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from lazyir.interp.kernels import Kernel, Precision, at_precision
from lazyir.interp.loop import Listener
from lazyir.ir import Graph
from lazyir.ir.device import NEVER_KNOWN, Choice
from lazyir.numerics.sensitivity import Variant
from lazyir.ops.dtypes import Array, convert, numpy_type
from lazyir.ops.program import Ref, Step
from lazyir.oracle.pipeline import pipelined
from lazyir.oracle.plan import Plan
from lazyir.oracle.records import Call, Execution, Logged, Reason, Snapshot
from lazyir.oracle.store import Deferred, Held, Source, loaded

_DRAWS = ("aten__bernoulli", "aten__uniform", "aten__normal")

Known = Mapping[int, Source]
"""Values by step."""


class ReferenceGraph:
    def __init__(
        self,
        plan: Plan,
        inputs: Sequence[Source | Reason],
        segment: int = 0,
        executions: Sequence[Execution] = (),
        next_execution: int = 0,
        step: int = 0,
        lazy_text: str = "",
    ) -> None:
        """`segment` tells it from the run's other graphs. The user knows it by its training `step` and `executions`."""
        self.plan, self.program, self.rounding = plan, plan.program, plan.rounding
        self.inputs, self.lazy_text = inputs, lazy_text
        self.segment, self.step, self._next_execution = segment, step, next_execution
        self._ends = [(max(root.step for root in execution.roots), execution.number) for execution in executions]
        self.graph: Graph = replace(plan.program.graph, position=segment, inputs=_Inputs(self))
        self._open_choices: dict[int, Choice] = {}
        """The steps, among those run so far, that make a choice which is not known for this device."""
        self._behind: dict[int, Choice] = {}
        """For those steps and all that depend on one, such a choice."""
        self._given: dict[int, Any] = dict(plan.obstacles)
        for number, parameter in plan.program.inputs.items():
            self._given.setdefault(parameter.number, declared(inputs[number], parameter, "device"))

    def stream(self, log: deque[Logged], visit: Callable[[Logged], None], listeners: Sequence[Listener] = ()) -> None:
        """Run the graph, and give their values to the snapshots of `log`, which must know their steps.

        Once the snapshots of an entry have their values, another thread gives it to `visit` and takes it off `log`.
        """
        ends = deque(self._place(log))
        waiting, unknown = _unfilled(log), self.program.device.unknown
        open_choices, behind = self._open_choices, self._behind

        class Deliver(Listener):
            def relied_on(self, step: Step, choice: Choice) -> None:
                if choice in unknown:
                    open_choices[step.number] = behind[step.number] = choice

            def after(self, step: Step, operands: Sequence[Any], results: Sequence[Any]) -> None:
                for ref in step.args if behind else ():
                    if ref.step in behind:
                        behind[step.number] = behind[ref.step]
                if step.number in waiting:
                    for snapshot in waiting.pop(step.number):
                        snapshot.source = results[0]
                    pipeline.weigh(step.node.shape.size)
                while ends and ends[0] <= step.number:
                    ends.popleft()
                    pipeline.add()

        def take() -> None:
            visit(log[0])
            log.popleft()

        machine = self.plan.machine
        machine.listeners = [Deliver(), *listeners]
        try:
            with warnings.catch_warnings(), pipelined(take) as pipeline:
                warnings.simplefilter("ignore")
                machine.execute(self.plan.instructions, {Ref(n): value for n, value in self._given.items()}, [])
                for _ in ends:
                    pipeline.add()
        finally:
            machine.listeners = ()

    def _place(self, log: deque[Logged]) -> Iterator[int]:
        """Give each entry its span, and each random call its draws. Yields the last step that each entry needs.

        Nodes were lowered in the order of their snapshots, so a call's own steps follow those of its operands.
        """
        reached = -1
        for _ in range(len(log)):
            entry = log.popleft()
            first = entry.before.values() if isinstance(entry, Call) else list(entry.incoming.values())[:1]
            start = max([reached, *(snapshot.step for snapshot in first)]) + 1
            reached = max([reached, *(snapshot.step for snapshot in entry.snapshots())])
            entry = replace(entry, span=range(start, reached + 1), segment=self.segment)
            if isinstance(entry, Call) and entry.random:
                entry = replace(entry, draws=list(self._draws(entry.span)))
            log.append(entry)
            yield reached

    def _draws(self, span: range) -> Iterator[Snapshot]:
        for scope, steps in groupby(self.program.steps[span.start : span.stop], key=lambda step: step.node.scope):
            if scope.endswith(_DRAWS):
                draw = Snapshot()
                draw.step = max(step.number for step in steps)
                yield draw

    def run(
        self,
        wanted: Collection[int],
        known: Known,
        deliver: Callable[[int, Any], None],
        variant: Variant = Variant(),  # noqa: B008
        listeners: Sequence[Listener] = (),
    ) -> None:
        """Give `deliver` each of the steps `wanted` with its value, unless that is lost.

        They are computed from the inputs and the values `known`. One that is both wanted and known is computed, and
        the steps after it go on from the known value.
        """
        wanted, precision = set(wanted), variant.precision
        machine = self.plan.machines[precision]

        def bind(step: Step) -> Kernel:
            kernel = self.plan.kernel(machine, step)
            kernel = variant.alter(step, kernel) if variant.alter else kernel
            return partial(delivering, step, kernel) if step.number in wanted else kernel

        def delivering(step: Step, kernel: Kernel, operands: Sequence[Any]) -> Sequence[Any]:
            results = kernel(operands)
            delivered.append((step.number, results[0]))
            return [loaded(start(step.number))] if step.number in known else results

        def start(number: int) -> Any:
            value = known[number] if number in known else self._given[number]
            return declared(value, self.program.steps[number], precision)

        class Deliver(Listener):
            def after(self, step: Step, operands: Sequence[Any], results: Sequence[Any]) -> None:
                if delivered:
                    deliver(*delivered.pop())
                elif step.number in wanted and type(results[0]) is not Reason:
                    deliver(step.number, loaded(results[0]))

        delivered: list[tuple[int, Any]] = []
        inner, border = self.plan.reach(wanted, lambda n: n not in self._given and (n in wanted or n not in known))
        machine.listeners = [Deliver(), *listeners]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                machine.execute(self.plan.arrange(inner, border, bind), {Ref(n): start(n) for n in border}, [])
        finally:
            machine.listeners = ()

    def compute(self, steps: Sequence[int], known: Known, variant: Variant = Variant()) -> list[Any] | None:  # noqa: B008
        """The values of `steps`, from the inputs and the values `known`; None if one is lost."""
        found = {step: known[step] for step in steps if step in known}
        self.run(set(steps) - found.keys(), known, found.__setitem__, variant)
        if len(found) < len(set(steps)):
            return None
        return [loaded(declared(found[step], self.program.steps[step], variant.precision)) for step in steps]

    def open_choice(self, snapshots: Iterable[Snapshot]) -> Reason | None:
        """Why a correct device may hold other values for `snapshots` than the interpreter gave them, if it may."""
        choices = (self._behind.get(snapshot.step) for snapshot in snapshots)
        return next((_open_reason(choice, self.program.device.name) for choice in choices if choice), None)

    def open_within(self, span: range) -> Reason | None:
        """Why the steps of one call may give other values on a correct device, if they may."""
        choices = (self._open_choices.get(step) for step in span)
        return next((_open_reason(x, self.program.device.name) for x in choices if x in NEVER_KNOWN), None)

    def open_results(self, known: Container[int] = ()) -> dict[int, Reason]:
        """The same for every step, if each is computed from the device's own values of the steps `known`."""
        reasons: dict[int, Reason] = {}
        for choice in sorted(set(self._open_choices.values())):
            starts = {step for step, own in self._open_choices.items() if own == choice}
            steps = self.rounding.downstream(lambda step: step.number in starts, known)  # noqa: B023
            reasons |= dict.fromkeys(steps, _open_reason(choice, self.program.device.name))
        return reasons

    def execution_of(self, step: int) -> int:
        """The number of the first execution after `step` was traced."""
        return next((number for end, number in self._ends if step <= end), self._next_execution)

    def epsilon(self, span: range) -> float:
        """The spacing of the narrowest float type that these steps use."""
        return max(self.rounding.epsilons[span.start : span.stop], default=0.0)

    def drifts(self, snapshots: Iterable[Snapshot]) -> bool:
        """Whether the device may round differently on the way to these values."""
        return any(snapshot.step in self.rounding.rounded for snapshot in snapshots)


def _open_reason(choice: Choice, device: str) -> Reason:
    if choice == "random":
        cause = f"it depends on random numbers, and the {device} may draw different ones than lazyir"
        return Reason("random-draws", f"{cause}; set XLA_RNG_BIT_GENERATOR=three_fry")
    what = {
        "nan": "a NaN in a max or a min",
        "order": "repeated writes to one element, or on ties in a sort",
        "padding": "a convolution's padding times a weight that is not finite",
        "clamp": "a NaN in a clamp",
        "power": "the integer -1 to a negative power",
    }[choice]
    return Reason("device-choice", f"it depends on {what}, and lazyir does not know what the {device} does there")


def _unfilled(log: Iterable[Logged]) -> dict[int, set[Snapshot]]:
    """The snapshots that wait for a value, by step."""
    waiting: dict[int, set[Snapshot]] = {}
    for entry in log:
        for snapshot in (*entry.snapshots(), *(entry.draws if isinstance(entry, Call) else ())):
            if snapshot.step >= 0:
                waiting.setdefault(snapshot.step, set()).add(snapshot)
    return waiting


def declared(source: Any, step: Step, precision: Precision) -> Any:
    """`source` in the type that `step` has at `precision`. A large one is converted only when it is read."""
    shape = at_precision(step.node.shape, precision)
    if shape.is_tuple or type(source) is Reason:
        return source
    dtype = numpy_type(shape.dtype)
    if type(source) is Held and source.dtype == dtype:
        return source
    if type(source) in (Held, Deferred):
        return Deferred(lambda: convert(source.get(), dtype))
    return convert(source, dtype)


class _Inputs(Mapping[int, Array]):
    """The inputs of a graph that are not lost, each read only when it is asked for."""

    def __init__(self, graph: ReferenceGraph) -> None:
        steps = graph.program.inputs
        readable = (number for number in steps if not isinstance(graph.inputs[number], Reason))
        self._sources = {number: declared(graph.inputs[number], steps[number], "device") for number in readable}

    def __getitem__(self, number: int) -> Array:
        return np.asarray(loaded(self._sources[number]))

    def __iter__(self) -> Iterator[int]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)
