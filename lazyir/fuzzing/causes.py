"""Decide which shrunk programs fail for the same reason."""

import re
import zlib
from collections.abc import Collection, Hashable

from msgspec import Struct

from lazyir.fuzzing.messages import ERRORS
from lazyir.fuzzing.programs import Values
from lazyir.fuzzing.shrinking import Case
from lazyir.oracle.rules.calls import OTHER_NAN_HANDLING

_KIND_OF_TYPE = re.compile("float|int|bool|complex")


class Cause(Struct, frozen=True):
    """Types, shapes and values are no part of it: a lowering that is wrong for five types has one cause."""

    kind: str
    """The rule of the alarm, with what differs, as in `wrong-result: shape`."""
    ops: tuple[str, ...] = ()
    """The guilty ATen kernel, or else the ops that the program needs in order to fail."""
    label: str = ""
    """What marks the cause in any op: the rule that knows it, or the text of an error."""
    is_corner_case: bool = False
    """It was seen only with operands that are empty, not finite, or not real floats."""

    def matches(self, other: "Cause") -> bool:
        """A fault that needs a view and a write also shows with a second view between them.

        A rule may overlook a wrong shape or type, whose graph often never runs. Wrong values that it overlooks are new.
        """
        if self.label and self.label == other.label:
            return True
        is_both_known = bool(self.label and other.label) and self.kind not in ERRORS
        if self.label != other.label and (is_both_known or self.kind.endswith("values")):
            return False
        fewer, more = sorted((set(self.ops), set(other.ops)), key=len)
        return self.kind == other.kind and bool(fewer) and fewer <= more

    def covers(self, other: "Cause") -> bool:
        """Whether `other` is no news. It is news if a kernel that failed only in a corner case now fails in others."""
        has_spread = self.is_corner_case and not other.is_corner_case and not self.label
        return self.matches(other) and not has_spread

    def generality(self) -> tuple[bool, bool, int]:
        """Of the examples of one cause, that with the greatest generality is listed."""
        return bool(self.label), not self.is_corner_case, -len(self.ops)


def symptom_of(case: Case) -> Hashable:
    """What can be told before shrinking. Of the cases with one symptom, only the first is shrunk."""
    alarm, guilty = case.alarm, case.guilty
    if label := _label(case):
        return (label, alarm.aspect, guilty and guilty.op) if alarm.known_rule else label
    if guilty is None:
        return alarm.rule, alarm.aspect
    types = frozenset(kind for values in guilty.reads.values() for kind in _KIND_OF_TYPE.findall(values.dtype))
    views = frozenset(x.op for x in case.program.calls if x.role == "view" and guilty.role == "write")
    return alarm.rule, alarm.aspect, guilty.op, types, views, _is_corner_case(guilty.reads.values())


def cause_of(case: Case, guilty_kernel: str | None) -> Cause:
    """`case` has been shrunk."""
    alarm, label = case.alarm, _label(case)
    kind = alarm.rule if alarm.rule in ERRORS or not alarm.aspect else f"{alarm.rule}: {alarm.aspect}"
    ops = (guilty_kernel,) if guilty_kernel else _needed_ops(case)
    inputs = [values for x in case.program.statements if x.role == "input" for values in x.makes.values()]
    return Cause(kind, ops, label, _is_corner_case(inputs))


def _label(case: Case) -> str:
    """All ops that treat a NaN differently count as one, since one setting of the compiler decides it for most."""
    alarm = case.alarm
    if alarm.rule in ERRORS:
        return alarm.aspect
    return alarm.known_rule or (alarm.rule if alarm.rule == OTHER_NAN_HANDLING.name else "")


def _needed_ops(case: Case) -> tuple[str, ...]:
    """A wrong write is put down to the last view that it needs. Any other call is wrong for a view of any kind."""
    calls, guilty = [x for x in case.program.calls if x.role != "read"], case.guilty
    is_alias = case.alarm.aspect == "alias"
    views = [x.op for x in calls if x.role == "view" or (is_alias and x.role == "call" and x is not guilty)]
    if views and guilty and (guilty.role == "write" or is_alias):
        return views[-1], "write"
    return tuple(sorted({x.op if x is guilty or x.role in ("call", "resize") else x.role for x in calls}))


def _is_corner_case(operands: Collection[Values]) -> bool:
    has_floats = not operands or any("float" in values.dtype for values in operands)
    return not has_floats or any(not values.size or not values.is_finite for values in operands)


def name_of(cause: Cause, case: Case) -> str:
    """The stem of a fault's files. The checksum tells apart the causes whose names would be alike."""
    words = re.sub(r"[^A-Za-z0-9_]+", "-", "-".join([case.alarm.known_rule or case.alarm.rule, *cause.ops]))
    return f"{words[:70]}-{zlib.crc32(repr(cause).encode()) & 0xFFFF:04x}"
