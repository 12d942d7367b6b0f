from collections.abc import Iterator

from lazyir.findings import Finding, Unchecked
from lazyir.ops.declare import TABLE
from lazyir.ops.program import Program, Reading, Step
from lazyir.verify.grouping import by_line, likewise, listed
from lazyir.verify.rule import rule
from lazyir.verify.rules.scatter_misfit import misfits

_REMEDIES = {
    "precondition": "run this line on CPU tensors, where PyTorch checks its arguments, and correct the call",
    "shape": "compare this line's result with the CPU's: later nodes were traced for the declared shape",
    "attribute": "copy the graph again, unedited",
}


def _check(program: Program) -> Iterator[Finding | Unchecked]:
    unknown: list[Step] = []
    stripped: list[Step] = []
    for reading, steps in program.by_reading.items():
        problem = reading.problem
        if problem is None:
            if reading.inferred is None:
                stripped += steps
        elif problem.kind in ("unknown-op", "unknown-attribute"):
            unknown += steps
        elif problem.kind in _REMEDIES and not misfits(reading):
            for group in by_line(steps):
                remark = _operands(reading)
                remedy = _REMEDIES[problem.kind]
                yield RULE.finding(
                    program, problem.message, (group[0], remark), evidence=likewise(group), remedy=remedy
                )
    if unknown:
        yield _unknown(program, unknown)
    if stripped:
        ops = listed(step.reading.name for step in stripped)
        reason = f"the shapes of {ops} depend on attributes that this dump does not print; check the graph's HLO"
        yield RULE.unchecked(program, sorted(stripped, key=lambda step: step.number), reason)


def _operands(reading: Reading) -> str:
    return f"reads {', '.join(shape.brief() for shape in reading.inputs[:6])}" if reading.inputs else "here"


def _unknown(program: Program, steps: list[Step]) -> Unchecked:
    readings = dict.fromkeys(step.reading for step in steps)
    foreign = [reading for reading in readings if reading.name not in TABLE and program.graph.dialect != "torch"]
    others = listed(reading.problem.message for reading in readings if reading.problem and reading not in foreign)
    ops = f"lazyir does not know {listed(reading.name for reading in foreign)}" if foreign else ""
    reason = "; ".join(filter(None, [ops, others, "their shapes are taken as declared"]))
    return RULE.unchecked(program, sorted(steps, key=lambda step: step.number), reason)


RULE = rule(
    "invalid-node",
    "error",
    """A node's operands, attributes and declared shape do not fit together.

    The shape and element type of every node are inferred again from its operands and compared with what the line
    declares. A node that breaks a precondition of its op fails when it is compiled, far from the line that made it. A
    wrong declared shape can be silent: later nodes are traced for a value that the device does not produce.

    Nodes whose op is unknown, or whose shape depends on attributes that the dump lacks, are listed as not checked.
    """,
    bad="""
    IR {
      %0 = f32[2,3]{1,0} xla::device_data(), device=CPU:0
      %1 = f32[2,3]{1,0} aten::permute(%0), dims=(1, 0), ROOT=0
    }
    """,
    good="""
    IR {
      %0 = f32[2,3]{1,0} xla::device_data(), device=CPU:0
      %1 = f32[3,2]{0,1} aten::permute(%0), dims=(1, 0), ROOT=0
    }
    """,
    each_graph=_check,
)
