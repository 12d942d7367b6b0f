from lazyir.ops.dtypes import is_integer
from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Verdict, Wrong, lowering

_FLOAT_RESULTS = (
    "acos acosh asin asinh atan atanh cos cosh erf erfc erfinv exp expm1 log log1p log2 log10 reciprocal rsqrt sigmoid "
    "sin sinh sqrt tan tanh native_dropout_backward"
)


def _test(_: Program, step: Step) -> Verdict:
    dtype = step.node.shape.dtype
    if dtype != "pred" and not is_integer(dtype):
        return None
    message = f"{step.resolved.name.removeprefix('aten::')} of {dtype} stays {dtype}, where eager returns floats"
    return Wrong(message, "truncates its result, or fails to compile")


def _example(dtype: str) -> str:
    return graph(
        f"%0 = {dtype}[3]{{0}} xla::device_data(), xla_shape={dtype}[3]{{0}}, device=CPU:0",
        f"%1 = {dtype}[3]{{0}} aten::reciprocal(%0), xla_shape={dtype}[3]{{0}}",
    )


RULE = lowering(
    "math-not-promoted",
    "error",
    """A function with fractional results keeps the integer or boolean type of its input.

    Eager promotes to float32. The device computes in the input's type: the reciprocal of 2 is 0, and most other
    functions fail to compile, with a message that names no line.
    """,
    tests={f"aten::{name}": _test for name in _FLOAT_RESULTS.split()},
    effect="type",
    workaround="convert first: x.float()",
    bad=_example("s64"),
    good=_example("f32"),
)
