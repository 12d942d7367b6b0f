"""Data that is written, is not overwritten, and still reaches no result."""

from collections.abc import Iterator

from lazyir.findings import Finding
from lazyir.ops.program import Program, Step
from lazyir.verify.grouping import by_line, likewise
from lazyir.verify.provenance.blocks import run
from lazyir.verify.provenance.evidence import described, elements
from lazyir.verify.provenance.resizes import losses, resizes, sizes_of, write_back
from lazyir.verify.provenance.wiring import is_fill
from lazyir.verify.provenance.writes import forks, unused_updates
from lazyir.verify.rule import Results, rule


def _check(program: Program) -> Results:
    yield from _unused(program)
    regrown = {cut.shrink.number for loss in losses(program).values() for cut in loss.cuts}
    updates: dict[int, Step] = {}
    unlocated: list[Step] = []
    for shrink in resizes(program, growing=False):
        update = None if shrink.number in regrown else write_back(program, shrink)
        if update and update.resolved.inputs[1].size < update.resolved.inputs[0].size:
            places = shrink.node.source, update.node.source
            if places[0] == places[1] is not None or (None in places and is_fill(_operand(program, shrink).resolved)):
                updates[shrink.number] = update
            elif None in places:
                unlocated.append(shrink)
    for group in by_line(program.steps[number] for number in updates):
        yield _narrowed(program, group, updates[group[0].number])
    if unlocated:
        reason = "a resize cuts data short just before it is written; if both have one location, torch-xla made the cut"
        yield RULE.unchecked(program, unlocated, f"{reason}. Dump with XLA_IR_DEBUG=1")


def _unused(program: Program) -> Iterator[Finding]:
    unused = unused_updates(program)
    for group in by_line(step for step in unused if step.number not in forks(program)):
        yield RULE.finding(
            program,
            f"a write of {elements(group[0].resolved.inputs[1].size)} reaches no result",
            (group[0], "no result depends on this"),
            evidence=likewise(group),
            remedy="read the tensor that was written, not an earlier version or a copy of it",
        )


def _narrowed(program: Program, shrinks: list[Step], update: Step) -> Finding:
    shrink = shrinks[0]
    old, new = sizes_of(shrink)
    dropped = described(shrink.resolved.inputs[0], run(new, old), shrink.node.operands[0])
    return RULE.finding(
        program,
        f"a write of {elements(old)} is cut to {new:,} on its way into the base",
        (shrink, f"{dropped} dropped here"),
        (update, "the base gets only the rest"),
        evidence=["for a view that `resize_` has grown, eager PyTorch also writes the next elements of the base"],
        remedy="take a larger view of the base instead of growing a view with `resize_`",
        path=[_operand(program, shrink), shrink, update],
    )


def _operand(program: Program, step: Step) -> Step:
    return program.steps[step.args[0].step]


RULE = rule(
    "lost-write",
    "warning",
    """
    Written data reaches no result, although nothing overwrites it.

    Either no result depends on the update at all, or the data is cut short on its way into the base. The second
    happens without functionalization, when a view is grown with `resize_` and then written: only its old elements reach
    the base. A write that is overwritten, or that lies outside the slice that was asked for, is no fault.

    torch-xla dumps only what the results depend on, so a write that it loses entirely leaves no node. `lazyir watch`
    finds those.
    """,
    bad="""
    IR {
      %0 = f32[] prim::Constant(), value=1
      %1 = f32[4]{0} aten::expand(%0), size=(4)
      %2 = f32[2]{0} aten::resize(%1), size=(2)
      %3 = f32[6]{0} xla::device_data()
      %4 = f32[6]{0} xla::unselect(%3, %2), dim=0, start=0, end=2, stride=1, ROOT=0
    }
    """,
    good="""
    IR {
      %0 = f32[] prim::Constant(), value=1
      %1 = f32[4]{0} aten::expand(%0), size=(4)
      %2 = f32[6]{0} xla::device_data()
      %3 = f32[6]{0} xla::unselect(%2, %1), dim=0, start=0, end=4, stride=1, ROOT=0
    }
    """,
    each_graph=_check,
)
