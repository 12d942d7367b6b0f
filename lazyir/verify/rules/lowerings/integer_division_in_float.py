import math

from lazyir.ops.declare import ops_with
from lazyir.ops.dtypes import float_info, is_float, is_integer, numpy_type
from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Verdict, Wrong, lowering
from lazyir.verify.operands import integer_range, is_sound, operand, readers

_CASTS = tuple(ops_with("cast"))
_SEARCHES = tuple(
    f"aten::{name}" for name in ["argmax", "argmin", "kthvalue", "max", "max_pool2d", "max_pool3d", "min", "topk"]
)
_ROUNDINGS = ("aten::floor", "aten::trunc", "floor")


def _test(program: Program, step: Step) -> Verdict:
    working = step.node.shape.dtype
    entry = operand(program, step)
    if not (is_sound(entry, *_CASTS) and is_integer(source := entry.resolved.inputs[0].dtype) and is_float(working)):
        return None
    bits = float_info(numpy_type(working)).nmant + 1
    if 8 * numpy_type(source).itemsize <= bits or working == "f64":
        return None
    if _bound(program, operand(program, entry)) < 2**bits:
        return None
    for rounding in _next(program, step, _ROUNDINGS, past="abs"):
        for back in _next(program, rounding, _CASTS, past="multiply"):
            if is_integer(back.node.shape.dtype):
                return Wrong(
                    f"{source} values are divided in {working}, which is inexact above 2**{bits}",
                    f"divides in {working}",
                    ((entry, "large integers are rounded here"), (rounding, "rounded"), (back, "converted back")),
                )
    return None


def _bound(program: Program, dividend: Step) -> float:
    """The largest magnitude of a constant, or of the places that a search among floats returns."""
    if span := integer_range(dividend):
        return max(map(abs, span))
    if is_sound(dividend, "xla::cast") and is_integer(dividend.resolved.inputs[0].dtype):
        dividend = operand(program, dividend)
    searched = dividend.resolved.inputs[0] if is_sound(dividend, *_SEARCHES) else None
    return searched.size if searched and is_float(searched.dtype) else math.inf


def _next(program: Program, step: Step, names: tuple[str, ...], past: str) -> list[Step]:
    """The readers of `step` among `names`. HLO truncates by `floor(abs(x)) * sign(x)`, so one op may lie between."""
    near = readers(program, step)
    far = [user for between in near if between.resolved.name == past for user in readers(program, between)]
    return [user for user in (*near, *far) if user.resolved.name in names]


def _example(working: str) -> str:
    return graph(
        "%0 = s64[2]{0} xla::device_data(), xla_shape=s64[2]{0}",
        f"%1 = {working}[] xla::device_data(), xla_shape={working}[]",
        f"%2 = {working}[2]{{0}} xla::cast(%0), xla_shape={working}[2]{{0}}",
        f"%3 = {working}[2]{{0}} aten::div(%2, %1), xla_shape={working}[2]{{0}}",
        f"%4 = {working}[2]{{0}} aten::floor(%3), xla_shape={working}[2]{{0}}",
        "%5 = s64[2]{0} xla::cast(%4), xla_shape=s64[2]{0}",
    )


RULE = lowering(
    "integer-division-in-float",
    "warning",
    """Integer division is done in float32.

    `a // b` and `torch.div` with a rounding mode convert integers to float32, divide, round and convert back. The
    result is exact only up to 2**24, which flat indices, hashes and token counts exceed. Values that are known to
    be smaller are not reported: a constant that the dump prints, and the indices that `topk` or `argmax` finds in a
    smaller tensor.
    """,
    tests={"aten::div": _test, "divide": _test},
    effect="type",
    workaround="divide in float64, which is exact up to 2**53: (a.double() / b).floor().long()",
    bad=_example("f32"),
    good=_example("f64"),
)
