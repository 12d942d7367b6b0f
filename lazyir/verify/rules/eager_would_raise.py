from collections.abc import Iterator

from lazyir.findings import Finding, Unchecked
from lazyir.ops.declare import Invalid, named
from lazyir.ops.program import Program, Step
from lazyir.verify.grouping import by_line, likewise, listed
from lazyir.verify.rule import rule


def _check(program: Program) -> Iterator[Finding | Unchecked]:
    undecided: list[Step] = []
    lacking: list[str] = []
    for reading, steps in program.by_reading.items():
        form = reading.op
        if form is None or form.eager is None or reading.problem or "op" in reading.missing:
            continue
        if absent := named(form.eager, dict.fromkeys(reading.missing)):
            undecided += steps
            lacking += [f"`{name}` of {form.name}" for name in absent]
            continue
        available = {**reading.attrs, "out": steps[0].node.shape, "era": program.graph.era}
        try:
            form.eager(*reading.inputs, **named(form.eager, available))
        except Invalid as error:
            for group in by_line(steps):
                yield RULE.finding(
                    program,
                    f"eager PyTorch rejects this {form.name.partition('::')[2] or form.name}: {error}",
                    (group[0], f"traced with {', '.join(shape.brief() for shape in reading.inputs[:6])}"),
                    evidence=likewise(group),
                    remedy="correct the call until it runs on CPU tensors; the device's result has no defined meaning",
                )
    if undecided:
        reason = f"eager's checks need {listed(lacking)}, which this dump does not print; use `lazyir watch`"
        yield RULE.unchecked(program, sorted(undecided, key=lambda step: step.number), reason)


RULE = rule(
    "eager-would-raise",
    "error",
    """The trace accepted a call that eager PyTorch rejects.

    Many of PyTorch's argument checks live in its CPU and CUDA kernels, which a lazy tensor never reaches. The device
    then broadcasts, promotes or pads where eager raises, and returns something: `index_copy` writes part of a row, `mm`
    multiplies integers with floats, a pool with too much padding gives -inf. The finding says what eager would have.
    """,
    bad="""
    IR {
      %0 = f32[1,1]{1,0} xla::device_data(), xla_shape=f32[1,1]{1,0}
      %1 = s64[1]{0} xla::device_data(), xla_shape=s64[1]{0}
      %2 = f32[4,2]{1,0} xla::device_data(), xla_shape=f32[4,2]{1,0}
      %3 = f32[4,2]{1,0} aten::index_copy(%2, %1, %0), xla_shape=f32[4,2]{1,0}, ROOT=0
    }
    """,
    good="""
    IR {
      %0 = f32[1,2]{1,0} xla::device_data(), xla_shape=f32[1,2]{1,0}
      %1 = s64[1]{0} xla::device_data(), xla_shape=s64[1]{0}
      %2 = f32[4,2]{1,0} xla::device_data(), xla_shape=f32[4,2]{1,0}
      %3 = f32[4,2]{1,0} aten::index_copy(%2, %1, %0), xla_shape=f32[4,2]{1,0}, ROOT=0
    }
    """,
    each_graph=_check,
)
