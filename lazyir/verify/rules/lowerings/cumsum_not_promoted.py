from lazyir.ops.dtypes import is_integer
from lazyir.ops.kernels.windows import Span
from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Verdict, Wrong, lowering


def _test(_: Program, step: Step) -> Verdict:
    dtype = step.node.shape.dtype
    if dtype == "pred":
        return Wrong("cumsum of booleans stays boolean, where eager counts in int64", "never exceeds True")
    if is_integer(dtype) and dtype == step.resolved.inputs[0].dtype and not dtype.endswith("64"):
        message = f"cumsum of {dtype} stays {dtype}, where eager sums in int64 unless given a dtype"
        return Wrong(message, "wraps around on overflow", severity="note" if dtype.endswith("32") else "warning")
    return None


def _in_hlo(program: Program, step: Step) -> Verdict:
    """A running sum is a window as long as its dimension, padded on the low side."""
    attrs, x = step.resolved.attrs, step.resolved.inputs[0]
    body = program.computations.get("%" + attrs["to_apply"].removeprefix("%"))
    scans = [
        span == Span(size, low=size - 1) for size, span in zip(x.dims, attrs["window"], strict=False) if span != Span()
    ]
    adds = body and [root.resolved.name for root in body.roots] in (["add"], ["or"])
    return _test(program, step) if adds and scans == [True] else None


def _example(dtype: str) -> str:
    return graph(
        f"%0 = {dtype}[5]{{0}} xla::device_data(), xla_shape={dtype}[5]{{0}}",
        f"%1 = {dtype}[5]{{0}} aten::cumsum(%0), xla_shape={dtype}[5]{{0}}",
    )


RULE = lowering(
    "cumsum-not-promoted",
    "error",
    """`cumsum` keeps a boolean or narrow integer type, where eager promotes to int64.

    Position ids made from a boolean mask come out as True and False. Sums of 8 and 16 bits wrap around, which is a
    warning, since an explicit `dtype` gives the same graph. Sums of 32 bits get a note.
    """,
    tests={"aten::cumsum": _test, "reduce-window": _in_hlo},
    effect="type",
    workaround="convert first: x.long().cumsum(dim)",
    bad=_example("pred"),
    good=_example("s64"),
)
