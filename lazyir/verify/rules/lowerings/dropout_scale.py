from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Verdict, Wrong, lowering


def _test(_: Program, __: Step) -> Verdict:
    return Wrong("native_dropout scales what it keeps by 1/p, not by 1/(1 - p)", "right only if p is 0 or 0.5")


_INPUTS = "%0 = s64[] xla::device_data(), xla_shape=s64[]", "%1 = f32[4]{0} xla::device_data(), xla_shape=f32[4]{0}"

RULE = lowering(
    "dropout-scale",
    "warning",
    """`torch.native_dropout` scales the values that it keeps by 1/p instead of 1/(1 - p).

    With p = 0.1, activations are nine times too large. No version prints p, and the two agree at 0.5.
    """,
    tests={"aten::native_dropout": _test},
    effect="values",
    workaround="call F.dropout, which is traced as bernoulli, div and mul",
    bad=graph(*_INPUTS, "%2 = (f32[4]{0}, f32[4]{0}) aten::native_dropout(%1, %0), num_outputs=2"),
    good=graph(*_INPUTS, "%2 = f32[4]{0} aten::bernoulli(%1, %0), xla_shape=f32[4]{0}"),
)
