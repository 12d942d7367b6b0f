from collections.abc import Iterator

from lazyir.findings import Finding
from lazyir.ops.program import Program
from lazyir.verify.references import cycles, dangling
from lazyir.verify.rule import rule

_MOST_LABELS = 6


def _check(program: Program) -> Iterator[Finding]:
    for cycle in cycles(program, dangling(program)):
        labels = [(step, f"reads {used.node.name}") for step, used in zip(cycle, [*cycle[1:], cycle[0]], strict=True)]
        through = f", through a cycle of {len(cycle):,} nodes" if len(cycle) > 1 else ""
        yield RULE.finding(
            program,
            f"{cycle[0].node.name} depends on itself{through}",
            *labels[:_MOST_LABELS],
            remedy="copy the graph again, unedited, and keep the lines of different graphs apart",
            stage=None,
            path=sorted(cycle, key=lambda step: step.number),
        )


RULE = rule(
    "cycle",
    "error",
    """A node depends on its own result.

    A trace cannot make a cycle, since a node's operands exist before it does. The text was edited or renumbered, or it
    mixes the lines of two graphs. No order of evaluation exists for it.
    """,
    bad="""
    IR {
      %0 = f32[2]{0} aten::neg(%1)
      %1 = f32[2]{0} aten::exp(%0), ROOT=0
    }
    """,
    good="""
    IR {
      %0 = f32[2]{0} xla::device_data(), device=CPU:0
      %1 = f32[2]{0} aten::exp(%0), ROOT=0
    }
    """,
    each_graph=_check,
)
