"""Make a program smaller for as long as it raises the same alarm."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from lazyir.fuzzing.messages import ERRORS, Alarm, Watched
from lazyir.fuzzing.programs import NOT_FINITE, Program, Statement, Values, self_contained

_ANY_TYPE = re.compile(r"\b(b?float\d+|u?int\d+|complex\d+|bool)\b")
_FLOAT_TYPE = re.compile(r"\bb?float\d+\b")
_TYPES = (_ANY_TYPE, _FLOAT_TYPE)
"""The inputs to change at once. Those that are no floats may be indices or masks, which have to stay."""
_FEW_ELEMENTS = 4


class Case(NamedTuple):
    """A program, with the alarm that it raised."""

    program: Program
    alarm: Alarm
    differing: Sequence[str]

    @property
    def guilty(self) -> Statement | None:
        return None if self.alarm.statement is None else self.program.statements[self.alarm.statement]


def again(case: Case, program: Program, watched: Watched) -> Case | None:
    """The case that `program` is, if its run raised the alarm of `case` at the same op."""
    for alarm in watched.alarms:
        found = Case(program, alarm, watched.differing)
        same_op = alarm.rule in ERRORS or not (case.guilty and found.guilty) or case.guilty.op == found.guilty.op
        if same_op and (alarm.rule, alarm.aspect) == (case.alarm.rule, case.alarm.aspect):
            return found
    return None


def shrunk(case: Case, watch: Callable[[Program], Watched]) -> Case:
    """First the calls are cut down, and then the inputs are made plain."""

    def first_that_fails(candidates: Iterable[Program]) -> Case | None:
        new = (program for program in candidates if program != case.program and program.calls)
        return next(filter(None, (again(case, program, watch(program)) for program in new)), None)

    case = first_that_fails(_likely_parts(case)) or case
    for statement in reversed(case.program.calls):
        case = first_that_fails([self_contained(x for x in case.program.statements if x is not statement)]) or case
    for name in [name for x in reversed(case.program.calls) if x.role == "view" for name in x.makes]:
        case = first_that_fails([_without_view(case.program, name)]) or case
    case = first_that_fails([_without_gradients(case.program)]) or case
    case = first_that_fails(_one_element(case)) or case
    case = first_that_fails([_with_inputs(case.program, _finite)]) or case
    case = first_that_fails(_with_inputs(case.program, partial(_counting, types)) for types in _TYPES) or case
    return first_that_fails(_in_float32(case.program, types) for types in _TYPES) or case


def _likely_parts(case: Case) -> Iterator[Program]:
    """Most faults need one call, and most others only the calls that share a tensor with it."""
    statements = case.program.statements
    if case.guilty is None:
        yield from (self_contained([call]) for call in case.program.calls if call.role == "call")
        return
    yield self_contained([case.guilty])
    related = {*case.guilty.reads, *case.guilty.makes}
    for statement in (*reversed(statements), *statements) * 2:
        if related & {*statement.reads, *statement.makes}:
            related |= {*statement.reads, *statement.makes}
    yield self_contained(x for x in statements if x.role == "sync" or related & {*x.reads, *x.makes})


def _without_view(program: Program, name: str) -> Program:
    """The statements that use the view `name` take its operand instead."""
    view = next(x for x in program.statements if name in x.makes)
    operand, values = next(iter(view.reads.items()))

    def redirected(statement: Statement) -> Statement:
        reads = dict((operand, values) if read[0] == name else read for read in statement.reads.items())
        return replace(statement, text=re.sub(rf"\b{name}\b", operand, statement.text), reads=reads)

    return self_contained(redirected(x) for x in program.statements if x is not view)


def _without_gradients(program: Program) -> Program:
    def forward(statement: Statement) -> Statement:
        text = statement.text.splitlines()[0].replace(".requires_grad_()", "")
        names = set(re.findall(r"\w+", text))
        reads, makes = ({x: values[x] for x in values if x in names} for values in (statement.reads, statement.makes))
        return replace(statement, text=text, reads=reads, makes=makes)

    return self_contained(map(forward, program.statements))


def _in_float32(program: Program, types: re.Pattern[str]) -> Program:
    def converted(tensors: dict[str, Values]) -> dict[str, Values]:
        return {name: replace(x, dtype=types.sub("float32", x.dtype)) for name, x in tensors.items()}

    statements = (
        replace(x, text=types.sub("float32", x.text), reads=converted(x.reads), makes=converted(x.makes))
        for x in program.statements
    )
    return Program(tuple(statements))


def _one_element(case: Case) -> Iterator[Program]:
    """For an elementwise call: only the operands of the element that differs most."""
    index, guilty = case.alarm.index or (), case.guilty
    shapes = {values.shape for values in guilty.reads.values()} - {()} if guilty else set()
    if len(shapes) != 1 or len(index) not in (0, len(shape := shapes.pop())):
        return
    position = sum(at * math.prod(shape[axis + 1 :]) for axis, at in enumerate(index))

    def picked(values: Values) -> Values:
        elements = values.elements[position : position + 1] if values.elements and values.shape == shape else ()
        return Values(values.dtype, (1,), elements) if elements else values

    yield _with_inputs(case.program, picked)


def _finite(values: Values) -> Values:
    return replace(values, elements=values.elements and tuple(NOT_FINITE.sub("1.0", x) for x in values.elements))


def _counting(types: re.Pattern[str], values: Values) -> Values:
    is_long = values.size > _FEW_ELEMENTS and types.match(values.dtype)
    return replace(values, elements=None) if is_long else values


def _with_inputs(program: Program, change: Callable[[Values], Values]) -> Program:
    def changed(statement: Statement) -> Statement:
        ((name, values),) = statement.makes.items()
        return Statement.input(name, change(values))

    return Program(tuple(changed(x) if x.role == "input" else x for x in program.statements))
