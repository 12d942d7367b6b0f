from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Lacks, Verdict, Wrong, lowering


def _test(_: Program, step: Step) -> Verdict:
    resolved = step.resolved
    x = resolved.inputs[0]
    if x.dims != step.node.shape.dims or x.size < 2:
        return None
    if 1 in x.dims:  # Reducing a dimension of size 1, and keeping it, gives this shape too.
        name = "dimensions" if "dimensions" in resolved.attrs else "dim"
        if name in (*resolved.missing, *resolved.recovered):
            return Lacks(f"the dimensions of {resolved.name}")
        if resolved.attrs[name]:
            return None
    op = resolved.name.removeprefix("aten::")
    return Wrong(f"{op} with no dimension reduces nothing, where eager reduces everything", "returns its input")


def _example(result: str, dims: str) -> str:
    return graph(
        "%0 = f32[3,5]{1,0} xla::device_data(), xla_shape=f32[3,5]{1,0}, device=CPU:0",
        f"%1 = {result} aten::amax(%0), xla_shape={result}, dim={dims}, keepdim=0",
    )


RULE = lowering(
    "nothing-reduced",
    "error",
    """`amax` or `amin` with no dimension returns its input, where eager reduces over all dimensions.

    The result has the shape of the input, and broadcasts silently in whatever follows.
    """,
    tests={"aten::amax": _test, "aten::amin": _test},
    effect="shape",
    workaround="use x.max() or x.min(), or list every dimension",
    bad=_example("f32[3,5]{1,0}", ""),
    good=_example("f32[]", "0 1"),
)
