"""Declare a known wrong lowering: the ops that it concerns, a test of one node, its releases, and a workaround."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Literal, NamedTuple, get_args

from lazyir.findings import Finding, Severity, Unchecked
from lazyir.ir import Graph, Release
from lazyir.ops.producers import is_from_torch_xla
from lazyir.ops.program import Program, Step
from lazyir.verify.grouping import likewise
from lazyir.verify.rule import Rule, rule

OLDEST_TRIED: Release = (2, 1)
NEWEST_TRIED: Release = (2, 9)

Effect = Literal["variance", "values", "type", "shape"]
"""The most that a wrong lowering changes of a call. A wrong type can change values too, and a wrong shape anything."""
EFFECTS: dict[str, Effect] = {}
"""Of each rule that is declared here."""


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


def can_cause(name: str, aspect: str | None) -> bool:
    """Whether the fault that the rule `name` finds can make a call differ from eager's in that `aspect`."""
    effects = get_args(Effect)
    needed = aspect if aspect in effects else "values"
    return effects.index(EFFECTS.get(name, "shape")) >= effects.index(needed)


def _may_have_it(graph: Graph, since: Release) -> bool:
    """Whether the graph may be from a release that has a fault since `since`."""
    newest = graph.release or (OLDEST_TRIED if graph.era == "2.0-2.1" else NEWEST_TRIED)
    return is_from_torch_xla(graph) and newest >= since


def _untried(graph: Graph) -> str:
    """What to add to a finding about a release that was not tried."""
    if graph.release and graph.release > NEWEST_TRIED:
        return "; this is {}.{}, which may have fixed it".format(*graph.release)
    return "; this dump may be older" if graph.era == "1.x" else ""


def lowering(
    name: str,
    severity: Severity,
    explanation: str,
    *,
    tests: Mapping[str, Test],
    effect: Effect,
    since: Release = OLDEST_TRIED,
    workaround: str,
    bad: str,
    good: str,
) -> Rule:
    """Declare the rule that applies `tests`, by op name, to each node.

    The releases of torch-xla from `since` to `NEWEST_TRIED` have the fault; `benchmarks.releases` holds each to that.
    """
    seen = "{}.{} to {}.{}".format(*since, *NEWEST_TRIED)
    EFFECTS[name] = effect

    def check(program: Program) -> Iterator[Finding | Unchecked]:
        wrong: dict[Hashable, list[tuple[Step, Wrong]]] = {}
        lacking: dict[str, list[Step]] = {}
        steps = program.named(*tests)
        for step in steps if steps and _may_have_it(program.graph, since) else ():
            damaged = step.resolved.missing and program.dialect.lowered  # HLO prints every attribute.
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
        untested = _untried(program.graph)
        grade = verdict.severity or severity
        return declared.finding(
            program,
            verdict.message,
            (steps[0], verdict.remark),
            *verdict.also,
            severity="warning" if untested and grade == "error" else grade,
            evidence=[*likewise(steps), f"seen in torch-xla {seen}{untested}"],
            remedy=verdict.workaround or workaround,
        )

    text = f"{inspect.cleandoc(explanation)}\n\nSeen in torch-xla {seen}.\nWorkaround: {workaround}."
    declared = rule(name, severity, text, bad=bad, good=good, each_graph=check)
    return declared
