from lazyir.ops.dtypes import category_of
from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Verdict, Wrong, lowering
from lazyir.verify.operands import readers


def _verdict(step: Step, call: str) -> Verdict:
    """The node has the promoted type, and the tensor is converted to that of the left operand when it is read."""
    (left, right), promoted = step.resolved.inputs, step.node.shape.dtype
    wrong = Wrong(
        f"{call} of {left.dtype} and {right.dtype} gives {left.dtype}, where eager gives {promoted}",
        f"its tensor has the type {left.dtype}",
    )
    if category_of(left.dtype) < category_of(promoted):
        return wrong
    is_narrowed = left.dtype != promoted and right.rank > 0  # In eager too, a scalar does not widen a tensor.
    return wrong._replace(severity="note") if is_narrowed else None


def _bitwise(_: Program, step: Step) -> Verdict:
    return _verdict(step, step.resolved.name.removeprefix("aten::"))


def _remainder(program: Program, step: Step) -> Verdict:
    """`fmod` itself is right. A remainder is traced as an `fmod` plus a correction that depends on its sign."""
    is_remainder = {"aten::sign", "aten::add"} <= {user.resolved.name for user in readers(program, step)}
    return _verdict(step, "remainder") if is_remainder else None


def _example(dtype: str) -> str:
    return graph(
        "%0 = s64[2]{0} xla::device_data(), xla_shape=s64[2]{0}",
        f"%1 = {dtype}[2]{{0}} xla::device_data(), xla_shape={dtype}[2]{{0}}",
        "%2 = s64[2]{0} aten::bitwise_or(%1, %0), xla_shape=s64[2]{0}",
    )


RULE = lowering(
    "left-operand-type",
    "warning",
    """`%`, `&`, `|` and `^` return the type of their left operand, where eager promotes both.

    The remainder of integers by floats loses its fraction, and a boolean mask combined with integers becomes True or
    False. A left operand that is only narrower gets a note, since the in-place form has the same graph and is right.
    """,
    tests={"aten::fmod": _remainder, **{f"aten::bitwise_{name}": _bitwise for name in ("and", "or", "xor")}},
    effect="type",
    workaround="convert the left operand to torch.result_type(a, b) first",
    bad=_example("pred"),
    good=_example("s64"),
)
