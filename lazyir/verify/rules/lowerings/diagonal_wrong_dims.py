from itertools import combinations

from lazyir.ir import Shape
from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Lacks, Verdict, Wrong, lowering
from lazyir.verify.operands import operand


def _test(program: Program, step: Step) -> Verdict:
    resolved = step.resolved
    whole = resolved.inputs[0]
    writes = len(resolved.inputs) > 1
    part = resolved.inputs[1] if writes else resolved.outputs[0]
    uniform = not writes and operand(program, step).node.shape.size == 1
    if whole.rank < 3 or whole.size < 2 or part.size == 0 or uniform:
        return None
    wrong = Wrong(
        f"the diagonal of dimensions 0 and 1 of {whole.brief()} is {'written to' if writes else 'taken from'} "
        f"dimensions {whole.rank - 2} and {whole.rank - 1} instead",
        "lowered without its transpose",
    )
    if {"dim1", "dim2"}.isdisjoint(resolved.missing):
        return wrong if (resolved.attrs["dim1"], resolved.attrs["dim2"]) == (0, 1) else None
    pairs = _fitting_pairs(whole, part)
    if pairs == [(0, 1)]:
        return wrong._replace(message=f"{wrong.message}, unless the call names them as 1 and 0", severity="warning")
    return Lacks("the dimensions of a diagonal") if (0, 1) in pairs else None


def _fitting_pairs(whole: Shape, part: Shape) -> list[tuple[int, int]]:
    """The pairs of dimensions of `whole` that have a diagonal of the shape `part`."""
    return [
        (a, b)
        for a, b in combinations(range(whole.rank), 2)
        if part.dims[:-1] == tuple(size for dim, size in enumerate(whole.dims) if dim not in (a, b))
        and part.dims[-1] <= min(whole.dims[a], whole.dims[b])
    ]


def _example(dims: str) -> str:
    return graph(
        "%0 = f32[2,2,2]{2,1,0} xla::device_data(), xla_shape=f32[2,2,2]{2,1,0}, device=CPU:0",
        f"%1 = f32[2,2]{{1,0}} aten::diagonal(%0), xla_shape=f32[2,2]{{1,0}}, offset=0, {dims}",
    )


RULE = lowering(
    "diagonal-wrong-dims",
    "error",
    """`diagonal` over dimensions 0 and 1 of a tensor of rank 3 or more takes the last two dimensions.

    The lowering skips its transpose for the dimensions (0, 1), which are the default. Writes through such a diagonal,
    and its gradient, go to the same wrong places. In a dump without attributes it is a warning if the shapes fit no
    other pair of dimensions.
    """,
    tests={"aten::diagonal": _test, "xla::diagonal_view_update": _test},
    effect="shape",
    workaround="move the dimensions last: x.movedim((0, 1), (-2, -1)).diagonal(offset, -2, -1)",
    bad=_example("dim1=0, dim2=1"),
    good=_example("dim1=1, dim2=0"),
)
