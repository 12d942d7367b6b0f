from lazyir.ops.dtypes import float_info, is_float, is_integer, numpy_type
from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Verdict, Wrong, is_sound, lowering, operand, readers

_CASTS = ("xla::cast", "convert")
_ROUNDINGS = ("aten::floor", "aten::trunc", "floor")


def _test(program: Program, step: Step) -> Verdict:
    working = step.node.shape.dtype
    entry = operand(program, step)
    if not (is_sound(entry, *_CASTS) and is_integer(source := entry.reading.inputs[0].dtype) and is_float(working)):
        return None
    bits = float_info(numpy_type(working)).nmant + 1
    if 8 * numpy_type(source).itemsize <= bits or working == "f64":
        return None
    for rounding in readers(program, step):
        for back in readers(program, rounding) if rounding.reading.name in _ROUNDINGS else ():
            if back.reading.name in _CASTS and is_integer(back.node.shape.dtype):
                return Wrong(
                    f"{source} values are divided in {working}, which is inexact above 2**{bits}",
                    f"divides in {working}",
                    ((entry, "large integers are rounded here"), (rounding, "rounded"), (back, "converted back")),
                )
    return None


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
    result is exact only up to 2**24, which flat indices, hashes and token counts exceed.
    """,
    tests={"aten::div": _test, "divide": _test},
    seen="2.1 and 2.9",
    workaround="divide in float64, which is exact up to 2**53: (a.double() / b).floor().long()",
    bad=_example("f32"),
    good=_example("f64"),
)
