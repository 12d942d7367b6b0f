"""How the updates of one graph stand to each other."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lazyir.ops.program import Program, Ref, Step
from lazyir.verify.provenance.blocks import Intricate, covered_by
from lazyir.verify.provenance.forward import outside
from lazyir.verify.provenance.memo import once_per_program
from lazyir.verify.provenance.wiring import UPDATES, wiring

_MOST_RIVALS = 4
_LONGEST_SEARCH = 64


class Fork(NamedTuple):
    """Two updates of one version of a base. `later` was meant to follow `earlier`, as far as a graph can show."""

    earlier: Step
    later: Step
    feeds: bool
    """The data of `later` is computed from `earlier`. Otherwise `earlier` leads to no result, and `later` does."""


def unused_updates(program: Program) -> list[Step]:
    """The updates on which no result depends. A graph that is cut short or names no result has none."""
    updates = program.named(*UPDATES)
    if not updates or program.graph.truncated or program.graph.damage or not program.roots:
        return []
    if program.users.count([]) == sum(not program.users[root.number] for root in program.roots):
        return []
    if any(resolved.problem and resolved.problem.kind == "reference" for resolved in program.by_resolved_op):
        return []
    live = {step.number for step in program.ancestors(root.number for root in program.roots)}
    return [step for step in updates if step.number not in live and _writes(step)]


@once_per_program
def forks(program: Program) -> Mapping[int, Fork]:
    """By the number of the update that is left behind."""
    return {fork.earlier.number: fork for fork in _find_forks(program)}


def overwrites(later: Step, earlier: Step) -> bool | None:
    """Whether `later` writes every place that `earlier` does, or None if the dump does not tell."""
    written, covering = earlier.resolved.inputs[1].size, later.resolved.inputs[1].size
    if covering < written or covering == later.resolved.outputs[0].size:
        return covering >= written
    window, links = wiring(earlier.resolved).window, wiring(later.resolved).links
    try:
        return not outside(covered_by(window), links[0]) if window and links else None
    except Intricate:
        return None


def _find_forks(program: Program) -> Iterator[Fork]:
    first: dict[Ref, Step] = {}
    rivals: dict[Ref, list[Step]] = {}
    for step in program.named(*UPDATES):
        if step.args and first.setdefault(step.args[0], step) is not step:
            rivals.setdefault(step.args[0], [first[step.args[0]]]).append(step)
    unused = {step.number for step in unused_updates(program)} if rivals else set()
    for steps in ([step for step in steps if _writes(step)] for steps in rivals.values()):
        used = [step for step in steps if step.number not in unused]
        yield from (Fork(step, used[-1], feeds=False) for step in steps if used and step.number in unused)
        for k, later in enumerate(used):
            for earlier in used[max(0, k - _MOST_RIVALS) : k]:
                if _depends(program, later.args[1].step, earlier.number):
                    yield Fork(earlier, later, feeds=True)


def _writes(step: Step) -> bool:
    return wiring(step.resolved).kind == "update" and step.resolved.inputs[1].size > 0


def _depends(program: Program, number: int, ancestor: int) -> bool:
    """Whether the step `number` is computed from the step `ancestor`, within a short distance."""
    nearby = [number]
    for step in (program.steps[n] for n in nearby):  # The list grows, so this is a breadth-first search.
        if step.number == ancestor or len(nearby) > _LONGEST_SEARCH:
            break
        nearby += {ref.step for ref in step.args if ref.step >= ancestor}.difference(nearby)
    return ancestor in nearby
