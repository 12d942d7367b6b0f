from collections.abc import Sequence

from lazyir.findings import Finding
from lazyir.interp.nonfinite import NonFinite, Origin
from lazyir.interp.values import index_text, number_text
from lazyir.ops.program import Program, Ref
from lazyir.verify.rule import rule


def finding(program: Program, tracer: NonFinite, origin: Origin, results: Sequence[Ref]) -> Finding:
    """The finding for one of `tracer.origins(results)`."""
    step, carriers = origin.step, tracer.carriers(origin)
    kind = "NaN" if origin.value != origin.value else "Inf"
    reached = list(dict.fromkeys(program.steps[ref.step] for ref in carriers if ref in results))
    upstream = {ancestor.number for ancestor in program.ancestors(result.number for result in reached)}
    made = f"{step.reading.name} makes {kind}" if step.args else f"{step.node.name} already holds {kind}"
    first = f"{step.node.name}{index_text(origin.at)} = {number_text(origin.value)}"
    others = f", and {origin.count - 1:,} more" if origin.count > 1 else ""
    return RULE.finding(
        program,
        f"{made}, which reaches {'a result' if len(reached) == 1 else f'{len(reached)} results'}",
        (step, first + others),
        *((result, "it reaches this result") for result in reached[:1] if result is not step),
        evidence=[f"operand {operand}" for operand in origin.operands],
        remedy=(
            "keep this op's operands in its domain (clamp them, add an epsilon, or widen the type); masking its result "
            "afterwards does not protect a gradient"
            if step.args
            else "the value was made before this graph: look at the step or the data that gave this input"
        ),
        stage=None,
        path=(program.steps[n] for n in dict.fromkeys(ref.step for ref in carriers) if n in upstream),
        details={"kind": kind, "count": origin.count, "index": list(origin.at)},
    )


RULE = rule(
    "nan",
    "warning",
    """
    A NaN or an Inf reaches a result.

    The finding names the first node that made it, with the values of its operands, and not the many nodes that passed
    it on. Elements are followed one by one, so a NaN that `where` or a slice discards is not blamed. Nor is the `-inf`
    of a mask, unless a node turns it into NaN, as a softmax does for a row that is masked throughout.

    It needs values: `lazyir run` with inputs, or `lazyir watch`.
    """,
)
