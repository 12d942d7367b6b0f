from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Verdict, Wrong, lowering
from lazyir.verify.operands import readers

_NAME_DIMENSIONS = ("aten::sum", "aten::mean", "aten::prod", "aten::logsumexp")
"""They count their dimensions in the declared rank. `amax` and `amin` do so only when they are lowered."""


def _misread(program: Program, step: Step, output: int, actual: tuple[int, ...], workaround: str = "") -> Verdict:
    declared = step.resolved.outputs[output]
    users = readers(program, step, output) if declared.dims != actual else []
    if not users:
        return None
    reductions = [user for user in users if user.resolved.name in _NAME_DIMENSIONS and declared.rank != len(actual)]
    user = (reductions or users)[0]
    return Wrong(
        f"{step.resolved.name} declares {declared.brief()} for a result that is {declared.sized(actual).brief()}",
        f"output {output} has the wrong shape" if len(step.resolved.outputs) > 1 else "this shape is wrong",
        ((user, "reduces the wrong dimension" if reductions else "traced for the declared shape"),),
        None if reductions else "warning",
        workaround,
    )


def _svd(program: Program, step: Step) -> Verdict:
    dims = step.resolved.inputs[0].dims
    return _misread(program, step, 1, (*dims[:-2], min(dims[-2:]))) if len(dims) > 2 and all(dims) else None


def _count_nonzero(program: Program, step: Step) -> Verdict:
    """The declared sizes are the dimensions that are counted over."""
    sizes, over = step.resolved.inputs[0].dims, step.node.shape.dims
    actual = tuple(size for dim, size in enumerate(sizes) if over and dim not in over)
    return _misread(program, step, 0, actual, "count with (x != 0).sum(dim)")


def _example(batch: str) -> str:
    matrices = f"f32[{batch}2,2]"
    return graph(
        f"%0 = {matrices} xla::device_data(), xla_shape={matrices}",
        f"%1 = ({matrices}, f32[2], {matrices}) aten::svd(%0), num_outputs=3",
        "%2 = f32[] aten::sum(%1.1), xla_shape=f32[]",
    )


RULE = lowering(
    "misdeclared-shape",
    "error",
    """A node declares a different shape than the device gives it, and later nodes are traced for the wrong one.

    `svd` leaves the batch dimensions out of its singular values, so a sum over them, as in the nuclear norm, reduces
    the wrong dimension. `count_nonzero` declares the numbers of its dimensions as its sizes. A result that is only read
    back is right, and is not reported.
    """,
    tests={"aten::svd": _svd, "aten::count_nonzero": _count_nonzero},
    effect="shape",
    workaround="decompose one matrix at a time, or move the singular values to the CPU before using them",
    bad=_example("3,"),
    good=_example(""),
)
