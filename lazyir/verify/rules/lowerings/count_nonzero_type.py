from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Verdict, Wrong, lowering
from lazyir.verify.operands import readers


def _test(program: Program, step: Step) -> Verdict:
    dtype = step.node.shape.dtype
    converted = step.node.root is None and all(user.resolved.name == "xla::cast" for user in readers(program, step))
    if dtype == "s64" or converted:  # Later nodes receive the true count.
        return None
    message = f"count_nonzero returns {dtype}, the type of its input, where eager returns int64"
    if dtype == "pred" and step.node.root is not None:
        return Wrong(message, "every count above 0 becomes True")
    return Wrong(message, "a result of this type is right only while it can hold the count", severity="warning")


def _example(dtype: str) -> str:
    return graph(
        f"%0 = {dtype}[4]{{0}} xla::device_data(), xla_shape={dtype}[4]{{0}}, device=CPU:0",
        f"%1 = {dtype}[] aten::count_nonzero(%0), xla_shape={dtype}[], dims=",
    )


RULE = lowering(
    "count-nonzero-type",
    "error",
    """`count_nonzero` returns the type of its input, where eager returns int64.

    A count of booleans is True or False. For other types the count is rounded or wraps around once it is large, as
    above 256 in bfloat16, which is a warning.
    """,
    tests={"aten::count_nonzero": _test},
    effect="type",
    workaround="count with (x != 0).sum(dim)",
    bad=_example("pred"),
    good=_example("s64"),
)
