from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Verdict, Wrong, lowering
from lazyir.verify.operands import operand


def _test(program: Program, step: Step) -> Verdict:
    given = operand(program, step, 1)
    if given.resolved.name in ("aten::elu", "aten::celu", "aten::selu"):
        return None
    return Wrong(
        "elu_backward treats the activation's input as its result, so gradients are wrong where the input is negative",
        "expects the result of elu as its second operand",
        ((given, "not the result of an elu in this graph"),),
    )


def _example(given: str) -> str:
    return graph(
        "%0 = f32[4]{0} xla::device_data(), xla_shape=f32[4]{0}",
        "%1 = f32[4]{0} aten::selu(%0), xla_shape=f32[4]{0}",
        "%2 = f32[4]{0} xla::device_data(), xla_shape=f32[4]{0}",
        f"%3 = f32[4]{{0}} aten::elu_backward(%2, {given}), xla_shape=f32[4]{{0}}",
    )


RULE = lowering(
    "elu-gradient",
    "warning",
    """The gradient of ELU, CELU and SELU is wrong for negative inputs.

    Autograd hands `elu_backward` the activation's input, unless it ran in place, but the lowering always treats that
    operand as the result. The forward pass is right, so the model still trains, but less well.
    """,
    tests={"aten::elu_backward": _test},
    effect="values",
    workaround="apply the activation in place to a copy: F.elu(x.clone(), inplace=True)",
    bad=_example("%0"),
    good=_example("%1"),
)
