"""An `as_strided` that counts its offset from a slice, where PyTorch counts from the storage."""

from lazyir.ops.program import Program, Step
from lazyir.verify.grouping import by_line, likewise
from lazyir.verify.provenance.forward import unknown
from lazyir.verify.provenance.windows import READ, WRITE, viewed_part
from lazyir.verify.provenance.wiring import strided_window, view_of, wiring
from lazyir.verify.rule import Results, rule


def _check(program: Program) -> Results:
    starts: dict[int, tuple[Step, int]] = {}
    doubts: list[tuple[Step, Step]] = []
    for resolved, steps in program.by_resolved_op.items():
        if resolved.name not in (READ, WRITE) or resolved.problem or resolved.op is None:
            continue
        window = strided_window(resolved)
        if not 0 < view_of(resolved).size < resolved.inputs[0].size or (
            window and not (window.is_dense and window.offset)
        ):
            continue
        for step in steps:
            if part := viewed_part(program, step):
                links = wiring(part.resolved).links
                if not (window and links):
                    doubts.append((step, part if window else step))
                elif links[0].source.offset:
                    starts[step.number] = (part, links[0].source.offset)
    for group in by_line(program.steps[number] for number in sorted(starts)):
        step = group[0]
        (part, start), offset = starts[step.number], step.resolved.attrs["storage_offset"]
        yield RULE.finding(
            program,
            f"storage_offset={offset} is counted from a view that starts at position {start:,} of its base",
            (step, "PyTorch counts an explicit offset from the start of the storage"),
            (part, "the view starts here"),
            evidence=likewise(group),
            remedy="call `as_strided` on the base tensor",
        )
    if doubts:
        yield RULE.unchecked(program, [step for step, _ in doubts], unknown(doubts[0][1]))


RULE = rule(
    "offset-into-view",
    "warning",
    """
    `as_strided` on a slice counts its offset from the slice, not from the storage.

    In PyTorch, `x[4:].as_strided((3,), (1,), 1)` is `x[1:4]`. torch-xla 2.1, and 2.9 without functionalization, give
    `x[5:8]` (pytorch/xla#5719). Splitting a slice can trace the same nodes and be right, so this is a warning.

    Call `as_strided` on the base tensor.
    """,
    bad="""
    IR {
      %0 = f32[10]{0} xla::device_data()
      %1 = f32[5]{0} xla::select(%0), dim=0, start=5, end=10, stride=1
      %2 = f32[2]{0} aten::as_strided(%1), size=(2), stride=(1), storage_offset=2, ROOT=0
    }
    """,
    good="""
    IR {
      %0 = f32[10]{0} xla::device_data()
      %1 = f32[2]{0} aten::as_strided(%0), size=(2), stride=(1), storage_offset=2, ROOT=0
    }
    """,
    each_graph=_check,
)
