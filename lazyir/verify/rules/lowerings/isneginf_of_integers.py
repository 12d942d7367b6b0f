from lazyir.ops.dtypes import is_integer
from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Verdict, Wrong, lowering


def _test(_: Program, step: Step) -> Verdict:
    dtype = step.resolved.inputs[0].dtype
    if dtype != "pred" and not is_integer(dtype):
        return None
    least = {"p": "False", "u": "0", "s": "the lowest integer"}[dtype[0]]
    return Wrong(f"isneginf of {dtype} is True for {least}, where eager's is always False", "compares with the minimum")


def _example(dtype: str) -> str:
    return graph(
        f"%0 = {dtype}[3]{{0}} xla::device_data(), xla_shape={dtype}[3]{{0}}",
        "%1 = pred[3]{0} aten::isneginf(%0), xla_shape=pred[3]{0}",
    )


RULE = lowering(
    "isneginf-of-integers",
    "warning",
    """`isneginf` takes the lowest value of an integer or boolean type for minus infinity.

    It is lowered to a comparison with the type's minimum, which for booleans and unsigned integers is 0.
    """,
    tests={"aten::isneginf": _test},
    effect="values",
    since=(2, 7),
    workaround="convert first: x.float().isneginf()",
    bad=_example("u8"),
    good=_example("f32"),
)
