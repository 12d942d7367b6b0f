"""Declare a known wrong lowering: the ops that it concerns, a test of one node, where it was seen, and a way round."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import NamedTuple

from lazyir.findings import Finding, Severity, Unchecked
from lazyir.ops.attributes import read_scalar
from lazyir.ops.program import Program, Step
from lazyir.verify.grouping import likewise
from lazyir.verify.outline import CONSTANT_OPS
from lazyir.verify.rule import Rule, rule

_SPREADS = ("aten::expand", "aten::view", "broadcast", "reshape")


class Wrong(NamedTuple):
    """The verdict that a node is affected."""

    message: str
    remark: str
    """Shown under the node."""
    also: tuple[tuple[Step, str], ...] = ()
    severity: Severity | None = None
    """If milder than the rule's."""
    workaround: str = ""
    """If other than the rule's."""


class Lacks(NamedTuple):
    """The verdict that a node may be affected, depending on `what`, which the dump does not print."""

    what: str


Verdict = Wrong | Lacks | None
Test = Callable[[Program, Step], Verdict]


def lowering(
    name: str,
    severity: Severity,
    explanation: str,
    *,
    tests: Mapping[str, Test],
    seen: str,
    workaround: str,
    bad: str,
    good: str,
) -> Rule:
    """Declare the rule that applies `tests`, by op name, to each node. `seen` names the torch-xla releases."""

    def check(program: Program) -> Iterator[Finding | Unchecked]:
        wrong: dict[Hashable, list[tuple[Step, Wrong]]] = {}
        lacking: dict[str, list[Step]] = {}
        for step in program.named(*tests):
            if step.reading.problem or "op" in step.reading.missing:
                continue
            verdict = tests[step.reading.name](program, step)
            if isinstance(verdict, Wrong):
                key = (step.reading.name, step.node.source, verdict.severity)
                wrong.setdefault(key, []).append((step, verdict))
            elif verdict:
                lacking.setdefault(verdict.what, []).append(step)
        for group in wrong.values():
            yield finding(program, [step for step, _ in group], group[0][1])
        for what, steps in lacking.items():
            yield declared.unchecked(program, steps, f"this dump does not print {what}; use `lazyir watch`")

    def finding(program: Program, steps: list[Step], verdict: Wrong) -> Finding:
        untested = program.graph.era == "1.x"
        grade = verdict.severity or severity
        return declared.finding(
            program,
            verdict.message,
            (steps[0], verdict.remark),
            *verdict.also,
            severity="warning" if untested and grade == "error" else grade,
            evidence=[*likewise(steps), f"seen in torch-xla {seen}{'; this dump may be older' * untested}"],
            remedy=verdict.workaround or workaround,
        )

    text = f"{inspect.cleandoc(explanation)}\n\nSeen in torch-xla {seen}.\nWorkaround: {workaround}."
    declared = rule(name, severity, text, bad=bad, good=good, each_graph=check)
    return declared


def operand(program: Program, step: Step, position: int = 0) -> Step:
    """The node that makes an operand of `step`, before any broadcast or reshape."""
    found = program.steps[step.args[position].step]
    while found.reading.name in _SPREADS and found.args:
        found = program.steps[found.args[0].step]
    return found


def is_sound(step: Step, *names: str) -> bool:
    """Whether `step` is one of the ops `names`, with all of its operands."""
    return step.reading.name in names and step.reading.problem is None


def constant_value(step: Step) -> complex | None:
    """The value of a scalar constant, if the dump has it."""
    if is_sound(step, *CONSTANT_OPS) and "value" not in step.reading.missing:
        text = str(step.reading.attrs.get("value", "{"))
        return None if "{" in text else read_scalar(text.replace(" ", ""))
    return None


def readers(program: Program, step: Step, output: int = 0) -> list[Step]:
    """The nodes that read one output of `step`."""
    users = (program.steps[number] for number in dict.fromkeys(program.users[step.number]))
    return [user for user in users if (step.number, output) in user.args]
