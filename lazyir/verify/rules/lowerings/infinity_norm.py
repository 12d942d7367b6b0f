import cmath

from lazyir.ops.declare import ops_with
from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Lacks, Verdict, Wrong, lowering
from lazyir.verify.operands import constant_value, is_sound, operand

_POWERS = ("aten::pow", "power")


def _test(program: Program, step: Step) -> Verdict:
    total = operand(program, step)
    if not is_sound(total, "aten::sum", "reduce") or not is_sound(inner := operand(program, total), *_POWERS):
        return None
    exponents = [operand(program, power, 1) for power in (inner, step)]
    if not all(is_sound(exponent, *ops_with("constant")) for exponent in exponents):
        return None
    order, root = map(constant_value, exponents)
    if order is None or root is None:
        return Lacks("the order of a norm") if is_sound(operand(program, inner), "aten::abs") else None
    if not cmath.isinf(order) or root != 0:
        return None
    return Wrong(
        "an infinity norm is traced as sum(abs(x) ** inf) ** 0, which is 1 for every x",
        "raises the sum to the power 0",
        ((inner, "raises each element to an infinite power"), (total, "sums them")),
    )


def _example(order: str, root: str) -> str:
    return graph(
        f"%0 = f32[] prim::Constant(), xla_shape=f32[], value={root}",
        f"%1 = f32[] prim::Constant(), xla_shape=f32[], value={order}",
        "%2 = f32[3]{0} xla::device_data(), xla_shape=f32[3]{0}, device=CPU:0",
        "%3 = f32[3]{0} aten::abs(%2), xla_shape=f32[3]{0}",
        "%4 = f32[3]{0} aten::pow(%3, %1), xla_shape=f32[3]{0}",
        "%5 = f32[] aten::sum(%4), xla_shape=f32[], dimensions=(0), keep_reduced_dimensions=0, dtype=6",
        "%6 = f32[] aten::pow(%5, %0), xla_shape=f32[]",
    )


RULE = lowering(
    "infinity-norm",
    "error",
    """An infinity norm is computed by the formula of a p-norm, and is always 1.

    `torch.norm`, `Tensor.norm` and `pdist` with `p=inf` or `p=-inf` are affected, and so are their gradients.
    """,
    tests=dict.fromkeys(_POWERS, _test),
    effect="values",
    workaround="use torch.linalg.vector_norm(x, float('inf')), or x.abs().max()",
    bad=_example("inf", "0"),
    good=_example("4", "0.25"),
)
