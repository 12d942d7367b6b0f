from collections.abc import Iterator, Sequence

from lazyir.findings import Finding, Label, Unchecked
from lazyir.ops.program import Program
from lazyir.verify.grouping import listed
from lazyir.verify.rule import rule

_MOST_LABELS = 3


def _check(programs: Sequence[Program]) -> Iterator[Finding | Unchecked]:
    for graph in (program.graph for program in programs if program.graph.damage):
        lines = listed(str(damage.line) for damage in graph.damage)
        what = f"line{'s' * (len(graph.damage) > 1)} {lines} cannot be read"
        if graph.truncated:
            yield Unchecked(RULE.name, f"{what}: {graph.damage[0].reason}", graph.file, graph.position)
            continue
        yield Finding(
            RULE.name,
            RULE.severity,
            f"{what}, so the graph is checked only in part",
            tuple(Label(d.text.partition(" ")[0], d.reason, d.line, d.text) for d in graph.damage[:_MOST_LABELS]),
            remedy="copy the graph again from the file that torch-xla wrote, with no other output between its lines",
            file=graph.file,
            graph=graph.position,
        )


RULE = rule(
    "damaged-line",
    "warning",
    """A line inside a graph cannot be read.

    A line was cut, edited or mixed with other output. The rest of the graph is checked, but a fault in that line or in
    the nodes that read it goes unseen. The cut end of an excerpt is only listed as not checked.
    """,
    bad="""
    IR {
      %0 = f32[2]{0} xla::device_data(), device=CPU:0
      %1 = f32[2 aten::neg(%0)
      %2 = f32[2]{0} aten::abs(%1), ROOT=0
    }
    """,
    good="""
    IR {
      %0 = f32[2]{0} xla::device_data(), device=CPU:0
      %1 = f32[2]{0} aten::neg(%0)
      %2 = f32[2]{0} aten::abs(%1), ROOT=0
    }
    """,
    across_graphs=_check,
)
