from lazyir.ops.dtypes import is_complex
from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Test, Verdict, Wrong, lowering
from lazyir.verify.operands import is_sound, readers


def _if_complex(verdict: Wrong) -> Test:
    def test(_: Program, step: Step) -> Verdict:
        x = step.resolved.inputs[0]
        return verdict if is_complex(x.dtype) and x.size else None

    return test


def _norm(program: Program, step: Step) -> Verdict:
    total = program.steps[step.args[0].step]
    if not is_complex(step.node.shape.dtype) or not is_sound(total, "aten::sum"):
        return None
    square = program.steps[total.args[0].step]
    if not is_sound(square, "aten::mul") or square.args[0] != square.args[1]:
        return None
    message = "this is how the norm of a complex tensor is traced: it squares the values, not their magnitudes"
    also = ((square, "lacks a conjugate"),)
    return Wrong(message, "gives a complex norm", also, "warning", "take the norm of torch.view_as_real(x)")


def _quotient(program: Program, step: Step) -> Verdict:
    if not all(is_complex(shape.dtype) for shape in step.resolved.inputs):
        return None
    sums = [user for user in readers(program, step) if user.resolved.name == "aten::sum"]
    if step.node.root is None and all(is_complex(user.node.shape.dtype) for user in sums):
        return None
    message = "a quotient of complex tensors is labelled real, so reading or summing it drops the imaginary part"
    return Wrong(message, "its tensor says float32", (), "warning", "multiply by the reciprocal: a * b.reciprocal()")


def _widening(_: Program, step: Step) -> Verdict:
    if step.node.shape.dtype != "c128" or all(shape.dtype != "c64" for shape in step.resolved.inputs):
        return None
    message = "on the CPU device, converting complex64 to complex128 drops the imaginary part"
    return Wrong(message, "widens a c64 operand", (), "warning", "convert the tensor before moving it to the device")


def _example(dtype: str) -> str:
    return graph(
        f"%0 = {dtype}[3,3]{{1,0}} xla::device_data(), xla_shape={dtype}[3,3]{{1,0}}",
        f"%1 = {dtype}[3,3]{{1,0}} aten::inverse(%0), xla_shape={dtype}[3,3]{{1,0}}",
    )


_INVERSE = Wrong("the inverse of a complex matrix is lowered as if it were real", "transposes without conjugating")
_SIGN = Wrong("slogdet of a complex matrix loses the phase of the determinant", "its sign is real", (), "warning")
_MAGNITUDE = Wrong("abs of a complex tensor stays complex, where eager's is real", "should be real", (), "note")

RULE = lowering(
    "complex-as-real",
    "error",
    """An op treats complex values as if they were real.

    `inverse` is wrong for a complex matrix. The following are wrong only for some values or uses, and get a warning:
    the sign of `slogdet`, and so `logdet`; the 2-norm; a quotient that is read back or summed; and widening complex64
    to complex128. `abs` has the right value in a complex type, which is a note.
    """,
    tests={
        "aten::inverse": _if_complex(_INVERSE),
        "aten::slogdet": _if_complex(_SIGN),
        "aten::abs": _if_complex(_MAGNITUDE),
        "aten::sqrt": _norm,
        "aten::div": _quotient,
        **dict.fromkeys(("xla::cast", "aten::cat", "aten::add", "aten::sub", "aten::mul"), _widening),
    },
    effect="type",
    workaround="do this step on the CPU",
    bad=_example("c64"),
    good=_example("f32"),
)
