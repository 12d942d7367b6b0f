from lazyir.ops.dtypes import category_of, numpy_type
from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Verdict, Wrong, lowering
from lazyir.verify.operands import operand


def _test(program: Program, step: Step) -> Verdict:
    result, other = step.node.shape.dtype, step.resolved.inputs[2].dtype
    if result == other or category_of(result) > category_of(other):
        return None
    source = operand(program, step, 2)
    message = f"where has the type {result} of its first branch, so the {other} values of its second are converted"
    wrong = Wrong(message, "eager promotes both branches", ((source, f"{other} is lost here"),))
    if category_of(result) < category_of(other):
        return wrong
    if source.node.shape.rank and numpy_type(result).itemsize <= numpy_type(other).itemsize:
        return wrong._replace(severity="warning")
    return None  # In eager too, a scalar does not widen a tensor of its own category.


def _example(dtype: str) -> str:
    return graph(
        "%0 = f32[2]{0} xla::device_data(), xla_shape=f32[2]{0}",
        f"%1 = {dtype}[2]{{0}} xla::device_data(), xla_shape={dtype}[2]{{0}}",
        "%2 = pred[2]{0} xla::device_data(), xla_shape=pred[2]{0}",
        f"%3 = {dtype}[2]{{0}} aten::where(%2, %1, %0), xla_shape={dtype}[2]{{0}}",
    )


RULE = lowering(
    "where-not-promoted",
    "error",
    """`torch.where` takes the type of its first branch, where eager promotes both.

    With an integer first branch, the floats of the second are truncated. A first branch that is only narrower, such as
    bfloat16 beside float32, rounds the second, which is a warning.
    """,
    tests={"aten::where": _test},
    effect="type",
    workaround="convert both branches to torch.result_type(a, b) first",
    bad=_example("s64"),
    good=_example("f32"),
)
