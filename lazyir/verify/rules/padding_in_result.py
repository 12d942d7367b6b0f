"""The zeros that a growing resize adds reach a result."""

from lazyir.findings import Finding
from lazyir.ops.program import Program, Step
from lazyir.verify.provenance import evidence
from lazyir.verify.provenance.blocks import run
from lazyir.verify.provenance.forward import Tracer, Visit
from lazyir.verify.provenance.resizes import losses, resizes, sizes_of, write_back
from lazyir.verify.rule import Results, rule


def _check(program: Program) -> Results:
    tracer, found = Tracer(program), 0
    doubts: list[tuple[Step, str]] = []
    for grow in resizes(program, growing=True):
        start, stop = sizes_of(grow)
        if found == evidence.MOST_FINDINGS:
            doubts.append((grow, evidence.TOO_MANY))
            continue
        if loss := losses(program).get(grow.number):
            if tracer.follow(grow, run(loss.start, loss.stop)).end:
                continue  # The cause is reported as update-before-resize.
            start = loss.stop
        fate = tracer.follow(grow, run(start, stop))
        if fate.end:
            found += 1
            yield _finding(program, grow, fate.end, start)
        elif fate.doubt:
            doubts.append((grow, f"the padding may be overwritten: {fate.doubt}"))
    yield from evidence.undecided(RULE, program, doubts)


def _finding(program: Program, grow: Step, arrival: Visit, start: int) -> Finding:
    old, new = sizes_of(grow)
    labels = [(grow, f"{evidence.described(grow.node.shape, run(start, new), grow.node.name)} padding")]
    goal = "a result" if arrival.spread.least else program.steps[arrival.ref.step].resolved.name
    message = f"a tensor grew from {evidence.elements(old)} to {new:,}, and its padding reaches {goal}"
    remedy = "fill the new elements after `resize_`, or pad with `torch.nn.functional.pad`"
    if update := write_back(program, grow):
        message = f"{evidence.elements(old)} padded to {new:,} are written into a base, which wipes the rest with zeros"
        remedy += "; to shrink a view, slice it instead"
        labels.append((update, "the padding is written here"))
    result = program.steps[arrival.ref.step]
    if result is not grow and result is not update:
        labels.append((result, evidence.arrival_remark(program, arrival, "padding")))
    placed, blocks = arrival.last_placed()
    title = "result" if placed is arrival else "after the resize"
    name, shape = program.name_of(placed.ref), program.shape_of(placed.ref)
    return RULE.finding(
        program,
        message,
        *labels,
        evidence=["the device pads with zeros, where eager PyTorch leaves whatever the memory holds"],
        remedy=remedy,
        path=evidence.steps_of(program, arrival),
        details=evidence.grid([evidence.grid_row(name, title, shape, {"padded": blocks}, blocks[0].start)]),
    )


RULE = rule(
    "padding-in-result",
    "warning",
    """
    The elements that a resize adds reach a result, or a computation, without being written.

    torch-xla fills them with zeros. In eager PyTorch they are uninitialised, or hold what the storage held before, so
    the two differ. Without functionalization, a write to a view that `resize_` has shrunk is padded back to the view's
    old size, and the zeros wipe elements of the base. `details["grid"]` shows which elements are padding.

    Write the new elements before they are read, and shrink a view by slicing it.
    """,
    bad="""
    IR {
      %0 = f32[2]{0} xla::device_data()
      %1 = f32[4]{0} aten::resize(%0), size=(4)
      %2 = f32[1]{0} xla::device_data()
      %3 = f32[4]{0} xla::update_slice(%1, %2), base_indices=(2), ROOT=0
    }
    """,
    good="""
    IR {
      %0 = f32[2]{0} xla::device_data()
      %1 = f32[4]{0} aten::resize(%0), size=(4)
      %2 = f32[2]{0} xla::device_data()
      %3 = f32[4]{0} xla::update_slice(%1, %2), base_indices=(2), ROOT=0
    }
    """,
    each_graph=_check,
)
