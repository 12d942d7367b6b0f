"""Pair each resize that pads a tensor with the earlier resizes that cut the same places off."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from lazyir.ops.program import Program, Step
from lazyir.verify.provenance.blocks import Blocks, covered_by
from lazyir.verify.provenance.memo import once_per_program
from lazyir.verify.provenance.wiring import READS, RESHAPES, UPDATES, wiring

_MOST_KEPT = 8


class Cut(NamedTuple):
    """The positions from `start` up to `stop` of the operand of `shrink`, which it drops."""

    shrink: Step
    start: int
    stop: int


class Window(NamedTuple):
    """The part of a base that a view stands for."""

    size: int
    places: Blocks | None


@dataclass(eq=False, slots=True)
class Narrowed:
    """A value that is a shrunk tensor in a later state, or a base that it was written back into."""

    step: Step
    cuts: tuple[Cut, ...]
    """In order of position."""
    inside: tuple[Window, ...] = ()
    """The windows through which it was written back, innermost first."""
    operand: int = 0
    previous: Narrowed | None = field(default=None, repr=False)
    """What the operand `operand` of `step` is."""


class Loss(NamedTuple):
    """Data that comes back from `grow` as padding."""

    grow: Step
    cuts: tuple[Cut, ...]
    before: Narrowed

    @property
    def start(self) -> int:
        return self.cuts[0].start

    @property
    def stop(self) -> int:
        return self.cuts[-1].stop

    def chain(self) -> list[Narrowed]:
        """The states of the tensor from the earliest shrink to the operand of `grow`."""
        states = [self.before]
        while states[-1].step is not self.cuts[-1].shrink and states[-1].previous:
            states.append(states[-1].previous)
        return states[::-1]


def sizes_of(resize: Step) -> tuple[int, int]:
    return resize.resolved.inputs[0].size, resize.resolved.outputs[0].size


def resizes(program: Program, *, growing: bool) -> list[Step]:
    """The resizes that add elements, or else those that drop some."""
    resolved_ops = [r for r in program.by_resolved_op if r.name == "aten::resize" and wiring(r).links is not None]
    sign = 1 if growing else -1
    chosen = [r for r in resolved_ops if sign * (r.outputs[0].size - r.inputs[0].size) > 0]
    return sorted((step for r in chosen for step in program.by_resolved_op[r]), key=lambda step: step.number)


def write_back(program: Program, step: Step) -> Step | None:
    """The update that writes the value of `step`, at most reshaped, into a base."""
    while True:
        users = [program.steps[number] for number in program.users[step.number]]
        for user in users:
            if wiring(user.resolved).kind == "update" and user.args[1].step == step.number:
                return user
        if len(users) != 1 or users[0].resolved.name not in RESHAPES:
            return None
        step = users[0]


@once_per_program
def losses(program: Program) -> Mapping[int, Loss]:
    """By the number of the growing resize, in order, whether or not its padding is later overwritten."""
    return {loss.grow.number: loss for loss in _find_losses(program)}


def _find_losses(program: Program) -> Iterator[Loss]:
    grows = resizes(program, growing=True)
    pending = [step.number for step in resizes(program, growing=False)] if grows else []
    queued = set(pending)
    states: dict[int, list[Narrowed]] = {}
    while pending and pending[0] <= grows[-1].number:
        step = program.steps[heapq.heappop(pending)]
        if step.resolved.name == "aten::resize" and wiring(step.resolved).links is not None:
            before = next((state for state in states.get(step.args[0].step, ()) if not state.inside), None)
            old, new = sizes_of(step)
            cuts = before.cuts if before else ()
            if before and (
                lost := tuple(Cut(cut.shrink, cut.start, min(cut.stop, new)) for cut in cuts if cut.start < new)
            ):
                yield Loss(step, lost, before)
            kept = [Cut(step, new, old), *cuts][:_MOST_KEPT]
            cuts = tuple(Cut(cut.shrink, max(cut.start, new), cut.stop) for cut in kept if cut.stop > new)
            found = [Narrowed(step, cuts, previous=before)] if cuts else []
        else:
            found = _carried(step, states)
        if found:
            states[step.number] = found
            for user in set(program.users[step.number]) - queued:
                queued.add(user)
                heapq.heappush(pending, user)


def _carried(step: Step, states: Mapping[int, list[Narrowed]]) -> list[Narrowed]:
    """What the value of `step` is, given what its operands are. An update's new data counts before its old."""
    resolved, wired = step.resolved, wiring(step.resolved)
    if len(resolved.outputs) != 1 or len(resolved.inputs) != len(step.args):
        return []
    out = resolved.outputs[0].size
    found: dict[tuple[Window, ...], Narrowed] = {}
    for operand, ref in reversed(list(enumerate(step.args))):
        size = resolved.inputs[operand].size
        if wired.kind in ("mix", "open") and resolved.inputs[operand].dims != resolved.outputs[0].dims:
            continue
        for state in states.get(ref.step, ()):
            if size == out:
                inside = state.inside
            elif resolved.name in UPDATES:
                inside = (*state.inside, Window(size, covered_by(wired.window) if wired.window else None))[:_MOST_KEPT]
            elif resolved.name in READS and state.inside and _reads(step, state.inside[-1]):
                inside = state.inside[:-1]
            else:
                continue
            found.setdefault(inside, Narrowed(step, state.cuts, inside, operand, state))
    return list(found.values())[:_MOST_KEPT]


def _reads(step: Step, window: Window) -> bool:
    """Whether `step` takes `window` out of its base again. Where the dump gives no places, the sizes decide."""
    links = wiring(step.resolved).links
    same_places = not links or window.places in (None, covered_by(links[0].source))
    return step.resolved.outputs[0].size == window.size and same_places
