"""Declare a known wrong lowering: the ops that it concerns, a test of one node, where it was seen, and a way round."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import NamedTuple

from lazyir.findings import Finding, Severity, Unchecked
from lazyir.ops.program import Program, Step
from lazyir.verify.grouping import likewise
from lazyir.verify.rule import Rule, rule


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
            damaged = step.resolved.missing and program.graph.dialect == "hlo"  # HLO prints every attribute.
            if step.resolved.problem or "op" in step.resolved.missing or damaged:
                continue
            verdict = tests[step.resolved.name](program, step)
            if isinstance(verdict, Wrong):
                key = (step.resolved.name, step.node.source, verdict.severity)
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
