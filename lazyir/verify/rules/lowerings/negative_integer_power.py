from lazyir.ops.declare import ops_with
from lazyir.ops.dtypes import is_integer
from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Lacks, Verdict, Wrong, lowering
from lazyir.verify.operands import constant_value, is_sound


def _test(program: Program, step: Step) -> Verdict:
    exponent = program.steps[step.args[1].step]
    if is_sound(exponent, "broadcast"):  # HLO spreads a scalar in one step, and fills a tensor in several.
        exponent = program.steps[exponent.args[0].step]
    if not (is_integer(step.node.shape.dtype) and is_sound(exponent, *ops_with("constant"))):
        return None
    if exponent.node.shape.rank:  # Eager takes a tensor of negative exponents.
        return None
    value = constant_value(exponent)
    if value is None:
        return Lacks("the exponent of an integer power")
    if value.real >= 0:
        return None
    message = "eager PyTorch rejects this pow: Integers to negative integer powers are not allowed"
    return Wrong(message, "truncates to 0 for most bases", ((exponent, "the exponent"),))


def _example(exponent: int) -> str:
    return graph(
        f"%0 = s64[] prim::Constant(), xla_shape=s64[], value={exponent}",
        "%1 = s64[3]{0} xla::device_data(), xla_shape=s64[3]{0}, device=CPU:0",
        "%2 = s64[3]{0} aten::pow(%1, %0), xla_shape=s64[3]{0}",
    )


RULE = lowering(
    "negative-integer-power",
    "error",
    """An integer tensor is raised to a negative Python integer, which eager rejects.

    The device returns integers, so every result whose base is not 1 or -1 loses its value.
    """,
    tests={"aten::pow": _test, "power": _test},
    effect="values",
    workaround="convert first: x.float() ** n",
    bad=_example(-2),
    good=_example(2),
)
